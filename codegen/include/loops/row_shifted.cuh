// The output of a loop that cannot peel a row's head to align its stores.
#pragma once

#include "row_arrays.cuh"

namespace cuspec::rows {

// Stores eight 16-bit elements at any alignment, in four accesses. With eight, the L2 cache would
// take twice as long. No byte outside the pack is written.
template <class T, int Lanes>
__device__ __forceinline__ void store_shifted(T* address, Pack<T, Lanes> pack) {
  const unsigned int offset = misalignment<2>(address), shift = 16 * offset;
  unsigned int* const words = reinterpret_cast<unsigned int*>(address - offset) + 1;
  unsigned int inner[3];
#pragma unroll
  for (int i = 0; i < 3; ++i) inner[i] = __funnelshift_l(pack.words[i], pack.words[i + 1], shift);
  const bool starts_pair = is_aligned<2>(words);
  store(
      words + !starts_pair,
      starts_pair ? pair_of(inner[0], inner[1]) : pair_of(inner[1], inner[2]));
  words[starts_pair ? 2 : 0] = starts_pair ? inner[2] : inner[0];
  address[0] = pack[0];
  address[offset ? Lanes - 1 : 1] = offset ? pack[Lanes - 1] : pack[1];
}

// An output whose packs start at column 0 however its rows are aligned.
template <int Lanes, class T, Overflow rule>
struct ShiftedOutput : Output<Lanes, T, rule> {
  using Output<Lanes, T, rule>::Output;

  template <class Wide>
  __device__ __forceinline__ void store(Values<Wide, Lanes> values, Place<Lanes> at) const {
    const Pack<T, Lanes> pack = narrow_lanes<T, rule>(values);
    if constexpr (sizeof(T) == 2 && sizeof pack == access_bytes) {
      T* const target = this->address + at.column;
      const bool is_dense = this->exists && at.is_full() && this->column_stride == 1;
      if (at.path == Path::general && is_dense && !is_aligned<Lanes>(target)) {
        return store_shifted(target, pack);
      }
    }
    this->put(pack, at);
  }
};

}  // namespace cuspec::rows
