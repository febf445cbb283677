// scatter and scatter_add, with the conventions of indexing.cuh.
#pragma once

#include "grid.cuh"
#include "indexing.cuh"
#include "integer.cuh"

namespace cuspec {

template <class T>
struct Replace {
  using Held = Bits<T>;
  static __device__ __forceinline__ Held hold(T x) { return to_bits(x); }
  static __device__ __forceinline__ Held update(Held, T x) { return to_bits(x); }
  static __device__ __forceinline__ T release(Held held) { return from_bits<T>(held); }
};

template <class T, Overflow rule>
struct Add {
  using Held = Accumulator<T>;
  static __device__ __forceinline__ Held hold(T x) { return cast<Held>(x); }
  static __device__ __forceinline__ Held update(Held held, T x) {
    if constexpr (IsSame<Held, float>::value || IsSame<Held, double>::value) {
      return held + hold(x);
    } else {
      return integer::add(held, x);
    }
  }
  static __device__ __forceinline__ T release(Held held) { return cast<T, rule>(held); }

  template <int Lanes>
  static __device__ __forceinline__ void update(Values<Held, Lanes>& held, Pack<T, Lanes> x) {
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) held.of[lane] = update(held.of[lane], x[lane]);
  }
  template <int Lanes>
  static __device__ __forceinline__ auto release(const Values<Held, Lanes>& held) {
    return narrow_lanes<T, rule>(held);
  }
};

// Runs action() in each thread that is pending. Those with the same slot go in the order of their
// indices. The whole block must call this together; every owner is ~0 before and after.
template <class Action>
__device__ __forceinline__ void in_turn(bool is_pending, unsigned int* owner, Action action) {
  while (__syncthreads_or(is_pending)) {
    if (is_pending) atomicMin(owner, threadIdx.x);
    __syncthreads();
    const bool has_turn = is_pending && *owner == threadIdx.x;
    __syncthreads();
    if (has_turn) {
      action();
      *owner = ~0u;
      is_pending = false;
    }
  }
}

// Calls visit(slot, offset in the array) for each element of a tile, and then waits for the block.
template <class Visit>
__device__ __forceinline__ void for_each_slot(
    size_t rows, size_t columns, unsigned int width_bits, size_t pitch, Visit visit) {
#pragma unroll 4
  for (unsigned int slot = threadIdx.x; slot < rows << width_bits; slot += block_threads) {
    const unsigned int row = slot >> width_bits, column = slot - (row << width_bits);
    if (column < columns) visit(slot, row * pitch + column);
  }
  __syncthreads();
}

constexpr size_t sparse_picks = 8;  // in place, the picks are few while picks^2 <= this * size

__device__ __forceinline__ bool has_few_picks(size_t size, size_t picks) {
  return picks >> 31 == 0 && picks * picks <= sparse_picks * size;
}

// As `place` below where x is out, but touches only the elements that are picked. The thread of the
// first pick of an element makes all its updates.
template <bool PerElement, class Rule, class T>
__device__ __forceinline__ void place_few(
    size_t n, size_t size, size_t picks, size_t inner, const long long* indices, const T* source,
    T* out, int* error) {
#pragma unroll 1
  for (size_t at = thread_in_grid(); at < n / size * picks; at += threads_in_grid()) {
    const size_t line = at / inner, outer = line / picks, own = line - outer * picks;
    const size_t top = at - own * inner;
    const auto index_of = [&](size_t j) { return indices[PerElement ? top + j * inner : j]; };
    const long long index = index_of(own);
    size_t first = 0;
    while (index_of(first) != index) ++first;
    if (!in_range(index, size, error) || first != own) continue;
    T* target = out + (outer * size + index) * inner + (at - line * inner);
    typename Rule::Held held = Rule::hold(*target);
#pragma unroll 1
    for (size_t j = own; j < picks; ++j) {
      if (index_of(j) == index) held = Rule::update(held, source[top + j * inner]);
    }
    *target = Rule::release(held);
  }
}

// out = x, and then out[o, index, i] is updated with source[o, j, i] for each j in rising order.
// n counts the elements of x, which may be out. Each block holds a tile of out in shared memory and
// looks through the indices for those that hit it: sums stay wide, and need no atomics on out.
template <bool PerElement, class Rule, class T>
__device__ __forceinline__ void place(
    size_t n, size_t size, size_t picks, size_t inner, const T* x, const long long* indices,
    const T* source, T* out, int* error) {
  constexpr unsigned int slots = sizeof(T) == 8 ? 2048 : 4096;
  __shared__ typename Rule::Held tile[slots];
  __shared__ unsigned int owners[slots];
  if (n == 0) return;
  if (x == out && has_few_picks(size, picks)) {
    return place_few<PerElement, Rule>(n, size, picks, inner, indices, source, out, error);
  }
  for (unsigned int slot = threadIdx.x; slot < slots; slot += block_threads) owners[slot] = ~0u;

  // The taller a tile, the fewer blocks go through the same indices.
  const unsigned int width = power_of_two(inner, slots / power_of_two(size, slots / 8));
  const unsigned int width_bits = 31 - __clz(static_cast<int>(width));
  const size_t height = slots / width;
  const size_t tiles_across = divide_up(inner, width), tiles_down = divide_up(size, height);
  const size_t tasks = n / (size * inner) * tiles_down * tiles_across;

#pragma unroll 1
  for (size_t task = blockIdx.x; task < tasks; task += gridDim.x) {
    const size_t left = task % tiles_across * width;
    const size_t top = task / tiles_across % tiles_down * height;
    const size_t outer = task / tiles_across / tiles_down;
    const size_t columns = lesser<size_t>(width, inner - left), rows = lesser(height, size - top);
    const size_t corner = (outer * size + top) * inner + left;

    for_each_slot(rows, columns, width_bits, inner, [&](unsigned int slot, size_t offset) {
      tile[slot] = Rule::hold(x[corner + offset]);
    });
    // A candidate is one element of the source or, where they share an index, a line of them.
    const size_t candidates = PerElement ? picks << width_bits : picks;
#pragma unroll 1
    for (size_t first = 0; first < candidates; first += block_threads) {
      const size_t candidate = first + threadIdx.x;
      const size_t j = PerElement ? candidate >> width_bits : candidate;
      const size_t column = PerElement ? candidate & (width - 1) : 0;
      const size_t at = (outer * picks + j) * inner + left + column;
      size_t row = rows;
      if (j < picks && column < columns) {
        const long long index = indices[PerElement ? at : j];
        if (in_range(index, size, error)) row = static_cast<size_t>(index) - top;
      }
      const size_t slot = row < rows ? row * width + column : 0;
      in_turn(row < rows, owners + slot, [&] {
        for (size_t i = 0; i < (PerElement ? 1 : columns); ++i) {
          tile[slot + i] = Rule::update(tile[slot + i], source[at + i]);
        }
      });
    }
    for_each_slot(rows, columns, width_bits, inner, [&](unsigned int slot, size_t offset) {
      out[corner + offset] = Rule::release(tile[slot]);
    });
  }
}

template <class T, class... Argument>
__device__ __forceinline__ void scatter(
    size_t n, size_t size, size_t picks, size_t inner, const T* x, Argument... rest) {
  place<true, Replace<T>>(n, size, picks, inner, x, rest...);
}

template <Overflow rule = Overflow::standard, class T, class... Argument>
__device__ __forceinline__ void scatter_add(
    size_t n, size_t size, size_t picks, size_t inner, const T* x, Argument... rest) {
  place<true, Add<T, rule>>(n, size, picks, inner, x, rest...);
}

}  // namespace cuspec
