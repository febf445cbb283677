// A tile of a matrix product on Hopper's tensor cores. Both operands go through shared memory, and
// each block of 32 weights is decoded while the one before it is being multiplied.
#pragma once

#include "multiply.cuh"
#include "warpgroup.cuh"

namespace cuspec {

constexpr unsigned int stage_depth = 128;

// A stage's weights, as they lie in shared memory. Each kind of weights has its own, with
//   start_filling, finish_filling  before and after the wait for the copies
//   codes_of, scales_of_quad       from shared memory into registers
//   runs                           decodes those, in the tensor cores' order
//   is_exact                       whether the tensor cores' type holds the weights
template <class Tile, class Weights>
struct StagedWeights;

// Copies `Count` of a matrix's lines of 128 bytes, from the thread's `first`-th on.
template <class Tile, int Count, class Element, class Target>
__device__ __forceinline__ void start_lines(
    const Element* start, size_t stride, unsigned int lines, int first, Target target) {
  constexpr int spacing = Tile::threads / 8;
  const unsigned int line = threadIdx.x / 8 + first * spacing;
  const Element* source = start + line * stride;
#pragma unroll
  for (int i = 0; i < Count; ++i, source += spacing * stride) {
    pin_address(source);  // or every line's address would stay in registers
    start_copy(target(first + i), source, line + i * spacing < lines);
  }
}

// A stage's rows of x. The runs of row r change places by r % 8.
template <class Tile, class T, bool IsByte = sizeof(T) == 1>
struct StagedRows {
  Pack<T, 8> runs[2][Tile::rows][8];

  __device__ __forceinline__ void start_filling(
      int quarter, const DenseRows<T>& x, unsigned int top, unsigned int length) {
    constexpr int spacing = Tile::threads / 8, count = Tile::rows / spacing / 2;
    const unsigned int run = threadIdx.x % 8, own = threadIdx.x / 8;
    const unsigned int k = top + 64 * (quarter / 2) + 8 * run;
    start_lines<Tile, count>(
        x.start + k, x.stride, k < length ? x.count : 0, quarter % 2 * count,
        [&](int i) { return &runs[quarter / 2][own + i * spacing][run ^ own % 8]; });
  }

  __device__ __forceinline__ void finish_filling() {}
};

// fp8 arrives as it is, and each thread then widens what it has copied.
template <class Tile, class T>
struct StagedRows<Tile, T, true> {
  static constexpr int spacing = Tile::threads / 8, count = Tile::rows / spacing;

  Pack<__half, 8> runs[2][Tile::rows][8];
  Pack<T, 16> codes[count][Tile::threads];

  __device__ __forceinline__ void start_filling(
      int quarter, const DenseRows<T>& x, unsigned int top, unsigned int length) {
    const unsigned int k = top + threadIdx.x % 8 * 16;
    start_lines<Tile, count / 4>(
        x.start + k, x.stride, k < length ? x.count : 0, quarter * (count / 4),
        [&](int i) { return &codes[i][threadIdx.x]; });
  }

  __device__ __forceinline__ void finish_filling() {
    const unsigned int half = threadIdx.x % 8 / 4, own = threadIdx.x / 8;
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const Pack<T, 16> both = codes[i][threadIdx.x];
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        const Pack<T, 8> run{{both.words[2 * side], both.words[2 * side + 1]}};
        runs[half][own + i * spacing][(2 * seat_in_quad() + side) ^ own % 8] =
            convert_run<__half>(run);
      }
    }
  }
};

template <class Tile, class T, class Weights>
struct alignas(1024) Stage {
  StagedRows<Tile, T> x;
  StagedWeights<Tile, Weights> weights;

  // In quarters, because a long queue of copies holds up the loads behind it.
  __device__ __forceinline__ void start_filling(
      int quarter, const DenseRows<T>& rows, const Weights& source, unsigned int top,
      unsigned int length) {
    x.start_filling(quarter, rows, top, length);
    weights.start_filling(quarter, source, top, length);
    if (quarter == 3) close_batch();
  }
};

