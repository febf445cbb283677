// Arrays of fp4 that is packed two to a byte, the first in the low half. Rows have an even width.
#pragma once

#include "f4e2m1.cuh"
#include "row_arrays.cuh"

namespace cuspec::rows {

template <int Lanes>
__device__ __forceinline__ Place<Lanes / 2> in_bytes(Place<Lanes> at) {
  return {at.column / 2, at.count / 2, at.slot, false, at.path};
}

template <class Real, int Lanes>
struct NibbleInput : Strided<const unsigned char, Lanes / 2> {
  using Strided<const unsigned char, Lanes / 2>::Strided;
  static constexpr int rank = -1;

  template <class Row>
  __device__ __forceinline__ void open(Row& row) {
    this->address += row.index * this->stride;
  }

  __device__ __forceinline__ Values<Real, Lanes> load(Place<Lanes> at) const {
    const auto bytes = fetch(this->address, in_bytes(at));
    Pack<f4e2m1, Lanes> codes{};
#pragma unroll
    for (int i = 0; i < Lanes / 2; ++i) {
      codes.set_pair(2 * i, minifloat::pair_of_codes<f4e2m1>(minifloat::split_nibbles(bytes[i])));
    }
    return widen_lanes<Real>(codes);
  }
};

template <int Lanes>
struct NibbleOutput : Output<Lanes / 2, unsigned char, Overflow::standard> {
  using Output<Lanes / 2, unsigned char, Overflow::standard>::Output;
  static constexpr int rank = -1;

  template <class Wide>
  __device__ __forceinline__ void store(Values<Wide, Lanes> values, Place<Lanes> at) const {
    const auto codes = narrow_lanes<f4e2m1, Overflow::standard>(values);
    Pack<unsigned char, Lanes / 2> bytes{};
#pragma unroll
    for (int i = 0; i < Lanes / 2; ++i)
      bytes.set(i, minifloat::join_nibbles(codes.pair(2 * i).words[0]));
    this->put(bytes, in_bytes(at));
  }
};

}  // namespace cuspec::rows
