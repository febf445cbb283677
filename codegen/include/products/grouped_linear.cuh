// The linear layers of a mixture of experts, on packed weights.
#pragma once

#include "expert_tiles.cuh"
#include "linear.cuh"

namespace cuspec {

// Rows offsets[e] to offsets[e + 1] of x are multiplied by expert e. `routing` may be null, or has
// a factor for each row. Each expert's strips are followed by `spare_strips` others.
template <class Tile, class F, class T>
__device__ __forceinline__ void grouped_linear(
    size_t n, size_t columns, size_t depth, size_t experts, const T* x, const int* strips,
    const unsigned char* /* label */, const long long* offsets, const float* routing, void* out,
    OutputType out_type, size_t spare_strips = 0) {
  const Results<T, Overflow::standard> results{out, out_type, columns};
  const size_t words =
      (divide_up(columns, strip_columns) + spare_strips) * 4 * F::strip_packs(depth);
  const auto start = [&](size_t expert) { return static_cast<size_t>(offsets[expert]); };
  for_each_expert_tile<Tile>(n, columns, depth, experts, start, [&](const Task& task) {
    const PackedProjection<Tile, F, T> expert{x, strips + task.matrix * words, columns, depth};
    const size_t column = task.first_column + Tile::column_of_quad();
    const ScaleAndBias scale_and_bias = expert.scale_and_bias(column, nullptr);
    expert.tile(task, results.writer(task.first_row, column, [&](size_t row, FourSums sums) {
      return times(scale_and_bias(row, sums), routing ? routing[row] : 1.0f);
    }));
  });
}

}  // namespace cuspec
