// Reads a pack from an address that is aligned only to its elements.
#pragma once

#include "pack.cuh"

namespace cuspec {

// load_shifted may also read this many elements on each side of its pack.
constexpr int shift_margin = 3;

// Aligned words are read, and shifted together. That takes far fewer accesses than elements would.
template <int Lanes, class T>
__device__ __forceinline__ Pack<T, Lanes> load_shifted(const T* address) {
  using Result = Pack<T, Lanes>;
  Result pack{};
  if constexpr (sizeof(T) >= 4 || Result::bytes < 4) {
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) pack.set(lane, load<1>(address + lane)[0]);
  } else {
    constexpr int count = Result::bytes / 4;
    const auto offset = static_cast<unsigned int>(reinterpret_cast<size_t>(address) % 4);
    const auto* words =
        reinterpret_cast<const unsigned int*>(reinterpret_cast<const char*>(address) - offset);
    unsigned int read[count + 1] = {};
#pragma unroll
    for (int i = 0; i < count; ++i) read[i] = words[i];
    if (offset != 0) read[count] = words[count];
#pragma unroll
    for (int i = 0; i < count; ++i)
      pack.words[i] = __funnelshift_r(read[i], read[i + 1], 8 * offset);
  }
  return pack;
}

// The elements between the last address that is aligned to a pack and this one.
template <int Lanes, class T>
__device__ __forceinline__ unsigned int misalignment(const T* address) {
  return static_cast<unsigned int>(reinterpret_cast<size_t>(address) / sizeof(T) % Lanes);
}

}  // namespace cuspec
