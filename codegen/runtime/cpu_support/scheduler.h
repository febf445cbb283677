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

void sync_block();

// Gives each lane in the mask the value that its source lane passed in.
unsigned long long exchange(unsigned int mask, unsigned long long value, unsigned int source_lane);

// Ends the launch with an error.
[[noreturn]] void fault(const char* message);

}  // namespace cuspec_cpu
