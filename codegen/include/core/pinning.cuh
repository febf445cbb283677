// Hints to the compiler about where a value is computed.
#pragma once

namespace cuspec {

// Makes the compiler compute an address here, rather than hoist it or compute it again later.
template <class T>
__device__ __forceinline__ void pin_address([[maybe_unused]] T*& address) {
#if CUSPEC_HAS(async_copy)
  auto bits = reinterpret_cast<size_t>(address);  // NVRTC cannot pass a pointer to fp8 here
  asm volatile("" : "+l"(bits));
  address = reinterpret_cast<T*>(bits);
#endif
}

// Likewise for all that is computed from this number.
__device__ __forceinline__ void pin([[maybe_unused]] unsigned int& number) {
#if CUSPEC_HAS(async_copy)
  asm volatile("" : "+r"(number));
#endif
}

}  // namespace cuspec
