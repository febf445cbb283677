// What the loops of a matrix product ask of its right-hand matrix, the weights.
//
// The seats of a quad share each block of 32 along the depth, a run of eight weights to each. In
// fragment order they take turns by pairs instead, so that a run is four pairs out of the block.
#pragma once

#include "mma.cuh"
#include "tile.cuh"

namespace cuspec {

constexpr unsigned int block_depth = 32, line_depth = 2 * block_depth;

// One run of each of a quad's columns. If the weights are scaled afterwards, a run's dot product
// is still to be multiplied by its factor.
template <class T>
struct Runs {
  Pack<T, 8> of[4];
  float factors[4];
};

// How many of the four columns from `first` on exist.
__device__ __forceinline__ int live_columns(size_t first, size_t columns) {
  return first < columns ? static_cast<int>(lesser(columns - first, size_t{4})) : 0;
}

// Each kind of weights has these members, and also
//   aligned                   whether tensor cores can take them
//   fetch<Aligned>(k, length) loads the runs that start at depth k, without waiting for them
//   runs<To>(fetched)         decodes those
//   Feed<Tile, To>            brings them to the tensor cores
struct PlainWeights {
  template <class To>
  static constexpr bool is_scaled_afterwards = false;
  static constexpr bool is_in_fragment_order = false;
};

// A feed serves one thread of main_loop.cuh, which goes through the depth in turns of `blocks`
// blocks. It is made from the weights, the depth of its first turn, the step to the next, and the
// whole length. It has these members, and take(staged, block, top), which gives a block's runs.
struct PlainFeed {
  static constexpr int blocks = 2;
  static constexpr bool is_in_fragment_order = false, is_scaled_afterwards = false;
  // With units, the sums are to be multiplied by units() in the end. If those change, the sums are
  // multiplied by to_new_units() at the start of each turn.
  static constexpr bool has_units = false, changes_units = false;
  static constexpr bool has_branches = false;  // in take()

  struct Staged {};  // what it keeps in a stage

  // Starts the first or the second half of the copies into a stage.
  __device__ __forceinline__ void start_filling(Staged&, int, unsigned int) const {}

  // Before each second block. Tells whether the tensor cores' type holds the weights exactly.
  template <class Kept>
  __device__ __forceinline__ bool prepare(const Kept&, int, unsigned int) const {
    return true;
  }

  // Which of a line's eight runs this thread has in each block, unless it is in fragment order.
  static __device__ __forceinline__ unsigned int run_in_line(int block) {
    return 4 * block + seat_in_quad();
  }
};

// The feed for any weights. They wait in registers, and each block is fetched anew as soon as it
// has been used.
template <class Weights, class To>
struct FetchedAhead : PlainFeed {
  static constexpr bool is_scaled_afterwards = Weights::template is_scaled_afterwards<To>;

  const Weights& weights;
  unsigned int stride, length;
  typename Weights::Fetched fetched[blocks];

  __device__ __forceinline__
  FetchedAhead(const Weights& source, unsigned int top, unsigned int step, unsigned int depth)
      : weights(source), stride(step), length(depth) {
    fetch(0, top), fetch(1, top);
  }

  __device__ __forceinline__ void fetch(int block, unsigned int top) {
    fetched[block] = weights.template fetch<true>(top + 8 * run_in_line(block), length);
  }

  __device__ __forceinline__ Runs<To> take(const Staged&, int block, unsigned int top) {
    const Runs<To> runs = weights.template runs<To>(fetched[block]);
    fetch(block, top + stride);
    return runs;
  }
};

}  // namespace cuspec
