// What a kernel built for the CPU shares with the scheduler that runs its threads.
#pragma once

namespace cuspec_cpu {

struct Index {
  unsigned int x, y, z;
};

struct Position {
  Index thread, block, block_size, grid_size;
};

extern Position position;

// Waits for the block's other threads, and tells whether any of them passed true.
bool sync_block(bool vote);

// Gives each lane in the mask the value that its source lane passed in.
unsigned long long exchange(unsigned int mask, unsigned long long value, unsigned int source_lane);

// Ends the launch with an error.
[[noreturn]] void fault(const char* message);

}  // namespace cuspec_cpu
