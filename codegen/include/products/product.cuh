// Matrix products: shares the tiles out among blocks, and writes the results. The order of
// operations follows from the arguments alone, so a result repeats bit for bit.
//
// With `splits` above 1, that many blocks share each tile's depth. They need a workspace of
// 4 * ticket_count + 16 * splits * batch * rows * ceil(columns / 4) bytes, aligned to 16, in which
// the tickets are zero (see tickets.cuh). With no workspace, or more tiles than tickets, nothing is
// split.
#pragma once

#include "cache_hints.cuh"
#include "multiply.cuh"
#include "output_type.h"
#include "tickets.cuh"

namespace cuspec {

// A dense result. T is the dtype of the inputs.
template <class T, Overflow rule>
struct Results {
  void* out;
  OutputType type;
  size_t columns;

  template <class Out>
  __device__ __forceinline__ void put(size_t row, size_t column, Pack<Out, 4> four) const {
    Out* const target = static_cast<Out*>(out) + row * columns + column;
    store_some(target, four, is_aligned<4>(target), columns - column);
  }

  __device__ __forceinline__ void write(
      size_t row, size_t column, FourSums sums, float factor = 1) const {
    if (column >= columns) return;
#pragma unroll
    for (float& sum : sums.of) sum *= factor;
    if (sizeof(T) == 1 && type == OutputType::as_input) {
      return put(row, column, narrow_lanes<T, rule>(sums));
    }
    const OutputType own = sizeof(T) == 4 ? OutputType::f32
        : IsSame<T, __half>::value        ? OutputType::f16
                                          : OutputType::bf16;
    const OutputType wanted = type == OutputType::as_input ? own : type;
    if (wanted == OutputType::f32) return put(row, column, reinterpret<Pack<float, 4>>(sums));
    Pack<unsigned short, 4> bits;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float first = sums.of[2 * i], second = sums.of[2 * i + 1];
      bits.words[i] = wanted == OutputType::f16 ? to_bits(__floats2half2_rn(first, second))
                                                : to_bits(__floats2bfloat162_rn(first, second));
    }
    put(row, column, bits);
  }
};

// What one block does at a time.
struct Task {
  size_t matrix, first_row, first_column, begin, length;
  unsigned int rows;
};

// Adds up the `splits` partial results of a tile in their order. Each has `size` sums of four.
// This is on every launch's critical path, so it waits for as few loads in turn as it can.
template <class Tile, class Finish>
__device__ __forceinline__ void add_partials(
    const float4* partials, size_t size, size_t row_size, unsigned int rows, unsigned int splits,
    Finish finish) {
  constexpr int in_flight = lesser(Tile::rows / 4 / Tile::parts, 8), spacing = 4 * Tile::parts;
#pragma unroll 1
  for (unsigned int first = 4 * Tile::part() + seat_in_quad(); first < rows;
       first += spacing * in_flight) {
    FourSums sums[in_flight]{};
#pragma unroll 1
    for (unsigned int split = 0; split < splits; split += 2) {
#pragma unroll
      for (int i = 0; i < 2 * in_flight; ++i) {
        const unsigned int row = first + i / 2 * spacing;
        const float4* source = partials + (split + i % 2) * size + row * row_size;
        const bool exists = row < rows && split + i % 2 < splits;
        const float4 part = exists ? load_from_l2(source) : float4{};
        float* sum = sums[i / 2].of;
        sum[0] += part.x, sum[1] += part.y, sum[2] += part.z, sum[3] += part.w;
      }
    }
#pragma unroll 1
    for (int i = 0; i < in_flight && first + i * spacing < rows; ++i) {
      finish(first + i * spacing, sums[0]);
#pragma unroll
      for (int later = 1; later < in_flight; ++later) sums[later - 1] = sums[later];
    }
  }
}

constexpr int split_depth = 128;  // a depth is split at multiples of this

// How the work divides. No result has 2^31 tiles, and 64-bit counts would spill.
template <class Tile>
struct Division {
  unsigned int row_tiles, column_tiles, tiles, splits;

  __device__ __forceinline__ Division(size_t rows, size_t columns, size_t batch, size_t sharers)
      : row_tiles(static_cast<unsigned int>(divide_up(rows, Tile::rows))),
        column_tiles(static_cast<unsigned int>(divide_up(columns, Tile::columns))),
        tiles(static_cast<unsigned int>(batch) * row_tiles * column_tiles),
        splits(tiles <= ticket_count && sharers > 0 ? lesser<size_t>(sharers, 65536) : 1) {}

  __device__ __forceinline__ Task task(unsigned int job, size_t rows, size_t depth) const {
    constexpr unsigned int band = 16;  // row tiles that run together, and so share weights
    const unsigned int tile = job / splits, within = tile % (row_tiles * column_tiles);
    const unsigned int top = within / column_tiles / band * band;
    const unsigned int place = within - top * column_tiles, height = lesser(row_tiles - top, band);
    const size_t first_row = size_t{top + place % height} * Tile::rows;
#if defined(__CUDACC_RDC__)
    // A 64-bit division is a call, which here would make ptxas serialize wgmma.
    const auto runs = static_cast<unsigned int>(divide_up(depth, split_depth));
    const size_t share = size_t{(runs + splits - 1) / splits} * split_depth;
#else
    // In 32 bits, this spills three times as much.
    const size_t share = divide_up(divide_up(depth, split_depth), splits) * split_depth;
#endif
    const size_t begin = lesser(job % splits * share, depth);
    return {
        tile / (row_tiles * column_tiles),
        first_row,
        size_t{place / height} * Tile::columns,
        begin,
        lesser(share, depth - begin),
        static_cast<unsigned int>(lesser<size_t>(rows - first_row, Tile::rows))};
  }
};

// multiply.tile(task, deliver) makes a tile; finish(row, column, sums) takes the results, with the
// rows of all the batch's matrices counted through.
template <class Tile, class Multiply, class Finish>
__device__ __forceinline__ void for_each_tile(
    size_t rows, size_t columns, size_t depth, size_t batch, size_t splits, void* workspace,
    const Multiply& multiply, Finish finish) {
  const Division<Tile> division(rows, columns, batch, workspace ? splits : 1);
  const unsigned int sharers = division.splits;
#pragma unroll 1
  for (unsigned int job = blockIdx.x; job < division.tiles * sharers; job += gridDim.x) {
    const Task task = division.task(job, rows, depth);
    const size_t first_row = task.matrix * rows + task.first_row;
    const size_t column = task.first_column + Tile::column_of_quad();
    const size_t row_size = divide_up(columns, 4), size = batch * rows * row_size;

    const auto partials = [&] {
      return static_cast<float4*>(workspace) + ticket_count / 4 + first_row * row_size + column / 4;
    };
    const auto write = [&](unsigned int row, FourSums sums) {
      finish(first_row + row, column, sums);
    };
    const auto deliver = [&](unsigned int row, FourSums sums) {
      if (sharers == 1) return write(row, sums);
      if (column >= columns) return;
      partials()[job % sharers * size + row * row_size] = reinterpret<float4>(sums);
    };
    multiply.tile(task, deliver);
    unsigned int* const tickets = static_cast<unsigned int*>(workspace);
    if (sharers > 1 && arrives_last(tickets + job / sharers, sharers) && column < columns) {
      add_partials<Tile>(partials(), size, row_size, task.rows, sharers, write);
    }
  }
}

// Either scale may be null.
__device__ __forceinline__ float product_of(const float* scale_a, const float* scale_b) {
  return (scale_a ? *scale_a : 1.0f) * (scale_b ? *scale_b : 1.0f);
}

}  // namespace cuspec
