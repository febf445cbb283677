// A team that is all the threads of a cluster of blocks.
#pragma once

#include "team.cuh"

namespace cuspec {

constexpr unsigned int largest_cluster = 16;
constexpr unsigned int portable_cluster = 8;  // the most that every GPU with clusters allows

// The blocks of this cluster: 1, unless the launch asked for more and the code has clusters.
__device__ __forceinline__ unsigned int cluster_blocks() {
  unsigned int blocks = 1;
#if CUSPEC_HAS(clusters)
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(blocks));
#endif
  return blocks;
}

// The blocks of a cluster send their states to one another with st.async, and each waits for its
// own copies on an mbarrier. The cluster's barrier is slower, and empties the L1 cache. Merges
// alternate between two mbarriers and buffers, so that a fast block cannot overtake a slow one.
struct Mailbox {
  unsigned long long mbarriers[2];
  unsigned int merges;  // so far
};

__device__ __forceinline__ Mailbox& mailbox() {
  __shared__ Mailbox own;
  return own;
}

// All threads of the cluster must call these functions together, and `prepare` first.
struct ClusterTeam : RowTeam {
  unsigned int blocks;
  unsigned int rank;  // this block's index in its cluster

  __device__ __forceinline__ explicit ClusterTeam(
      unsigned int threads_in_block, unsigned int count = cluster_blocks())
      : RowTeam{threads_in_block}, blocks(count), rank(blockIdx.x % count) {}

  __device__ __forceinline__ unsigned int threads() const { return size * blocks; }
  __device__ __forceinline__ unsigned int member() const { return rank * size + RowTeam::member(); }

  __device__ __forceinline__ void prepare() const {
#if CUSPEC_HAS(clusters)
    if (blocks == 1) return;
    if (threadIdx.x == 0) {
      mailbox().merges = 0;
      asm volatile(
          "mbarrier.init.b64 [%0], 1; mbarrier.init.b64 [%0+8], 1;"
          "fence.mbarrier_init.release.cluster;" ::"l"(mailbox().mbarriers)
          : "memory");
    }
    __syncthreads();
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
#endif
  }

  __device__ __forceinline__ void sync() const {
    if (blocks > 1) {
#if CUSPEC_HAS(clusters)
      asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
#endif
    } else {
      RowTeam::sync();
    }
  }

  template <class Reducer, class State>
  __device__ __forceinline__ State merge(State state) const {
    const unsigned int turn = blocks > 1 ? mailbox().merges : 0;
    state = RowTeam::merge<Reducer>(state);
    if (blocks == 1) return state;
    __shared__ Words<State> block_states[2][largest_cluster];
    exchange(Words<State>::from(state), block_states[turn % 2], turn);
    const unsigned int other = threadIdx.x % largest_cluster;
    return merge_lanes<Reducer>(
        other < blocks ? block_states[turn % 2][other].state() : Reducer::start(), largest_cluster);
  }

 private:
  // Fills `all`, in every block, with each block's words.
  template <class Words>
  __device__ __forceinline__ void exchange(
      [[maybe_unused]] Words own, [[maybe_unused]] Words* all,
      [[maybe_unused]] unsigned int turn) const {
#if CUSPEC_HAS(clusters)
    const unsigned long long* mbarrier = mailbox().mbarriers + turn % 2;
    if (threadIdx.x == 0) {
      mailbox().merges = turn + 1;
      asm volatile("mbarrier.arrive.expect_tx.b64 _, [%0], %1;" ::"l"(mbarrier),
                   "r"(blocks * static_cast<unsigned int>(sizeof own))
                   : "memory");
    }
    if (threadIdx.x < blocks) {
      const unsigned int* target = in_block(all[rank].of, threadIdx.x);
      const unsigned long long* notice = in_block(mbarrier, threadIdx.x);
#pragma unroll
      for (const unsigned int word : own.of) {
        asm volatile("st.async.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"l"(target++),
                     "r"(word), "l"(notice)
                     : "memory");
      }
    }
    for (unsigned int is_done = 0; !is_done;) {
      asm volatile(
          "{ .reg .pred done; mbarrier.try_wait.parity.b64 done, [%1], %2;"
          "  selp.u32 %0, 1, 0, done; }"
          : "=r"(is_done)
          : "l"(mbarrier), "r"(turn / 2 % 2)
          : "memory");
    }
#endif
  }

  template <class T>
  static __device__ __forceinline__ T* in_block(T* address, [[maybe_unused]] unsigned int block) {
#if CUSPEC_HAS(clusters)
    asm("mapa.u64 %0, %0, %1;" : "+l"(address) : "r"(block));
#endif
    return address;
  }
};

}  // namespace cuspec
