// Programmatic dependent launch: a kernel starts while the one before it still runs, and waits.
#pragma once

namespace cuspec {

// Every thread calls this before it touches global memory. It returns once the earlier kernels of
// the stream have ended, and only then lets the next one start. Sooner, the waiting blocks of many
// launches would crowd some multiprocessors.
// No kernel may load through ld.global.nc, since the compiler can move that above the wait.
__device__ __forceinline__ void await_earlier_kernels() {
#if CUSPEC_HAS(dependent_launch)
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// The base of a row formula whose loop waits only once it has found its first row, which so
// overlaps the earlier kernel too.
template <class Base>
struct Dependent : Base {
  static __device__ __forceinline__ void await_inputs() { await_earlier_kernels(); }
};

}  // namespace cuspec
