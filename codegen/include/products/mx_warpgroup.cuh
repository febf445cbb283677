// A tile of bf16 rows times MXFP8 weights on Hopper's tensor cores. Both operands go through shared
// memory, and each block of weights is converted while the one before it is being multiplied.
#pragma once

#include "minifloat.cuh"
#include "multiply.cuh"
#include "mx_weights.cuh"
#include "warpgroup.cuh"

namespace cuspec {

// 128 of the depth: four blocks.
template <class Tile, class T, class Code>
struct alignas(1024) MxStage {
  static constexpr unsigned int depth = 4 * mx::block_size;
  static constexpr int count = 224 / (Tile::rows / 4 + Tile::columns / 8 + 2);  // by KiB
  static constexpr int spacing = Tile::threads / 8;  // lines that the block copies at a time

  struct Quad {
    Pack<Code, 16> codes[4][8];
    Pack<unsigned char, 4> scales[4];  // they also keep neighbouring quads off each other's banks
  };

  Pack<T, 8> x[2][Tile::rows][8];  // the runs of row r change places by r % 8
  Quad quads[Tile::columns / 4];

  // Copies `Count` of a matrix's lines, from the thread's `first`-th on.
  template <int Count, class Element, class Target>
  static __device__ __forceinline__ void start_lines(
      const Element* start, size_t stride, unsigned int lines, int first, Target target) {
    const unsigned int line = threadIdx.x / 8 + first * spacing;
    const Element* source = start + line * stride;
#pragma unroll
    for (int i = 0; i < Count; ++i, source += spacing * stride) {
      asm volatile("" : "+l"(source));  // or every line's address would stay in registers
      start_copy(target(first + i), source, line + i * spacing < lines);
    }
  }

  // In quarters, because a long queue of copies holds up the loads behind it.
  __device__ __forceinline__ void start_filling(
      int quarter, const DenseRows<T>& rows, const MxMatrix<Code>& weights, unsigned int top,
      unsigned int length) {
    const unsigned int run = threadIdx.x % 8, own = threadIdx.x / 8;
    constexpr int of_x = Tile::rows / spacing / 2, of_codes = Tile::columns / spacing / 4;
    unsigned int k = top + 64 * (quarter / 2) + 8 * run;
    start_lines<of_x>(
        rows.start + k, rows.stride, k < length ? rows.count : 0, quarter % 2 * of_x,
        [&](int i) { return &x[quarter / 2][own + i * spacing][run ^ own % 8]; });
    k = top + 16 * run;
    start_lines<of_codes>(
        weights.codes + k, weights.depth, k < length ? weights.columns : 0, quarter * of_codes,
        [&](int i) { return &quads[own / 4 + i * spacing / 4].codes[own % 4][run]; });
    if (quarter < 3) return;
    start_copy(
        &own_scales(), weights.scales_of(threadIdx.x) + top / mx::block_size,
        weights.has_aligned_scales && top < length);
    close_batch();
  }

  __device__ __forceinline__ Pack<unsigned char, 4>& own_scales() {
    return quads[threadIdx.x / 4].scales[seat_in_quad()];
  }

  // Whether bf16 holds the weights of this thread's own column.
  __device__ __forceinline__ bool is_exact() const {
    const Quad& quad = quads[threadIdx.x / 4];
    const unsigned int extremes = mx::extreme_scales(quad.scales[seat_in_quad()].words[0]);
    if (!extremes) return true;
    unsigned int bits = 0;
#pragma unroll 1
    for (int run = 0; run < 8; ++run) {
      if (extremes >> 8 * (run / 2) & 0x80) bits |= mx::magnitudes(quad.codes[seat_in_quad()][run]);
    }
    return bits == 0;
  }

  // This thread's share of a block, by column, in the order that the instructions take x in.
  __device__ __forceinline__ Values<unsigned int, 16> codes_of(int block) const {
    Values<unsigned int, 16> codes;
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const void* column = quads[threadIdx.x / 4].codes[i / 4] + 2 * block;
      codes.of[i] = static_cast<const unsigned short*>(column)[i % 4 * 4 + seat_in_quad()];
    }
    return codes;
  }
};

