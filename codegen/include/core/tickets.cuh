// Lets the last of several blocks finish their shared work, with no second launch.
#pragma once

namespace cuspec {

// A workspace starts with this many tickets. They must be zero at launch, and are so afterwards.
constexpr unsigned int ticket_count = 1024;

// Whether this block is the last of `splits` to get here. If so, it sees what the others wrote.
__device__ __forceinline__ bool arrives_last(unsigned int* ticket, unsigned int splits) {
  __threadfence();
  __syncthreads();
  const bool is_last = threadIdx.x == 0 && atomicInc(ticket, splits - 1) == splits - 1;
  __threadfence();
  return __syncthreads_or(is_last);
}

}  // namespace cuspec
