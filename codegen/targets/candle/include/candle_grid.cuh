// Makes the best of candle's launches, which have a thread for each element or a block for each
// row. Starting a block costs about as much as that little work, so on a large grid most blocks
// leave at once, and the rest work in wide accesses.
#pragma once

#include "collective.cuh"

namespace cuspec::candle {

// candle's fp8 saturates.
template <class T>
constexpr Overflow rule_for =
    sizeof(T) == 1 && !IsNative<T>::value ? Overflow::saturate : Overflow::standard;

template <class T>
constexpr bool is_integer =
    !IsSame<Accumulator<T>, float>::value && !IsSame<Accumulator<T>, double>::value;

// Blocks of 1024 threads that a multiprocessor can hold. With one, starting blocks and working
// would take turns.
#if CUSPEC_HAS(half_arithmetic)
constexpr int resident = __CUDA_ARCH__ == 700 || __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 ||
        __CUDA_ARCH__ == 1000 || __CUDA_ARCH__ == 600 || __CUDA_ARCH__ == 610
    ? 2
    : 1;
#else
constexpr int resident = 1;
#endif

// One block in 2^this works. That leaves at least 256. The fewer work, the less the others cost,
// but the more of the cache the work spreads over.
template <int Most>
__device__ __forceinline__ unsigned int thinning() {
  return gridDim.x < 512 ? 0 : lesser(23 - __clz(static_cast<int>(gridDim.x)), Most);
}

template <int Most>
__device__ __forceinline__ bool is_idle() {
  return blockIdx.x & ((1u << Most) - 1) & 0x7fffffu >> __clz(static_cast<int>(gridDim.x));
}

// The part of that test which nearly all threads of a huge launch need, and a small one can afford.
template <int Most>
__device__ __forceinline__ bool is_plainly_idle() {
  if (gridDim.x >= 256u << Most && blockIdx.x % (1u << Most) != 0) return true;
  asm volatile("");  // keeps it apart from the tests that follow
  return false;
}

// A small launch is over soonest with an element for each thread, and few instructions.
__device__ __forceinline__ bool suits_packs() { return gridDim.x >= 512; }

__device__ __forceinline__ bool is_small(size_t n) {
  return !suits_packs() && n <= gridDim.x * blockDim.x;
}

__device__ __forceinline__ unsigned int own_element() {
  return blockIdx.x * blockDim.x + threadIdx.x;
}

// A working thread's part of n elements. The blocks take turns, which suits dense arrays best.
template <int Most>
struct Share {
  size_t begin = 0, end;
  unsigned int own = (blockIdx.x >> thinning<Most>()) * blockDim.x + threadIdx.x;
  size_t threads = size_t{((gridDim.x - 1) >> thinning<Most>()) + 1} * blockDim.x;

  __device__ __forceinline__ explicit Share(size_t n) : end(n) {}

  // Gives each block one stretch instead, so that strided neighbours meet in the cache.
  __device__ __forceinline__ void keep_together() {
    size_t each = blockDim.x;
#pragma unroll 1
    while (each * gridDim.x < end) each *= 2;  // candle sizes its grid by n's low 32 bits
    begin = blockIdx.x * each;
    end = lesser(begin + (each << thinning<Most>()), end);
    own = threadIdx.x, threads = blockDim.x;
  }

  // Calls visit(i) for this thread's runs of Step elements, and takes all whole runs off the share.
  template <int Step = 1, class Visit>
  __device__ __forceinline__ void for_each(Visit visit) {
    const size_t stop = end - end % Step;
#pragma unroll 1
    for (size_t i = begin + size_t{own} * Step; i < stop; i += threads * Step) visit(i);
    begin = stop;
  }
};

template <class Visit>
__device__ __forceinline__ void for_each_element(size_t n, Visit visit) {
  if (!is_idle<5>()) Share<5>(n).for_each(visit);
}

// Takes the last coordinate off a row-major index.
__device__ __forceinline__ size_t take(size_t& index, size_t size) {
  const size_t rest = index / size, coordinate = index - rest * size;
  index = rest;
  return coordinate;
}

// The threads that share a row. A block may have any power of two of threads, along x or along y.
struct Team {
  unsigned int threads, size, member;
  size_t row;
  bool is_idle;   // its whole block
  bool is_spare;  // past the last row: it reads that row again, and writes nothing

  // `wanted` threads would do for a row.
  __device__ __forceinline__ explicit Team(size_t wanted) : threads(blockDim.x * blockDim.y) {
    const unsigned int most = power_of_two(wanted, threads), thinned = threads >> thinning<7>();
    size = most > thinned ? most : thinned;
    const unsigned int size_bits = 31 - __clz(static_cast<int>(size));
    const unsigned int own = blockIdx.x + (place() >> size_bits);
    member = place() & (size - 1);
    row = lesser(own, gridDim.x - 1);
    is_idle = blockIdx.x & ((threads >> size_bits) - 1);
    is_spare = own >= gridDim.x;
  }

  static __device__ __forceinline__ unsigned int place() { return threadIdx.x + threadIdx.y; }

  __device__ __forceinline__ unsigned int lanes() const {
    return threads < 32 ? (1u << threads) - 1 : 0xffffffffu;
  }

  template <class Algebra, class State>
  __device__ __forceinline__ State merge_in_warp(State state, unsigned int count) const {
#pragma unroll
    for (unsigned int step = 1; step < 32; step *= 2) {
      if (step >= count) break;
      Words<State> other = Words<State>::from(state);
#pragma unroll
      for (unsigned int& word : other.of) word = __shfl_xor_sync(lanes(), word, step);
      state = Algebra::merge(state, other.state());
    }
    return state;
  }

  // Gives each member the merged states. The block must pass a barrier before it calls this again.
  template <class Algebra, class State>
  __device__ __forceinline__ State merge(State state) const {
    state = merge_in_warp<Algebra>(state, size);
    if (size <= 32) return state;
    __shared__ State of_warps[32];
    if (place() % 32 == 0) of_warps[place() / 32] = state;
    __syncthreads();
    const unsigned int warps = size / 32;
    state = of_warps[(place() - member) / 32 + (member & (warps - 1))];
    return merge_in_warp<Algebra>(state, warps);
  }
};

}  // namespace cuspec::candle
