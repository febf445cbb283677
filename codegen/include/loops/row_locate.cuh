// Moves the arrays of a row kernel to a row, by a RowLayout. Its operands are the first arrays.
#pragma once

#include "locate.cuh"
#include "row_arrays.cuh"
#include "row_layout.h"

namespace cuspec::rows {

template <int Count, class... Arrays>
__device__ __forceinline__ void locate_arrays(
    const RowLayout<Count>& layout, size_t row, Arrays&... arrays) {
  const Offsets<Count> offsets = locate(layout.rows, row);
  int operand = 0;
  const auto move = [&](Array& array) {
    if (operand >= Count) return 0ll;
    array.is_located = true;
    array.column_stride = layout.column_strides[operand];
    const long long offset = offsets.of[operand++];
    return array.exists ? offset : 0;
  };
  ((arrays.address += move(arrays)), ...);
}

}  // namespace cuspec::rows
