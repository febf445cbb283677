// Finds a row in each array of a row kernel, by a RowLayout. Its operands are the first arrays.
#pragma once

#include "locate.cuh"
#include "row_arrays.cuh"
#include "row_layout.h"

namespace cuspec::rows {

constexpr int compact_rank = 3;  // as in (sequences, heads, values)

// Whether n rows may take the aligned path: each pack is one vector, and each offset fits an int.
template <int Count, class... Arrays>
__device__ __forceinline__ bool is_compact(
    const RowLayout<Count>& layout, size_t n, const Arrays&... arrays) {
  int operand = 0;
  const auto has_runs_of = [&](int elements) {
    return operand >= Count || static_cast<int>(layout.arrays[operand++].run_width) >= elements;
  };
  bool found = (layout.rows.rank <= compact_rank) & (n >> 31 == 0);
  ((found &= has_runs_of(Arrays::has_entries ? 0 : Arrays::alignment) & arrays.has_aligned_rows(n)),
   ...);
  return found;
}

// As `locate`, for a compact layout. Unused axes are all zeros, and add nothing.
template <int Count>
__device__ __forceinline__ Offsets<Count> locate_compact(
    const Layout<Count>& rows, unsigned int row) {
  unsigned int sums[Count] = {};
#pragma unroll
  for (int i = 0; i < compact_rank; ++i) {
    const auto& axis = rows.axes[i];
    // The multiplier, rounded up to 32 bits, is exact for indices of 31.
    const auto multiplier = static_cast<unsigned int>(((axis.multiplier - 1) >> 32) + 1);
    const unsigned int rest =
        i + 1 < compact_rank ? __umulhi(row, multiplier) >> static_cast<int>(axis.shift) : 0;
    const unsigned int coordinate = row - rest * static_cast<unsigned int>(axis.size);
#pragma unroll
    for (int operand = 0; operand < Count; ++operand) {
      sums[operand] += coordinate * static_cast<unsigned int>(axis.strides[operand]);
    }
    row = rest;
  }
  Offsets<Count> offsets;
#pragma unroll
  for (int operand = 0; operand < Count; ++operand)
    offsets.of[operand] = static_cast<int>(sums[operand]);
  return offsets;
}

template <int Count, class Row, class... Arrays>
__device__ __forceinline__ void move_to_row(
    const RowLayout<Count>& layout, const Row& row, Arrays&... arrays) {
  const bool is_aligned = row.path != Path::general;
  const Offsets<Count> offsets = is_aligned
      ? locate_compact(layout.rows, static_cast<unsigned int>(row.index))
      : locate(layout.rows, row.index);
  int operand = 0;
  const auto move = [&](Array& array, bool has_entries) {
    if (operand >= Count) return 0ll;
    array.is_located = true;
    if (has_entries || !is_aligned) array.column_stride = layout.arrays[operand].column_stride;
    const long long offset = offsets.of[operand++];
    return array.exists ? offset : 0;
  };
  ((arrays.address += move(arrays, Arrays::has_entries)), ...);
}

}  // namespace cuspec::rows
