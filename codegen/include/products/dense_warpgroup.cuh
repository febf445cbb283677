// Dense weights in a stage of multiply_warpgroup.cuh, whichever way they lie.
#pragma once

#include "multiply_warpgroup.cuh"
#include "product.cuh"

namespace cuspec {

// A tile's weights, from its first column and the start of its depth.
template <class T, bool IsTransposed>
struct DenseMatrix {
  const T* start;
  size_t stride;
  unsigned int columns;
};

template <class Tile, class T, bool IsTransposed>
struct StagedWeights<Tile, DenseMatrix<T, IsTransposed>> {
  using Matrix = DenseMatrix<T, IsTransposed>;
  static constexpr int lanes = lanes_for<T>(), in_line = 8 * lanes, spacing = Tile::threads / 8;
  // The matrix's own rows are cut into lines of 128 bytes.
  static constexpr int rows = IsTransposed ? Tile::columns : stage_depth;
  static constexpr int cuts = (IsTransposed ? stage_depth : Tile::columns) / in_line;

  Pack<T, lanes> lines[cuts][rows][8];

  // A line's runs change places by this, which keeps a warp's loads off each other's banks.
  static __device__ __forceinline__ unsigned int flip(unsigned int row) {
    return IsTransposed ? row / 4 % 8 : row % 8 / 2 * 2;
  }

  __device__ __forceinline__ void start_filling(
      int quarter, const Matrix& matrix, unsigned int top, unsigned int length) {
    constexpr int count = rows / spacing / 4;
    const unsigned int run = threadIdx.x % 8, own = threadIdx.x / 8;
    const unsigned int depth = top < length ? length - top : 0;
    const T* start = matrix.start + (IsTransposed ? top : top * matrix.stride);
#pragma unroll
    for (int cut = 0; cut < cuts; ++cut) {
      const unsigned int first = cut * in_line + run * lanes;
      const bool exists = first < (IsTransposed ? depth : matrix.columns);
      start_lines<Tile, count>(
          start + first, matrix.stride, exists ? (IsTransposed ? matrix.columns : depth) : 0,
          quarter * count, [&](int i) { return &lines[cut][own + i * spacing][run ^ flip(own)]; });
    }
  }

  __device__ __forceinline__ void finish_filling(const Matrix&, unsigned int, unsigned int) {}

  __device__ __forceinline__ const Pack<T, lanes>* run_at(
      unsigned int row, unsigned int place) const {
    return &lines[place / in_line][row][place % in_line / lanes ^ flip(row)];
  }

  template <int Count>
  __device__ __forceinline__ Pack<T, Count> at(unsigned int row, unsigned int place) const {
    return load<Count>(reinterpret_cast<const T*>(run_at(row, place)) + place % lanes);
  }

  // As they lie: by column if the matrix is transposed, and else by depth.
  struct Fetched {
    Pack<T, IsTransposed ? 8 : 4> of[IsTransposed ? 4 : 8];
  };

  __device__ __forceinline__ Fetched codes_of(int block) const {
    const unsigned int column = Tile::column_of_quad(), k = 32 * block + 2 * seat_in_quad();
    Fetched fetched{};
#pragma unroll
    for (int i = 0; i < (IsTransposed ? 4 : 8); ++i) {
      if constexpr (!IsTransposed) {
        fetched.of[i] = at<4>(k + i / 2 * 8 + i % 2, column);
      } else if constexpr (sizeof(T) == 2) {
        const unsigned int lane = threadIdx.x % 32, row = threadIdx.x - lane + lane % 8 * 4 + i;
        fetched.of[i] = Mma<T>::load_fragments(run_at(row, 32 * block + lane / 8 * 8));
      } else {
#pragma unroll
        for (int j = 0; j < 4; ++j) fetched.of[i].set_pair(2 * j, at<2>(column + i, k + 8 * j));
      }
    }
    return fetched;
  }

  struct NoScales {};
  __device__ __forceinline__ NoScales scales_of_quad() const { return {}; }

  template <class To>
  static __device__ __forceinline__ Runs<To> runs(const Fetched& fetched, NoScales, int) {
    Runs<To> runs{};
#pragma unroll
    for (int column = 0; column < 4; ++column) {
      if constexpr (IsTransposed) {
        runs.of[column] = convert_run<To>(fetched.of[column]);
      } else {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const int word = column * sizeof(T) / 4;
          const int choice = sizeof(T) == 1 ? 0x40 + 0x11 * column : 0x5410 + 0x2222 * (column % 2);
          const unsigned int both =
              __byte_perm(fetched.of[2 * i].words[word], fetched.of[2 * i + 1].words[word], choice);
          runs.of[column].set_pair(2 * i, convert<To>(Pair<T>{{static_cast<Bits<Pair<T>>>(both)}}));
        }
      }
    }
    return runs;
  }

  template <class To>
  __device__ __forceinline__ bool is_exact() const {
    return true;
  }
};

// As multiply_tile, with a depth x columns matrix or, if it is transposed, a columns x depth one.
template <class Tile, class T, class Deliver>
__device__ __forceinline__ void multiply_dense_tile(
    const DenseRows<T>& x, const T* matrix, size_t columns, size_t depth, bool is_transposed,
    const Task& task, Deliver deliver) {
  const size_t first = task.first_column, column = first + Tile::column_of_quad();
  const auto weights =
      DenseWeights<T>::at(matrix, columns, depth, is_transposed, column, task.begin);
  if constexpr (WarpgroupMma<typename MmaOperand<T>::type, Tile::rows>::exists) {
    using Along = DenseMatrix<T, true>;
    using Across = DenseMatrix<T, false>;
    __shared__ union {
      Stage<Tile, T, Along> along[stage_count<Tile, T, Along>];
      Stage<Tile, T, Across> across[stage_count<Tile, T, Across>];
      Pack<float, 4> others[mma_packs<Tile>];
    } memory;
    constexpr int lanes = lanes_for<T>();
    const auto width = static_cast<unsigned int>(lesser<size_t>(columns - first, Tile::columns));
    const auto length = static_cast<unsigned int>(task.length);
    const bool suits = depth % lanes == 0 && depth <= 0x7fffffff && is_aligned<lanes>(x.start) &&
        is_aligned<lanes>(matrix) && (is_transposed || columns % lanes == 0);
    if (!suits) {
      multiply_part<Tile>(memory.others, x, weights, task.length, deliver);
    } else if (is_transposed) {
      const Along along{matrix + first * depth + task.begin, depth, width};
      multiply_by_warpgroups(memory.along, x, along, length, deliver);
    } else {
      const Across across{matrix + task.begin * columns + first, columns, width};
      multiply_by_warpgroups(memory.across, x, across, length, deliver);
    }
  } else {
    multiply_tile<Tile>(x, weights, task.length, deliver);
  }
}

}  // namespace cuspec