template <class Tile, class T, class Code, class Deliver>
__device__ __forceinline__ bool multiply_by_warpgroups(
    MxStage<Tile, T, Code>* stages, const DenseRows<T>& x, const MxMatrix<Code>& weights,
    unsigned int length, Deliver deliver) {
  using Unit = WarpgroupMma<T, Tile::rows>;
  using Stage = MxStage<Tile, T, Code>;
  constexpr int ahead = Stage::count - 1;
#pragma unroll 1
  for (int i = 0; i < ahead; ++i) {
#pragma unroll
    for (int quarter = 0; quarter < 4; ++quarter) {
      stages[i].start_filling(quarter, x, weights, i * Stage::depth, length);
    }
  }
  MmaSums<Tile> sums{};
  bool is_exact = true;
  int current = 0, spare = ahead;
#pragma unroll 1
  for (unsigned int top = 0; top < length; top += Stage::depth) {
    Stage& stage = stages[current];
    await_batches<ahead - 1>();
    if (!weights.has_aligned_scales) {
      const unsigned char* scales = weights.scales_of(threadIdx.x) + top / mx::block_size;
      stage.own_scales() = load_some<4>(scales, false, (length - top) / mx::block_size);
    }
    // This frees the spare stage. ptxas also refuses to overlap batches across a loop's end.
    Unit::template await_batches<0>();
    Unit::publish();
    __syncthreads();
    Values<unsigned int, 16> codes = stage.codes_of(0);
    const auto scales = reinterpret<Pack<unsigned int, 4>>(stage.quads[threadIdx.x / 4].scales);
#pragma unroll
    for (int block = 0; block < 4; ++block) {
      Runs<T> runs{};
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        const unsigned int scale = __byte_perm(scales[i / 4], 0, 0x4440 + block);
        const Pair<T> pair = convert<T>(minifloat::pair_of_codes<Code>(codes.of[i]));
        unsigned int& word = runs.of[i / 4].words[i % 4];
        word = Mma<T>::product(pair.words[0], mx::scale_pair(scale));
        Unit::pin(word);
      }
      if (block < 3) codes = stage.codes_of(block + 1);
      Unit::open_batch();
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int run = 4 * (block % 2) + 2 * (i / 2);
        const auto rows = Unit::describe(stage.x) + (8 * Tile::rows * (block / 2) + run);
        Unit::add(sums.of[i % 2], operand(runs, i % 2, i / 2).of, rows);
      }
      Unit::close_batch();
      stages[spare].start_filling(block, x, weights, top + ahead * Stage::depth, length);
      if (block < 3) Unit::template await_batches<1>();
    }
    is_exact &= stage.is_exact();
    spare = current;
    current = current + 1 == Stage::count ? 0 : current + 1;
  }
  await_batches<0>();
  Unit::template await_batches<0>();
#pragma unroll
  for (int i = 0; i < 2 * sums.count; ++i) Unit::pin(sums.of[i % 2][i / 2]);
  if (__syncthreads_or(!is_exact)) return false;
  sums.deliver_all(x.count, deliver);
  return true;
}

// As multiply_tile.
template <class Tile, class T, class Code, class Deliver>
__device__ __forceinline__ void multiply_mx_tile(
    const DenseRows<T>& x, const MxMatrix<Code>& matrix, size_t length, Deliver deliver) {
  const auto weights = MxWeights<Code>::at(matrix, Tile::column_of_quad());
  if constexpr (WarpgroupMma<T, Tile::rows>::exists) {
    using Stage = MxStage<Tile, T, Code>;
    __shared__ Stage stages[Stage::count];
    const auto short_length = static_cast<unsigned int>(length);
    const bool suits = x.aligned && weights.aligned;
    if (suits && multiply_by_warpgroups(stages, x, matrix, short_length, deliver)) return;
    multiply_by_fma<Tile>(reinterpret_cast<Pack<float, 4>*>(stages), x, weights, length, deliver);
  } else {
    multiply_tile<Tile>(x, weights, length, deliver);
  }
}

}  // namespace cuspec
