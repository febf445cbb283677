// Matrix products of a mixture of experts. Each expert's matrix is depth x columns or, if
// `transposed`, columns x depth. Each scale may be null, and multiplies the result.
#pragma once

#include "product.cuh"

namespace cuspec {

// Calls work(task) for each tile of n rows that are sorted by expert. Those of expert e go
// from start(e) to start(e + 1). Whatever that returns, no task leaves the rows.
template <class Tile, class Start, class Work>
__device__ __forceinline__ void for_each_expert_tile(
    size_t n, size_t columns, size_t depth, size_t experts, Start start, Work work) {
  // Giving each expert one spare slot makes its first a matter of its own start alone.
  const auto bound = [&](size_t expert) { return lesser<size_t>(start(expert), n); };
  const auto first_slot = [&](size_t expert) { return bound(expert) / Tile::rows + expert; };
  const size_t slots = experts ? divide_up(n, Tile::rows) + experts : 0;
  const size_t column_tiles = divide_up(columns, Tile::columns);
#pragma unroll 1
  for (size_t job = blockIdx.x; job < slots * column_tiles; job += gridDim.x) {
    const size_t slot = job / column_tiles;
    size_t expert = 0;
#pragma unroll 1
    for (size_t past = experts; past - expert > 1;) {
      const size_t middle = (expert + past) / 2;
      (first_slot(middle) <= slot ? expert : past) = middle;
    }
    const size_t first_row = bound(expert) + (slot - first_slot(expert)) * Tile::rows;
    const size_t end = bound(expert + 1);
    if (first_row >= end) continue;
    const auto rows = static_cast<unsigned int>(lesser<size_t>(end - first_row, Tile::rows));
    work(Task{expert, first_row, job % column_tiles * Tile::columns, 0, depth, rows});
  }
}

// Rows offsets[e] to offsets[e + 1] of x meet matrix e of the weights. `routing` may be null, or
// has a factor for each row.
template <class Tile, Overflow rule = Overflow::standard, class T>
__device__ __forceinline__ void grouped_matmul(
    size_t n, size_t columns, size_t depth, size_t experts, const T* x, const T* weights,
    bool transposed, const long long* offsets, const float* routing, const float* scale_x,
    const float* scale_weights, void* out, OutputType out_type) {
  const Results<T, rule> results{out, out_type, columns};
  const float factor = product_of(scale_x, scale_weights);
  const auto start = [&](size_t expert) { return static_cast<size_t>(offsets[expert]); };
  for_each_expert_tile<Tile>(n, columns, depth, experts, start, [&](const Task& task) {
    const T* matrix = weights + task.matrix * columns * depth;
    const size_t column = task.first_column + Tile::column_of_quad();
    const auto deliver = [&](unsigned int i, FourSums sums) {
      const size_t row = task.first_row + i;
      results.write(row, column, sums, routing ? factor * routing[row] : factor);
    };
    multiply_tile<Tile>(
        dense_rows(x, depth, task.first_row, task.rows, 0),
        DenseWeights<T>::at(matrix, columns, depth, transposed, column, 0), depth, deliver);
  });
}

}  // namespace cuspec
