#pragma once

__device__ inline float warp_sum(float x) {
  for (int step = 16; step; step /= 2) x += __shfl_down_sync(0xffffffffu, x, step);
  return x;
}
