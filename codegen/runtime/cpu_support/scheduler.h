// What a kernel built for the CPU shares with the scheduler that runs its threads.
#pragma once

namespace cuspec_cpu {

struct Index {
  unsigned int x, y, z;
};

struct Position {
  Index thread, block, block_size, grid_size;
  unsigned int cluster_size;
};

#ifdef __SANITIZE_THREAD__
extern const Position position;  // as it is for any one thread; g++ does not watch a constant
#else
extern Position position;
#endif

// Waits for the block's other threads, and tells whether any of them passed true.
bool sync_block(bool vote);

// PTX's bar.sync: waits until `count` threads, in whole warps, have come to barrier `id`.
void sync_named(unsigned int id, unsigned int count);

// Gives each lane in the mask the value that its source lane passed in. Only a barrier orders
// what the lanes wrote.
unsigned long long exchange(
    unsigned int mask, unsigned long long value, unsigned int source_lane, bool is_barrier = false);

// Returns at once. The last lane of a warp to call it gets what each lane passed; the others, null.
void* const* join_warp(void* operands);

// The two halves of a cluster's barrier. `shared` spans the memory that each block has a copy of.
void arrive_in_cluster();
void await_cluster(char* shared, char* shared_end);

// Where another block of the cluster has what lies at this address of shared memory.
unsigned long long address_in_block(unsigned long long address, unsigned int rank);

// A copy that cp.async has started. One of no bytes stands for the end of a group.
struct Copy {
  unsigned long long target, source;
  unsigned int size, source_size;
};

void queue_copy(Copy copy);

// The thread's oldest copy, or one of no bytes if no more than these groups are left.
Copy take_copy(unsigned int pending_groups);

// Ends the launch with an error.
[[noreturn]] void fault(const char* message);

}  // namespace cuspec_cpu
