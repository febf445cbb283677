// The main loop of every matrix product on tensor cores. x is pipelined through a ring of stages in
// shared memory, which are filled asynchronously. A feed (see weights.cuh) supplies the weights.
// multiply.cuh explains the arguments.
#pragma once

#include "tensor_cores.cuh"

namespace cuspec {

template <class T>
struct ShiftedRows;  // of multiply.cuh

// Copies a thread's share of x into the stages. fp8 is widened on the way, so it is loaded into
// registers one stage earlier.
template <class Tile, class T, class Feed, class Rows, int Lines>
struct RowCopier {
  using Element = typename Rows::Element;
  static constexpr int spacing = Tile::columns / 8, copies = Tile::rows / spacing;
  static constexpr bool widens = !IsSame<Element, T>::value;
  static constexpr bool may_shift = IsSame<Rows, ShiftedRows<T>>::value;

  const Element* sources[copies];
  Pack<Element, 8> loaded[Lines][copies];
  unsigned int count, length;
  const Element* first_row;  // this and the next only serve ShiftedRows
  size_t row_stride;

  static __device__ __forceinline__ unsigned int row(int i) {
    return Tile::member() / 8 + i * spacing;
  }
  static __device__ __forceinline__ unsigned int run() { return threadIdx.x % 8; }

  __device__ __forceinline__ RowCopier(const Rows& x, unsigned int depth)
      : count(x.count), length(depth) {
    if constexpr (may_shift) first_row = x.start, row_stride = x.stride;
#pragma unroll
    for (int i = 0; i < copies; ++i) {
      sources[i] = x.row(lesser(row(i), count - 1)) + 8 * run();
      // Otherwise the compiler would recompute the address in each iteration.
      if constexpr (Feed::fast_path != FastPath::none) pin_address(sources[i]);
    }
  }

  __device__ __forceinline__ bool exists(int i, unsigned int k) const {
    return k + 8 * run() < length && row(i) < count;
  }

  __device__ __forceinline__ void preload(
      [[maybe_unused]] int line, [[maybe_unused]] unsigned int k0) {
#pragma unroll
    for (int i = 0; i < (widens ? copies : 0); ++i) {
      const unsigned int k = k0 + line * line_depth;
      loaded[line][i] = exists(i, k) ? load<8>(sources[i] + k) : Pack<Element, 8>{};
    }
  }

  __device__ __forceinline__ void fill_shifted(Pack<T, 8>* line, unsigned int k) const {
#pragma unroll 1
    for (int i = 0; i < copies; ++i) {
      const T* source = first_row + row(i) * row_stride + 8 * run() + k;
      line[staged_run<Feed>(row(i), run())] = exists(i, k) ? load_shifted<8>(source) : Pack<T, 8>{};
    }
    TensorCoresFor<Tile, T, Feed>::fence_async_proxy();
  }

  __device__ __forceinline__ void start_filling(
      Pack<T, 8> (&lines)[Lines][8 * Tile::rows], int line,
      [[maybe_unused]] unsigned int k0) const {
    if constexpr (may_shift) {
      if (__builtin_expect(!is_aligned<8>(first_row), false)) {
        return fill_shifted(lines[line], k0 + line * line_depth);
      }
    }
#pragma unroll
    for (int i = 0; i < copies; ++i) {
      // Rows that lie a multiple of eight apart have the same swizzle.
      const int down = i * spacing;
      const unsigned int slot = staged_run<Feed>(row(0) + down % 8, run()) + down / 8 * 64;
      if constexpr (widens) {
        lines[line][slot] = convert_run<T>(loaded[line][i]);
      } else {
        const unsigned int k_offset = line * line_depth;
        start_copy(&lines[line][slot], sources[i] + k0 + k_offset, exists(i, k0 + k_offset));
      }
    }
  }
};

template <class Tile, class T, class Feed>
struct MainLoop {
  using Cores = TensorCoresFor<Tile, T, Feed>;
  static constexpr int stage_blocks = Cores::is_async ? Feed::blocks : 2;
  static constexpr int stage_lines = stage_blocks / 2, iter_stages = Feed::blocks / stage_blocks;
  static constexpr unsigned int iter_depth = Feed::blocks * block_depth;
  static constexpr unsigned int stride = iter_depth * Tile::parts;

  struct Stage : Feed::Staged {
    alignas(Cores::alignment) Pack<T, 8> lines[stage_lines][8 * Tile::rows];
  };

  static constexpr int stages =
      lesser<int>(Cores::memory / Tile::parts / sizeof(Stage), Cores::most_stages);
  // Asynchronous tensor cores may still be reading the stage before the current one.
  static constexpr int ahead = stages - 1 - Cores::is_async;
  static_assert(ahead > 0, "there must be a stage to fill");

