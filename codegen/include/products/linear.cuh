// n rows of x times the transpose of packed weights, plus a bias that may be null. Every tile shape
// is correct for any n, and each is fastest for some range of n.
#pragma once

#include "packed_feeds.cuh"
#include "product.cuh"

namespace cuspec {

// The factor and the bias that are applied to the sums of a quad's columns.
struct ScaleAndBias {
  FourSums factors, bias;

  __device__ __forceinline__ FourSums operator()(size_t, FourSums sums) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] = fmaf(sums[i], factors[i], bias[i]);
    return sums;
  }
};

template <class Tile, class F, class T>
struct PackedProjection {
  const T* x;
  const int* strips;
  size_t columns, depth;

  template <class Deliver>
  __device__ __forceinline__ void tile(const Task& task, Deliver deliver) const {
    const size_t column = task.first_column + Tile::column_of_quad();
    IfElse<F::is_invariant, ShiftedRows<T>, DenseRows<T>> rows{
        dense_rows(x, depth, task.first_row, task.rows, task.begin)};
    if (F::is_invariant) rows.aligned = depth % 8 == 0;
    multiply_tile<Tile>(
        rows, FedPackedWeights<F>{PackedWeights<F>::at(strips, columns, depth, column, task.begin)},
        task.length, deliver);
  }

  __device__ __forceinline__ ScaleAndBias scale_and_bias(size_t column, const T* bias) const {
    ScaleAndBias own{PackedWeights<F>::factors(strips, columns, depth, column), {}};
    if (bias && column < columns) {
      own.bias =
          widen_lanes<float>(load_some<4>(bias + column, is_aligned<4>(bias), columns - column));
    }
    return own;
  }
};

// The kernel ignores `label`, an array that exists only so that the host can read its shape.
template <class Tile, class F, class T>
__device__ __forceinline__ void linear(
    size_t n, size_t columns, size_t depth, size_t splits, const T* x, const int* strips,
    const unsigned char* /* label */, const T* bias, void* out, OutputType out_type,
    void* workspace) {
  const Results<T, Overflow::standard> results{out, out_type, columns};
  const PackedProjection<Tile, F, T> projection{x, strips, columns, depth};
  for_each_tile<Tile>(
      n, columns, depth, 1, splits, workspace, projection, [&](size_t first_row, size_t column) {
        return results.writer(first_row, column, projection.scale_and_bias(column, bias));
      });
}

}  // namespace cuspec
