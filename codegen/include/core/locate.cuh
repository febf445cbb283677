// From an element's row-major index to its place in strided arrays.
#pragma once

#include "layout.h"

namespace cuspec {

template <int Operands>
struct Offsets {
  using Axis = typename Layout<Operands>::Axis;

  long long of[Operands];

  __device__ __forceinline__ void advance(const Axis& axis, size_t coordinate) {
#pragma unroll
    for (int operand = 0; operand < Operands; ++operand) {
      of[operand] += static_cast<long long>(coordinate) * axis.strides[operand];
    }
  }

  // Takes the axis's coordinate off an index, and gives back the rest.
  __device__ __forceinline__ size_t take(const Axis& axis, size_t index) {
    const size_t rest = __umul64hi(index, axis.multiplier) >> axis.shift;
    advance(axis, index - rest * axis.size);
    return rest;
  }
};

// Where the element with this row-major index lies in each operand. No division is needed.
template <int Operands>
__device__ __forceinline__ Offsets<Operands> locate(const Layout<Operands>& layout, size_t index) {
  Offsets<Operands> offsets{};
  if (layout.rank <= 2 && index >> 32 == 0) {  // by far the most common, and a third of the work
    const auto& inner = layout.axes[0];
    const size_t low = static_cast<unsigned int>(index);
    const size_t top = low * (inner.multiplier >> 32) + (low * (inner.multiplier & ~0u) >> 32);
    const auto row = static_cast<unsigned int>(top >> 32 >> inner.shift);
    offsets.advance(inner, static_cast<unsigned int>(low - row * inner.size));
    offsets.advance(layout.axes[1], row);
  } else {
#pragma unroll 1
    for (int axis = 0; axis < layout.rank; ++axis) index = offsets.take(layout.axes[axis], index);
  }
  return offsets;
}

}  // namespace cuspec
