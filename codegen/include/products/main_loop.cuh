// The main loop of every matrix product on tensor cores. x goes through a ring of stages in shared
// memory, which are filled in the background, and a feed (see weights.cuh) brings the weights.
// multiply.cuh explains the arguments.
#pragma once

#include "tensor_cores.cuh"

namespace cuspec {

// Copies a thread's share of x into the stages. fp8 is widened on the way, so it is loaded into
// registers one stage earlier.
template <class Tile, class T, class Feed, class Rows, int Lines>
struct RowCopier {
  using Element = typename Rows::Element;
  static constexpr int spacing = Tile::columns / 8, copies = Tile::rows / spacing;
  static constexpr bool widens = !IsSame<Element, T>::value;

  const Element* sources[copies];
  Pack<Element, 8> loaded[Lines][copies];
  unsigned int count, length;

  static __device__ __forceinline__ unsigned int row(int i) {
    return Tile::member() / 8 + i * spacing;
  }
  static __device__ __forceinline__ unsigned int run() { return threadIdx.x % 8; }

  __device__ __forceinline__ RowCopier(const Rows& x, unsigned int depth)
      : count(x.count), length(depth) {
#pragma unroll
    for (int i = 0; i < copies; ++i) {
      sources[i] = x.row(lesser(row(i), count - 1)) + 8 * run();
      if constexpr (Feed::has_branches) pin_address(sources[i]);  // or it is worked out each turn
    }
  }

  __device__ __forceinline__ bool exists(int i, unsigned int k) const {
    return k + 8 * run() < length && row(i) < count;
  }

  __device__ __forceinline__ void expect(
      [[maybe_unused]] int line, [[maybe_unused]] unsigned int top) {
#pragma unroll
    for (int i = 0; i < (widens ? copies : 0); ++i) {
      const unsigned int k = top + line * line_depth;
      loaded[line][i] = exists(i, k) ? load<8>(sources[i] + k) : Pack<Element, 8>{};
    }
  }

  __device__ __forceinline__ void start_filling(
      Pack<T, 8> (&lines)[Lines][8 * Tile::rows], int line,
      [[maybe_unused]] unsigned int top) const {
#pragma unroll
    for (int i = 0; i < copies; ++i) {
      // Rows that lie a multiple of eight apart have the same flip.
      const int lower = i * spacing;
      const unsigned int place = staged_run<Feed>(row(0) + lower % 8, run()) + lower / 8 * 64;
      if constexpr (widens) {
        lines[line][place] = convert_run<T>(loaded[line][i]);
      } else {
        const unsigned int further = line * line_depth;
        start_copy(&lines[line][place], sources[i] + top + further, exists(i, top + further));
      }
    }
  }
};

template <class Tile, class T, class Feed>
struct MainLoop {
  using Cores = TensorCoresFor<Tile, T, Feed>;
  static constexpr int stage_blocks = Cores::runs_in_background ? Feed::blocks : 2;
  static constexpr int stage_lines = stage_blocks / 2, stages_in_turn = Feed::blocks / stage_blocks;
  static constexpr unsigned int turn_depth = Feed::blocks * block_depth;
  static constexpr unsigned int stride = turn_depth * Tile::parts;

  struct Stage : Feed::Staged {
    alignas(Cores::alignment) Pack<T, 8> lines[stage_lines][8 * Tile::rows];
  };

  static constexpr int stages =
      lesser<int>(Cores::memory / Tile::parts / sizeof(Stage), Cores::most_stages);
  // In the background, tensor cores may still be reading the stage before the current one.
  static constexpr int ahead = stages - 1 - Cores::runs_in_background;
  static_assert(ahead > 0, "there must be a stage to fill");

  union {
    Stage rings[Tile::parts][stages];
    PartSums<Tile, Cores::runs_in_background && (Tile::parts > 1) ? Tile::rows : 16> gathered;
  };

  // Where a stage starts, counted from the first of a turn that starts at `top`.
  static __device__ __forceinline__ unsigned int start_of(unsigned int top, int stage) {
    return top + stage / stages_in_turn * stride + stage % stages_in_turn * line_depth;
  }

  // Gives up, without delivering anything, if the feed finds that T cannot hold a weight.
  template <class Rows, class Weights, class Deliver>
  __device__ __forceinline__ bool multiply(
      const Rows& x, const Weights& weights, unsigned int length, Deliver deliver) {
    // The shuffle tells the compiler that the whole warp has this number.
    const unsigned int part = Tile::parts == 1 ? 0 : __shfl_sync(0xffffffffu, Tile::part(), 0);
    const unsigned int own_start = turn_depth * part;
    Stage* const ring = rings[part];
    Feed feed(weights, own_start, stride, length);
    RowCopier<Tile, T, Feed, Rows, stage_lines> copier(x, length);
    const auto start_line = [&](Stage& stage, int line, unsigned int top, int later) {
      copier.start_filling(stage.lines, line, start_of(top, later));
      if (copier.widens && line == stage_lines - 1) Cores::publish();
      copier.expect(line, start_of(top, later + 1));
    };

#pragma unroll
    for (int line = 0; line < stage_lines; ++line) copier.expect(line, own_start);
#pragma unroll 1
    for (int i = 0; i < ahead; ++i) {
      feed.start_filling(ring[i], 0, start_of(own_start, i));
      feed.start_filling(ring[i], 1, start_of(own_start, i));
#pragma unroll
      for (int line = 0; line < stage_lines; ++line) start_line(ring[i], line, own_start, i);
      close_batch();
    }
    MmaSums<Tile> sums{};
    bool is_exact = true;
    unsigned int current = 0, spare = ahead;
#pragma unroll 1
    for (unsigned int top = own_start; top < length + own_start; top += stride) {
#pragma unroll
      for (int block = 0; block < Feed::blocks; ++block) {
        const int within = block % stage_blocks, later = block / stage_blocks + ahead;
        if (within == 0) {
          await_batches<ahead - 1>();
          Tile::sync_part();
        }
        if (block % 2 == 0) is_exact &= feed.prepare(ring[current], block, top);
        const Runs<T> runs = feed.take(ring[current], block, top);
        if constexpr (Feed::changes_units) {
          if (block == 0) Cores::await(sums), sums.scale_columns(feed.to_new_units());
        }
        Cores::add(sums, runs, ring[current].lines[within / 2], block % 2, x.count);
#pragma unroll
        for (int line = 0; line < stage_lines; ++line) {
          // Widening takes long enough to be worth spreading over the blocks.
          if (within == (copier.widens ? 2 * line : 0)) start_line(ring[spare], line, top, later);
        }
        if (within < 2) feed.start_filling(ring[spare], within, start_of(top, later));
        if (within == 1) close_batch();
        Cores::await_all_but_last();
        if (within == stage_blocks - 1) {
          current = current + 1 == stages ? 0 : current + 1;
          spare = spare + 1 == stages ? 0 : spare + 1;
        }
      }
    }
    await_batches<0>();
    Cores::await(sums);
    // A change of units may have made a sum overflow.
    if (Feed::changes_units) is_exact &= sums.are_finite();
    if (in_any_lane(__syncthreads_or(!is_exact))) return false;
    if constexpr (Feed::has_units) sums.scale_columns(feed.units());
    sums.deliver_all(x.count, gathered, deliver);
    return true;
  }
};

}  // namespace cuspec
