// Row arrays of 4-bit codes, two to a byte with the first in the low nibble. Rows have an even
// width. A Codec converts between such bytes and values.
#pragma once

#include "row_arrays.cuh"

namespace cuspec::rows {

template <int Lanes>
__device__ __forceinline__ Place<Lanes / 2> in_bytes(Place<Lanes> at) {
  return {at.column / 2, at.count / 2, at.slot, /*is_cached=*/false, at.path};
}

template <class Codec, int Lanes>
struct Nibbles {
  Pack<unsigned char, Lanes / 2> bytes;
};

template <class Wide, class Codec, int Lanes>
__device__ __forceinline__ Values<Wide, Lanes> widen_lanes(Nibbles<Codec, Lanes> codes) {
  return Codec::template decode<Wide, Lanes>(codes.bytes);
}

template <class Codec, class Real, int Lanes>
struct NibbleInput : Strided<const unsigned char, Lanes / 2> {
  using Strided<const unsigned char, Lanes / 2>::Strided;
  static constexpr int alignment_priority = -1;

  template <class Row>
  __device__ __forceinline__ void open(Row& row) {
    this->move_to(row.index);
  }

  __device__ __forceinline__ auto element(long long column) const {
    const int byte = this->exists ? this->address[column / 2 * this->column_stride] : 0;
    return Codec::value_of(byte >> column % 2 * 4 & 15);
  }

  __device__ __forceinline__ Nibbles<Codec, Lanes> pack(Place<Lanes> at) const {
    if (!this->exists) return {};
    return {fetch(this->address, in_bytes(at), this->column_stride)};
  }

  template <class Wide = Real>
  __device__ __forceinline__ Values<Wide, Lanes> load(Place<Lanes> at) const {
    return widen_lanes<Wide>(pack(at));
  }
};

template <class Codec, int Lanes>
struct NibbleOutput : Output<Lanes / 2, unsigned char, Overflow::standard> {
  using Output<Lanes / 2, unsigned char, Overflow::standard>::Output;
  static constexpr int alignment_priority = -1;

  template <class Wide>
  __device__ __forceinline__ void store(Values<Wide, Lanes> values, Place<Lanes> at) const {
    this->put(Codec::encode(values), in_bytes(at));
  }
};

}  // namespace cuspec::rows