template <class Tile, class T, class Weights>
constexpr int stage_count = 224 * 1024 / sizeof(Stage<Tile, T, Weights>);

template <class Tile, class T, class Weights, class Deliver>
__device__ __forceinline__ bool multiply_by_warpgroups(
    Stage<Tile, T, Weights>* stages, const DenseRows<T>& x, const Weights& weights,
    unsigned int length, Deliver deliver) {
  using Operand = typename MmaOperand<T>::type;
  using Unit = WarpgroupMma<Operand, Tile::rows>;
  constexpr int count = stage_count<Tile, T, Weights>, ahead = count - 1;
  constexpr int quarters = ahead > 1 ? 1 : 2;  // for each block; the very next stage cannot wait
#pragma unroll 1
  for (int i = 0; i < ahead; ++i) {
#pragma unroll
    for (int quarter = 0; quarter < 4; ++quarter) {
      stages[i].start_filling(quarter, x, weights, i * stage_depth, length);
    }
  }
  MmaSums<Tile> sums{};
  bool is_exact = true;
  int current = 0, spare = ahead;
#pragma unroll 1
  for (unsigned int top = 0; top < length; top += stage_depth) {
    auto& staged = stages[current].weights;
    await_batches<ahead - 1>();
    stages[current].x.finish_filling();
    staged.finish_filling(weights, top, length);
    // This frees the spare stage. ptxas also refuses to overlap batches across a loop's end.
    Unit::template await_batches<0>();
    Unit::publish();
    __syncthreads();
    auto codes = staged.codes_of(0);
    const auto scales = staged.scales_of_quad();
#pragma unroll
    for (int block = 0; block < 4; ++block) {
      Runs<Operand> runs = staged.template runs<Operand>(codes, scales, block);
#pragma unroll
      for (int i = 0; i < 16; ++i) Unit::pin(runs.of[i / 4].words[i % 4]);
      if (block < 3) codes = staged.codes_of(block + 1);
      Unit::open_batch();
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int run = 4 * (block % 2) + 2 * (i / 2);
        const auto rows =
            Unit::describe(stages[current].x.runs) + (8 * Tile::rows * (block / 2) + run);
        Unit::add(sums.of[i % 2], operand(runs, i % 2, i / 2).of, rows);
      }
      Unit::close_batch();
#pragma unroll
      for (int i = quarters * block; i < lesser(quarters * (block + 1), 4); ++i) {
        stages[spare].start_filling(i, x, weights, top + ahead * stage_depth, length);
      }
      if (block < 3) Unit::template await_batches<1>();
    }
    is_exact &= staged.template is_exact<Operand>();
    spare = current;
    current = current + 1 == count ? 0 : current + 1;
  }
  await_batches<0>();
  Unit::template await_batches<0>();
#pragma unroll
  for (int i = 0; i < 2 * sums.count; ++i) Unit::pin(sums.of[i % 2][i / 2]);
  if (__syncthreads_or(!is_exact)) return false;
  sums.deliver_all(x.count, deliver);
  return true;
}

// As multiply_tile, for weights that can be staged.
template <class Tile, class T, class Weights, class Deliver>
__device__ __forceinline__ void multiply_staged_tile(
    const DenseRows<T>& x, const Weights& weights, size_t length, Deliver deliver) {
  if constexpr (WarpgroupMma<T, Tile::rows>::exists && !Weights::template is_scaled_afterwards<T>) {
    __shared__ Stage<Tile, T, Weights> stages[stage_count<Tile, T, Weights>];
    const auto short_length = static_cast<unsigned int>(length);
    const bool suits = x.aligned && weights.aligned && length <= 0x7fffffff;
    if (suits && multiply_by_warpgroups(stages, x, weights, short_length, deliver)) return;
    multiply_by_fma<Tile>(reinterpret_cast<Pack<float, 4>*>(stages), x, weights, length, deliver);
  } else {
    multiply_tile<Tile>(x, weights, length, deliver);
  }
}

}  // namespace cuspec
