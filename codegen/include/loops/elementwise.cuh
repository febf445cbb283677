// The loop of the elementwise kernels on contiguous data. It is right for any length, any
// element-aligned pointers and any 1-D launch, and in place where input and output have one width.
#pragma once

#include "formula.cuh"
#include "grid.cuh"

namespace cuspec {

// Starts bringing a thread's next pack into the L2 cache, which unlike a load takes no registers.
// For sm_120 and later, ptxas 12.8 and 12.9 crash on it in some loops, so there it does nothing.
__device__ __forceinline__ void prefetch([[maybe_unused]] const void* address) {
#if CUSPEC_FREE_OF(prefetch_crash)
  asm volatile("prefetch.global.L2 [%0];" : : "l"(__cvta_generic_to_global(address)));
#endif
}

// The tail goes element by element, as does everything if a pointer is not aligned to its pack.
template <class Out, class Body, class... In>
__device__ __forceinline__ void for_each_pack(size_t n, Out* out, Body body, const In*... in) {
  constexpr int lanes = lanes_for<Out, In...>();
  const bool aligned = (is_aligned<lanes>(out) && ... && is_aligned<lanes>(in));
  const size_t packed = aligned ? n - n % lanes : 0;
  const size_t step = threads_in_grid() * lanes;
#pragma unroll 1
  for (size_t i = thread_in_grid() * lanes; i < packed; i += step) {
    if (i + step < packed) (prefetch(in + i + step), ...);
    store(out + i, body.template apply<lanes>(load<lanes>(in + i)...));
  }
#pragma unroll 1
  for (size_t i = packed + thread_in_grid(); i < n; i += threads_in_grid()) {
    store(out + i, body.template apply<1>(load<1>(in + i)...));
  }
}

// out[i] = formula(in[i]...)
template <Overflow rule = Overflow::standard, class Out, class Formula, class... In>
__device__ __forceinline__ void map(size_t n, Out* out, Formula formula, const In*... in) {
  for_each_pack(n, out, Lanewise<Out, rule, Formula>{formula}, in...);
}

}  // namespace cuspec
