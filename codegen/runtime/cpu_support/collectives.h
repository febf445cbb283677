// CUDA's collective operations: barriers, shuffles, votes and atomics.
#pragma once

#include "races.h"

namespace cuspec_cpu {

template <class T>
T shuffle(unsigned int mask, T value, unsigned int source_lane) {
  unsigned long long bits = 0;
  memcpy(&bits, &value, sizeof value);
  bits = exchange(mask, bits, source_lane);
  memcpy(&value, &bits, sizeof value);
  return value;
}

inline unsigned int lane() {
  return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32;
}

inline void fence(races::Scope scope) {
  if constexpr (races::are_watched) races::fence(scope);
}

// Threads never interrupt one another here, so this is atomic. `next` gets a copy of the old value,
// so that the race detector sees no plain access. The atomics are inlined, so that it finds their
// callers' lines.
template <class T, class Next>
[[gnu::no_sanitize_thread]] T update(
    T* address, Next next, races::Kind kind = races::Kind::atomic) {
  if constexpr (races::are_watched) races::atomic(address, sizeof(T), kind);
  const T old = *address;
  const T value = next(old);
  memcpy(static_cast<void*>(address), &value, sizeof value);
  return old;
}

}  // namespace cuspec_cpu

constexpr int warpSize = 32;

inline void __syncthreads() { cuspec_cpu::sync_block(false); }
inline int __syncthreads_or(int vote) { return cuspec_cpu::sync_block(vote != 0); }
inline void __threadfence() { cuspec_cpu::fence(cuspec_cpu::races::Scope::device); }
inline void __threadfence_block() { cuspec_cpu::fence(cuspec_cpu::races::Scope::block); }

template <class T>
T __shfl_xor_sync(unsigned int mask, T value, int bits, int width = 32) {
  const int lane = cuspec_cpu::lane(), source = lane ^ bits;
  return cuspec_cpu::shuffle(mask, value, source / width > lane / width ? lane : source);
}

template <class T>
T __shfl_sync(unsigned int mask, T value, int lane, int width = 32) {
  return cuspec_cpu::shuffle(mask, value, cuspec_cpu::lane() / width * width + lane % width);
}

template <class T>
T __shfl_down_sync(unsigned int mask, T value, unsigned int step, int width = 32) {
  const unsigned int lane = cuspec_cpu::lane();
  return cuspec_cpu::shuffle(mask, value, lane % width + step < width ? lane + step : lane);
}

template <class T>
T __shfl_up_sync(unsigned int mask, T value, unsigned int step, int width = 32) {
  const unsigned int lane = cuspec_cpu::lane();
  return cuspec_cpu::shuffle(mask, value, lane % width >= step ? lane - step : lane);
}

inline void __syncwarp(unsigned int mask = 0xffffffffu) { cuspec_cpu::exchange(mask, 0, 0, true); }

inline int __any_sync(unsigned int mask, int vote) {
  for (int bit = 1; bit < 32; bit *= 2) vote |= __shfl_xor_sync(mask, vote, bit);
  return vote != 0;
}

inline unsigned int __ballot_sync(unsigned int mask, int vote) {
  unsigned int votes = static_cast<unsigned int>(vote != 0) << cuspec_cpu::lane();
  for (int bit = 1; bit < 32; bit *= 2) votes |= __shfl_xor_sync(mask, votes, bit);
  return votes;
}

inline unsigned int __reduce_max_sync(unsigned int mask, unsigned int value) {
  for (int bit = 1; bit < 32; bit *= 2) {
    const unsigned int other = __shfl_xor_sync(mask, value, bit);
    if (other > value) value = other;
  }
  return value;
}

inline int __all_sync(unsigned int mask, int vote) { return !__any_sync(mask, !vote); }

template <class T>
[[gnu::always_inline]] inline T atomicCAS(T* address, T expected, T desired) {
  const auto next = [&](T old) { return old == expected ? desired : old; };
  return cuspec_cpu::update(address, next, cuspec_cpu::races::Kind::compare_and_swap);
}

[[gnu::always_inline]] inline unsigned int atomicInc(unsigned int* address, unsigned int limit) {
  return cuspec_cpu::update(address, [&](unsigned int old) { return old >= limit ? 0 : old + 1; });
}

template <class T>
[[gnu::always_inline]] inline T atomicMin(T* address, std::common_type_t<T> value) {
  return cuspec_cpu::update(address, [&](T old) { return value < old ? value : old; });
}

template <class T>
[[gnu::always_inline]] inline T atomicMax(T* address, std::common_type_t<T> value) {
  return cuspec_cpu::update(address, [&](T old) { return value > old ? value : old; });
}

template <class T>
[[gnu::always_inline]] inline T atomicAdd(T* address, T value) {
  return cuspec_cpu::update(address, [&](T old) { return old + value; });
}
