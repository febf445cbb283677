// A tile's sums, from the registers in which they were made to the function that delivers them.
#pragma once

#include "tile.cuh"

namespace cuspec {

// What a thread delivers at a time: sums of its quad's columns, in those of Count rows that lie
// before `past`. From `first` on, they come Together to a group, and the groups lie Spacing apart.
template <int Count, int Spacing, int Together = 1>
struct SumRows {
  unsigned int first, past;
  FourSums sums[Count];

  __device__ __forceinline__ unsigned int row(unsigned int i) const {
    return first + i / Together * Spacing + i % Together;
  }

  // For a short write(row, sums).
  template <class Write>
  __device__ __forceinline__ void unrolled(Write write) const {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if (row(i) < past) write(row(i), sums[i]);
    }
  }

  // Moving the sums down, rather than indexing them, keeps them in registers.
  template <class Write>
  __device__ __forceinline__ void in_a_loop(Write write) {
    constexpr int band = lesser(Count, 8);
#pragma unroll 1
    for (unsigned int i = 0; i < Count && row(i) < past; ++i) {
      write(row(i), sums[0]);
#pragma unroll
      for (int later = 1; later < band; ++later) sums[later - 1] = sums[later];
      if (i % band != band - 1) continue;
#pragma unroll
      for (int later = band; later < Count; ++later) sums[later - band] = sums[later];
    }
  }
};

// Where the parts of a block add up their sums of Rows rows, in the order of the parts.
template <class Tile, int Rows>
struct PartSums {
  static constexpr int rows = Rows;

  // The spare pack keeps the seats of a quad off each other's banks.
  Pack<float, 4> of[Tile::parts][Rows][Tile::columns / 4 + 1];

  __device__ __forceinline__ void put(unsigned int row, FourSums sums) {
    of[Tile::part()][row][Tile::member() / 4] = reinterpret<Pack<float, 4>>(sums);
  }

  // As the rows from `first` up to at most `past`. The whole block must call this together.
  template <class Deliver>
  __device__ __forceinline__ void deliver_all(
      unsigned int first, unsigned int past, const Deliver& deliver) const {
    __syncthreads();
    constexpr int spacing = 4 * Tile::parts, count = (Rows - 1) / spacing + 1;
    const unsigned int own_row = 4 * Tile::part() + seat_in_quad();
    SumRows<count, spacing> own{first + own_row, lesser(past, first + Rows), {}};
#pragma unroll
    for (int i = 0; i < count * Tile::parts; ++i) {
      const unsigned int row = lesser<unsigned int>(own_row + i % count * spacing, Rows - 1);
      const Pack<float, 4> part = of[i / count][row][Tile::member() / 4];
#pragma unroll
      for (int column = 0; column < 4; ++column) own.sums[i % count][column] += part[column];
    }
    deliver(own);
    __syncthreads();
  }
};

// A thread's sums, by pair of columns. Each eight rows have four, as one instruction makes them.
template <class Tile>
struct MmaSums {
  static constexpr int count = Tile::rows / 2;
  float of[2][count];

  // Of this seat's first or second row among an eight.
  __device__ __forceinline__ FourSums row(int eight, int second) const {
    const int i = 4 * eight + second;
    return {{of[0][i], of[0][i + 2], of[1][i], of[1][i + 2]}};
  }

  __device__ __forceinline__ void scale_columns(FourSums factors) {
#pragma unroll
    for (int i = 0; i < 2 * count; ++i)
      of[i / count][i % count] *= factors[i / count * 2 + i / 2 % 2];
  }

  __device__ __forceinline__ bool are_finite() const {
    float zeros = 0;
#pragma unroll
    for (int i = 0; i < 2 * count; ++i) zeros = fmaf(of[i % 2][i / 2], 0.0f, zeros);
    return zeros == 0;
  }

  template <class Gathered, class Deliver>
  __device__ __forceinline__ void deliver_all(
      unsigned int rows, [[maybe_unused]] Gathered& gathered, const Deliver& deliver) {
    const unsigned int own_row = 2 * seat_in_quad();
    if constexpr (Tile::parts == 1) {
      SumRows<Tile::rows / 4, 8, 2> own{own_row, rows, {}};
#pragma unroll
      for (int i = 0; i < Tile::rows / 4; ++i) own.sums[i] = row(i / 2, i % 2);
      deliver(own);
    } else {
      constexpr int band = Gathered::rows;
#pragma unroll 1
      for (unsigned int top = 0; top < rows; top += band) {
#pragma unroll
        for (int i = 0; i < band / 4; ++i) {
          gathered.put(own_row + i / 2 * 8 + i % 2, row(i / 2, i % 2));
        }
        gathered.deliver_all(top, rows, deliver);
#pragma unroll
        for (int i = band / 2; i < count; ++i) {
          of[0][i - band / 2] = of[0][i], of[1][i - band / 2] = of[1][i];
        }
        if (band == Tile::rows) break;
      }
    }
  }
};

}  // namespace cuspec
