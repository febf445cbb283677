// A tile of a matrix product on tensor cores, a warp to 32 columns. multiply.cuh explains the
// arguments.
//
// The weights are the instruction's left operand. The order along the depth is whatever suits
// their loads, as long as x goes in the same.
#pragma once

#include "weights.cuh"

namespace cuspec {

constexpr int mma_stages = 3;  // steps of x in shared memory
template <class Tile>
constexpr int mma_packs = mma_stages * 8 * Tile::rows * Tile::parts;

// A thread's sums, by pair of columns. Each eight rows have four, as one instruction makes them.
template <class Tile>
struct MmaSums {
  static constexpr int count = Tile::rows / 2;
  float of[2][count];

  template <class Deliver>
  __device__ __forceinline__ void deliver_all(unsigned int rows, Deliver deliver) {
#pragma unroll 1
    for (unsigned int first = 2 * seat_in_quad(); first < rows; first += 8) {
#pragma unroll
      for (int i = 0; i < 2 && first + i < rows; ++i) {
        deliver(first + i, FourSums{{of[0][i], of[0][i + 2], of[1][i], of[1][i + 2]}});
      }
#pragma unroll
      for (int i = 4; i < count; ++i) of[0][i - 4] = of[0][i], of[1][i - 4] = of[1][i];
    }
  }
};

// The left operand from two of a quad's columns, and the first or the second half of their runs.
template <class T>
__device__ __forceinline__ Values<unsigned int, 4> operand(
    const Runs<T>& runs, int pair, int half) {
  const unsigned int* upper = runs.of[2 * pair].words + 2 * half;
  const unsigned int* lower = runs.of[2 * pair + 1].words + 2 * half;
  return {{upper[0], lower[0], upper[1], lower[1]}};
}

template <bool IsScaled, class Tile, class T>
__device__ __forceinline__ void add_products(
    MmaSums<Tile>& sums, int group, Pack<T, 8> x, const Runs<T>& runs) {
  float fresh[2][4]{};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int pair = i % 2, half = i / 2;
    float* target = IsScaled ? fresh[pair] : sums.of[pair] + 4 * group;
    Mma<T>::add(target, operand(runs, pair, half).of, x.words + 2 * half);
  }
  if constexpr (IsScaled) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      float& sum = sums.of[i / 4][4 * group + i % 4];
      sum = fmaf(fresh[i / 4][i % 4], runs.factors[i / 2], sum);
    }
  }
}

// Where a row's run lies in a stage. The flip keeps neighbouring rows off each other's banks.
template <class Weights>
__device__ __forceinline__ unsigned int staged_run(unsigned int row, unsigned int run) {
  return 8 * row + (run ^ (Weights::is_in_fragment_order ? row % 8 : row % 2 * 5));
}

// The run, among eight staged rows of x, that this thread reads for one half of a step.
template <class Weights, class T>
__device__ __forceinline__ unsigned int own_run(int half) {
  const unsigned int lane = threadIdx.x % 32;
  if constexpr (Weights::is_in_fragment_order) {
    return staged_run<Weights>(lane % 8, 4 * half + lane / 8);
  } else {
    return staged_run<Weights>(lane / 4, Weights::template run_in_step<T>(half));
  }
}

template <class Weights>
__device__ __forceinline__ auto first_slab(
    const Weights& weights, unsigned int top, unsigned int length) {
  typename Weights::Slab slab;
#pragma unroll
  for (int i = 0; i < 2 * slab.steps; ++i) weights.refill(slab, i / 2, i % 2, top, length);
  return slab;
}

template <class Tile, class T, class Rows, class Weights, class Deliver>
__device__ __forceinline__ bool multiply_by_mma(
    Pack<T, 8>* staged, const Rows& x, const Weights& weights, unsigned int length,
    Deliver deliver) {
  constexpr int steps = Weights::Slab::steps, stage_size = 8 * Tile::rows;
  constexpr int copies = stage_size / Tile::columns;
  constexpr unsigned int stride = steps * step_depth * Tile::parts;
  const unsigned int own_start = steps * step_depth * Tile::part();
  staged += mma_stages * stage_size * Tile::part();

  const unsigned int copied_row = Tile::member() / 8, copied_run = threadIdx.x % 8;
  decltype(x.row(0)) sources[copies];
#pragma unroll
  for (int i = 0; i < copies; ++i) {
    sources[i] = x.row(lesser(copied_row + i * (Tile::columns / 8), x.count - 1));
  }
  // The step may lie in a later slab than the one at `top`.
  const auto start_stage = [&](unsigned int stage, unsigned int top, int step) {
    const unsigned int k = top + step / steps * stride + step % steps * step_depth + 8 * copied_run;
    Pack<T, 8>* target = staged + stage * stage_size + staged_run<Weights>(copied_row, copied_run);
#pragma unroll
    for (int i = 0; i < copies; ++i) {
      const int lower = i * (Tile::columns / 8);
      const bool exists = k < length && copied_row + lower < x.count;
      // Four rows lower, only fragment order has another flip.
      const int flip = Weights::is_in_fragment_order && lower % 8 ? (copied_run & 4 ? -4 : 4) : 0;
      start_copy(target + i * Tile::columns + flip, sources[i] + k, exists);
    }
    close_batch();
  };

  auto slab = first_slab(weights, own_start, length);
#pragma unroll
  for (int stage = 0; stage < mma_stages - 1; ++stage) start_stage(stage, own_start, stage);
  MmaSums<Tile> sums{};
  bool is_exact = true;
  unsigned int stage = 0, free_stage = mma_stages - 1;
#pragma unroll 1
  for (unsigned int top = own_start; top < length + own_start; top += stride) {
#pragma unroll
    for (int step = 0; step < steps; ++step) {
      is_exact &= weights.template unpack<T>(slab, step, top, length);
      await_batches<mma_stages - 2>();
      Tile::columns == 32 ? __syncwarp() : __syncthreads();
      start_stage(free_stage, top, step + mma_stages - 1);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const Runs<T> runs = weights.template runs<T>(slab, step, half);
        weights.refill(slab, step, half, top + stride, length);
        const Pack<T, 8>* own = staged + stage * stage_size + own_run<Weights, T>(half);
#pragma unroll
        for (int group = 0; group < Tile::rows / 8; ++group) {
          // The branch also keeps ptxas from loading so far ahead that it has to spill.
          if (Tile::rows > 64 && group % 4 == 0 && group > 0 && 8u * group >= x.count) break;
          add_products<Weights::template is_scaled_afterwards<T>>(
              sums, group,
              Weights::is_in_fragment_order ? Mma<T>::load_fragments(own + 64 * group)
                                            : own[64 * group],
              runs);
        }
      }
      free_stage = stage;
      stage = stage == mma_stages - 1 ? 0 : stage + 1;
    }
  }
  await_batches<0>();
  if (__syncthreads_or(!is_exact)) return false;
  sums.deliver_all(x.count, deliver);
  return true;
}

}  // namespace cuspec
