// A table: an array whose row is picked by an index for each of its first Axes axes.
// Alignment is that of its packs in elements, or 0 if it has an entry for each row or group.
#pragma once

#include "indexing.cuh"
#include "row_parts.cuh"

namespace cuspec::rows {

template <class T, int Axes, int Alignment>
struct Table : Array {
  static constexpr int alignment = Alignment;
  static constexpr bool has_entries = Alignment == 0;
  struct Axis {
    size_t size, stride;
  };

  T* address;
  int* error;
  Axis axes[2];

  __device__ __forceinline__ Table(T* first, int* flag, Axis outer, Axis inner = {})
      : address(first), error(flag), axes{outer, inner} {}

  __device__ __forceinline__ bool has_aligned_rows(size_t) const {
    constexpr int lanes = Alignment ? Alignment : 1;
    return is_aligned<lanes>(address) && (axes[0].stride | axes[1].stride) % lanes == 0;
  }

  template <class Row>
  __device__ __forceinline__ void open(Row&) {}

  // The picked row, as an input or output of type Picked. A negative index is padding, which reads
  // as zeros and is not written. So is one past the end, after indexing.cuh has reported it.
  template <class Picked, class Row>
  __device__ __forceinline__ Picked
  pick(const Row& row, long long outer, long long inner = 0) const {
    const bool is_there = !row.is_padding && (outer | inner) >= 0 &&
        in_range(outer, axes[0].size, error) && (Axes == 1 || in_range(inner, axes[1].size, error));
    const auto offset = static_cast<long long>(outer * axes[0].stride + inner * axes[1].stride);
    Picked picked(address + (is_there ? offset : 0));
    picked.exists = is_there;
    picked.is_located = true;
    picked.column_stride = column_stride;
    enter(row, picked);
    return picked;
  }
};

}  // namespace cuspec::rows
