// The interface between the loops of a matrix product and its right-hand matrix, the weights.
//
// The depth (K) is cut into blocks of 32. The four lanes of a quad each hold a run of eight weights
// from a block, in one of two arrangements:
//   blocked         lane t has weights 8t to 8t + 7
//   fragment order  lane t has the pairs that start at 2t, 2t + 8, 2t + 16 and 2t + 24
// A line is two blocks, which is 128 bytes of a 16-bit type.
#pragma once

#include "mma.cuh"
#include "tile.cuh"

namespace cuspec {

constexpr unsigned int block_depth = 32, line_depth = 2 * block_depth;

// One run from each of a quad's four columns. If the weights are scaled afterwards, each run's dot
// product must still be multiplied by its factor.
template <class T>
struct Runs {
  Pack<T, 8> of[4];
  float factors[4];
};

// How many of the four columns from `first` on exist.
__device__ __forceinline__ int live_columns(size_t first, size_t columns) {
  return first < columns ? static_cast<int>(lesser(columns - first, size_t{4})) : 0;
}

// Each kind of weights has the members of PlainWeights, and also:
//   aligned                   whether they are aligned well enough for the tensor-core loop
//   fetch<Aligned>(k, length) loads the runs that start at depth k, without waiting for them
//   runs<To>(fetched)         decodes the fetched runs
//   Feed<Tile, To>            the type that brings the weights to the tensor cores
struct PlainWeights {
  template <class To>
  static constexpr bool is_scaled_afterwards = false;
  static constexpr bool is_in_fragment_order = false;
};

// Some feeds decode with fewer instructions while `are_scales_usual`. This says when they choose.
enum class FastPath {
  none,
  per_panel,  // by a branch in take()
  per_tile,   // by the first panel's scales; the main loop is compiled for each answer
};

// A feed loads and decodes one thread's weights for main_loop.cuh, where each iteration covers
// `blocks` blocks from depth k0 on. Its constructor takes the weights, the first k0, the step
// between iterations, and the total depth. Every feed has the members of PlainFeed, and also
// take(staged, block, k0), which returns a block's runs.
struct PlainFeed {
  static constexpr int blocks = 2;
  static constexpr bool is_in_fragment_order = false, is_scaled_afterwards = false;
  // If a feed has units, the finished sums are multiplied by units(). If the units change, the sums
  // are also multiplied by to_new_units() at the start of each iteration.
  static constexpr bool has_units = false, changes_units = false;
  static constexpr FastPath fast_path = FastPath::none;

  struct Staged {};  // the feed's data in one stage of shared memory

  // Starts the first or the second half of the copies into a stage.
  __device__ __forceinline__ void start_filling(Staged&, int, unsigned int) const {}

  // Called before every other block. Returns whether the tensor cores' type holds the weights
  // exactly.
  template <class Stage>
  __device__ __forceinline__ bool prepare(const Stage&, int, unsigned int) const {
    return true;
  }

  // Which of a line's eight runs this thread has in each block, unless it is in fragment order.
  static __device__ __forceinline__ unsigned int run_in_line(int block) {
    return 4 * block + lane_in_quad();
  }
};

// The feed that works for any weights. It prefetches them into registers, and fetches a block's
// successor as soon as the block has been used.
template <class Weights, class To>
struct FetchedAhead : PlainFeed {
  static constexpr bool is_scaled_afterwards = Weights::template is_scaled_afterwards<To>;

  const Weights& weights;
  unsigned int stride, length;
  typename Weights::Fetched fetched[blocks];

  __device__ __forceinline__
  FetchedAhead(const Weights& source, unsigned int k0, unsigned int step, unsigned int depth)
      : weights(source), stride(step), length(depth) {
    fetch(0, k0), fetch(1, k0);
  }

  __device__ __forceinline__ void fetch(int block, unsigned int k0) {
    fetched[block] = weights.template fetch</*Aligned=*/true>(k0 + 8 * run_in_line(block), length);
  }

  __device__ __forceinline__ Runs<To> take(const Staged&, int block, unsigned int k0) {
    const Runs<To> runs = weights.template runs<To>(fetched[block]);
    fetch(block, k0 + stride);
    return runs;
  }
};

}  // namespace cuspec
