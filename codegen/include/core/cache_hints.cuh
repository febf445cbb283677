// Accesses of 16 bytes that tell the caches what to keep. They are in PTX, as clang lacks CUDA's
// functions for them.
#pragma once

namespace cuspec {

// Streaming: the first to be evicted.
__device__ __forceinline__ uint4 load_streaming(const uint4* address) {
#if CUSPEC_HAS(half_arithmetic)
  uint4 words;
  asm volatile("ld.global.cs.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
               : "l"(address));
  return words;
#else
  return *address;
#endif
}

__device__ __forceinline__ void store_streaming(uint4* address, uint4 words) {
#if CUSPEC_HAS(half_arithmetic)
  asm("st.global.cs.v4.u32 [%0], {%1, %2, %3, %4};"
      :
      : "l"(address), "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w)
      : "memory");
#else
  *address = words;
#endif
}

// Not from L1, which may not show what another block wrote.
__device__ __forceinline__ float4 load_from_l2(const float4* address) {
#if CUSPEC_HAS(half_arithmetic)
  float4 values;
  asm volatile("ld.global.cg.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(values.x), "=f"(values.y), "=f"(values.z), "=f"(values.w)
               : "l"(address));
  return values;
#else
  return *address;
#endif
}

}  // namespace cuspec