  union {
    Stage rings[Tile::parts][stages];
    PartSums<Tile, Cores::is_async && (Tile::parts > 1) ? Tile::rows : 16> part_sums;
  };

  // The depth at which a stage starts. Stages are counted from the iteration that starts at k0.
  static __device__ __forceinline__ unsigned int start_of(unsigned int k0, int stage) {
    return k0 + stage / iter_stages * stride + stage % iter_stages * line_depth;
  }

  // Returns false, and delivers nothing, if the feed finds that T cannot hold a weight exactly.
  template <class Rows, class Weights, class Deliver>
  __device__ __forceinline__ bool multiply(
      const Rows& x, const Weights& weights, unsigned int length, Deliver deliver) {
    // The shuffle tells the compiler that the value is warp-uniform.
    const unsigned int part = Tile::parts == 1 ? 0 : __shfl_sync(0xffffffffu, Tile::part(), 0);
    const unsigned int own_start = iter_depth * part;
    Stage* const ring = rings[part];
    Feed feed(weights, own_start, stride, length);
    using Copier = RowCopier<Tile, T, Feed, Rows, stage_lines>;
    Copier copier(x, length);
    const auto start_line = [&](Stage& stage, int line, unsigned int k0, int later) {
      copier.start_filling(stage.lines, line, start_of(k0, later));
      if (copier.widens && line == stage_lines - 1) Cores::fence_async_proxy();
      copier.preload(line, start_of(k0, later + 1));
    };

#pragma unroll
    for (int line = 0; line < stage_lines; ++line) copier.preload(line, own_start);
#pragma unroll 1
    for (int i = 0; i < ahead; ++i) {
      feed.start_filling(ring[i], 0, start_of(own_start, i));
      feed.start_filling(ring[i], 1, start_of(own_start, i));
#pragma unroll
      for (int line = 0; line < stage_lines; ++line) start_line(ring[i], line, own_start, i);
      commit_group();
    }
    MmaSums<Tile> sums{};
    bool is_exact = true;
    bool is_usual = false;
    constexpr bool has_two_loops = Feed::fast_path == FastPath::per_tile;
    if constexpr (has_two_loops) {  // the first stage's scales choose the loop
      feed.are_scales_usual = true;
      wait_group<ahead - 1>();
      __syncwarp();
      const bool is_unusual = !feed.prepare(ring[0], 0, own_start);
      is_usual = !in_any_lane(Tile::columns == 32 ? is_unusual : __syncthreads_or(is_unusual));
    }
#pragma unroll
    for (int loop = 0; loop <= has_two_loops; ++loop) {
      if (loop != is_usual) continue;
      // Without this wait, ptxas would serialize wgmma in both loops.
      if constexpr (has_two_loops) feed.are_scales_usual = loop, Cores::await(sums);
      unsigned int current = 0, spare = ahead;
#pragma unroll 1
      for (unsigned int k0 = own_start; k0 < length + own_start; k0 += stride) {
#pragma unroll
        for (int block = 0; block < Feed::blocks; ++block) {
          const int within = block % stage_blocks, later = block / stage_blocks + ahead;
          if (within == 0) {
            wait_group<ahead - 1>();
            Tile::sync_part();
            // Shifting needs a branch, which between two blocks would make ptxas serialize wgmma.
            if constexpr (Copier::may_shift) {
#pragma unroll
              for (int line = 0; line < stage_lines; ++line)
                start_line(ring[spare], line, k0, later);
            }
          }
          if (block % 2 == 0) is_exact &= feed.prepare(ring[current], block, k0);
          const Runs<T> runs = feed.take(ring[current], block, k0);
          if constexpr (Feed::changes_units) {
            if (block == 0) Cores::await(sums), sums.scale_columns(feed.to_new_units());
          }
          Cores::add(sums, runs, ring[current].lines[within / 2], block % 2, x.count);
#pragma unroll
          for (int line = 0; line < stage_lines; ++line) {
            // Widening takes long enough to be worth spreading over the blocks.
            const bool is_due = within == (copier.widens ? 2 * line : 0);
            if (is_due && !Copier::may_shift) start_line(ring[spare], line, k0, later);
          }
          if (within < 2) feed.start_filling(ring[spare], within, start_of(k0, later));
          if (within == 1) commit_group();
          Cores::await_all_but_last();
          if (within == stage_blocks - 1) {
            current = current + 1 == stages ? 0 : current + 1;
            spare = spare + 1 == stages ? 0 : spare + 1;
          }
        }
      }
      wait_group<0>();
      Cores::await(sums);
    }
    // A change of units may have made a sum overflow.
    if (Feed::changes_units) is_exact &= sums.are_finite();
    if (in_any_lane(__syncthreads_or(!is_exact))) return false;
    if constexpr (Feed::has_units) sums.scale_columns(feed.units());
    sums.deliver_all(x.count, part_sums, deliver);
    return true;
  }
};

}  // namespace cuspec
