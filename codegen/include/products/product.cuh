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
#include "results.cuh"
#include "tickets.cuh"

namespace cuspec {

// What one block does at a time.
struct Task {
  size_t matrix, first_row, first_column, begin, length;
  unsigned int rows;
};

// Where a quad's partial sums of a tile lie in the workspace.
struct Partials {
  float4* start;
  size_t split_size, row_size;

  // In their order. This is on every launch's critical path, so it waits for as few loads in turn
  // as it can.
  template <class Tile, class Deliver>
  __device__ __forceinline__ void add_up(
      unsigned int rows, unsigned int splits, const Deliver& deliver) const {
    constexpr int spacing = 4 * Tile::parts, count = lesser((Tile::rows - 1) / spacing + 1, 8);
    constexpr int together = Tile::parts > 1 ? 4 : 2;  // splits
#pragma unroll 1
    for (unsigned int first = 4 * Tile::part() + seat_in_quad(); first < rows;
         first += spacing * count) {
      SumRows<count, spacing> own{first, rows, {}};
#pragma unroll 1
      for (unsigned int split = 0; split < splits; split += together) {
#pragma unroll
        for (int i = 0; i < together * count; ++i) {
          const unsigned int row = own.row(i / together);
          const float4* source = start + (split + i % together) * split_size + row * row_size;
          const bool exists = row < rows && split + i % together < splits;
          const float4 part = exists ? load_from_l2(source) : float4{};
          float* sum = own.sums[i / together].of;
          sum[0] += part.x, sum[1] += part.y, sum[2] += part.z, sum[3] += part.w;
        }
      }
      deliver(own);
    }
  }
};

// Delivers a whole tile, and leaves a share of one in the workspace.
template <class Whole, class Find>
struct WholeOrShare {
  bool is_share;
  const Whole& whole;
  Find find_share;  // gives Partials, whose start is null if the quad has no columns

  template <class Rows>
  __device__ __forceinline__ void operator()(Rows& rows) const {
    if (!is_share) return whole(rows);
    const Partials share = find_share();
    if (!share.start) return;
    rows.unrolled([&](unsigned int row, FourSums sums) {
      share.start[row * share.row_size] = reinterpret<float4>(sums);
    });
  }
};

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

// multiply.tile(task, deliver) makes a tile. delivery(first_row, column) gives what delivers a
// quad's results, with the rows of all the batch's matrices counted through.
template <class Tile, class Multiply, class Delivery>
__device__ __forceinline__ void for_each_tile(
    size_t rows, size_t columns, size_t depth, size_t batch, size_t splits, void* workspace,
    const Multiply& multiply, Delivery delivery) {
  const Division<Tile> division(rows, columns, batch, workspace ? splits : 1);
  const unsigned int sharers = division.splits;
#pragma unroll 1
  for (unsigned int job = blockIdx.x; job < division.tiles * sharers; job += gridDim.x) {
    const Task task = division.task(job, rows, depth);
    const size_t first_row = task.matrix * rows + task.first_row;
    const size_t column = task.first_column + Tile::column_of_quad();
    const auto partials = [&](unsigned int split) {
      const size_t row_size = divide_up(columns, 4), split_size = batch * rows * row_size;
      const size_t offset = split * split_size + first_row * row_size + column / 4;
      float4* const all = static_cast<float4*>(workspace) + ticket_count / 4;
      return Partials{column < columns ? all + offset : nullptr, split_size, row_size};
    };
    const auto own_share = [&] { return partials(job % sharers); };
    const auto deliver = delivery(first_row, column);
    multiply.tile(
        task,
        WholeOrShare<decltype(deliver), decltype(own_share)>{sharers > 1, deliver, own_share});
    unsigned int* const tickets = static_cast<unsigned int*>(workspace);
    if (sharers > 1 && arrives_last(tickets + job / sharers, sharers) && column < columns) {
      partials(0).template add_up<Tile>(task.rows, sharers, deliver);
    }
  }
}

}  // namespace cuspec
