// Included ahead of a .cu file, so that g++ can build it as it is. NVIDIA's headers have host
// forms of the half types; this adds the rest of what the kernels use.
#include <math.h>
#include <string.h>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <utility>

#include "scheduler.h"

#undef __device__
#undef __global__
#undef __shared__
#undef __forceinline__
#undef __noinline__
#undef __launch_bounds__
#define __device__
#define __global__
#define __shared__ static
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)

#define threadIdx (::cuspec_cpu::position.thread)
#define blockIdx (::cuspec_cpu::position.block)
#define blockDim (::cuspec_cpu::position.block_size)
#define gridDim (::cuspec_cpu::position.grid_size)

namespace cuspec_cpu {

// long double holds every double and every 64-bit integer.
inline float round_down(long double x) {
  const float nearest = static_cast<float>(x);
  return nearest > x ? nextafterf(nearest, -INFINITY) : nearest;
}

inline float round_up(long double x) {
  const float nearest = static_cast<float>(x);
  return nearest < x ? nextafterf(nearest, INFINITY) : nearest;
}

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

template <class T>
T argument(void* address) {
  T value;
  memcpy(static_cast<void*>(&value), address, sizeof value);
  return value;
}

template <class... T, size_t... index>
void call(void (*kernel)(T...), void** arguments, std::index_sequence<index...>) {
  kernel(argument<T>(arguments[index])...);
}

// The sizes are those of the parameters that the manifest lists.
template <size_t... size, class... T>
void call(void (*kernel)(T...), void** arguments) {
  static_assert(((sizeof(T) == size) && ...), "the kernel's parameters are not the manifest's");
  call(kernel, arguments, std::index_sequence_for<T...>{});
}

}  // namespace cuspec_cpu

inline void __syncthreads() { cuspec_cpu::sync_block(false); }
inline int __syncthreads_or(int vote) { return cuspec_cpu::sync_block(vote != 0); }
inline void __threadfence() {}
inline int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __popc(unsigned int x) { return __builtin_popcount(x); }
inline void __trap() { cuspec_cpu::fault("the kernel trapped"); }

template <class T>
T __shfl_xor_sync(unsigned int mask, T value, int flip) {
  return cuspec_cpu::shuffle(mask, value, cuspec_cpu::lane() ^ flip);
}

template <class T>
T __shfl_sync(unsigned int mask, T value, int lane, int width = 32) {
  return cuspec_cpu::shuffle(mask, value, cuspec_cpu::lane() / width * width + lane % width);
}

inline void __syncwarp() { __shfl_xor_sync(0xffffffffu, 0, 0); }

inline int __any_sync(unsigned int mask, int vote) {
  for (int flip = 1; flip < 32; flip *= 2) vote |= __shfl_xor_sync(mask, vote, flip);
  return vote != 0;
}

inline unsigned int __ballot_sync(unsigned int mask, int vote) {
  unsigned int votes = static_cast<unsigned int>(vote != 0) << cuspec_cpu::lane();
  for (int flip = 1; flip < 32; flip *= 2) votes |= __shfl_xor_sync(mask, votes, flip);
  return votes;
}

// Folders from earlier releases call these.
inline uint4 __ldcs(const uint4* address) { return *address; }
inline float4 __ldcg(const float4* address) { return *address; }
inline void __stcs(uint4* address, uint4 value) { *address = value; }

// double holds the product exactly, and enough of the sum to round it only once.
inline __half2 __hfma2(__half2 a, __half2 b, __half2 c) {
  const auto lane = [](float x, float y, float z) { return __double2half(fma(double{x}, y, z)); };
  return {
      lane(__low2float(a), __low2float(b), __low2float(c)),
      lane(__high2float(a), __high2float(b), __high2float(c))};
}

inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fmul_ru(float a, float b) { return cuspec_cpu::round_up(double{a} * b); }
inline float __fmaf_ru(float a, float b, float c) { return cuspec_cpu::round_up(fmal(a, b, c)); }
inline float __fmaf_rz(float a, float b, float c) {
  const long double sum = fmal(a, b, c);
  return sum < 0 ? cuspec_cpu::round_up(sum) : cuspec_cpu::round_down(sum);
}
inline double __dmul_rn(double a, double b) { return a * b; }
inline float __double2float_rd(double x) { return cuspec_cpu::round_down(x); }
inline float __double2float_ru(double x) { return cuspec_cpu::round_up(x); }
inline float __ll2float_rd(long long x) { return cuspec_cpu::round_down(x); }
inline float __ll2float_ru(long long x) { return cuspec_cpu::round_up(x); }
inline float __int2float_rd(int x) { return cuspec_cpu::round_down(x); }
inline float __int2float_ru(int x) { return cuspec_cpu::round_up(x); }
inline float __uint2float_rd(unsigned int x) { return cuspec_cpu::round_down(x); }
inline float __uint2float_ru(unsigned int x) { return cuspec_cpu::round_up(x); }

inline unsigned int __byte_perm(unsigned int low, unsigned int high, unsigned int selector) {
  const unsigned long long bytes = static_cast<unsigned long long>(high) << 32 | low;
  unsigned int result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  return result;
}

inline unsigned int __funnelshift_l(unsigned int low, unsigned int high, unsigned int shift) {
  return (static_cast<unsigned long long>(high) << 32 | low) << shift % 32 >> 32;
}

inline unsigned int __funnelshift_r(unsigned int low, unsigned int high, unsigned int shift) {
  return (static_cast<unsigned long long>(high) << 32 | low) >> shift % 32;
}

inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned long long>(static_cast<unsigned __int128>(a) * b >> 64);
}

inline float rsqrtf(float x) { return static_cast<float>(1 / sqrt(static_cast<double>(x))); }
inline float rsqrt(float x) { return rsqrtf(x); }
inline double rsqrt(double x) { return static_cast<double>(1 / sqrtl(x)); }

// The linker sends pow here. CUDA's treats a signalling NaN as a quiet one; glibc's does not.
extern "C" {
float __real_powf(float, float);
double __real_pow(double, double);
float __wrap_powf(float a, float b) { return __real_powf(a == a ? a : NAN, b == b ? b : NAN); }
double __wrap_pow(double a, double b) { return __real_pow(a == a ? a : NAN, b == b ? b : NAN); }
}

// Good up to 100, where the exponential overflows.
template <class T>
T erfcx(T x) {
  const long double wide = x;
  return static_cast<T>(expl(wide * wide) * erfcl(wide));
}

// Threads never interrupt one another here, so plain accesses are atomic.
template <class T>
T atomicCAS(T* address, T expected, T desired) {
  const T found = *address;
  if (found == expected) *address = desired;
  return found;
}

inline unsigned int atomicInc(unsigned int* address, unsigned int limit) {
  return std::exchange(*address, *address >= limit ? 0 : *address + 1);
}

inline unsigned int atomicMin(unsigned int* address, unsigned int value) {
  return std::exchange(*address, value < *address ? value : *address);
}

template <class T>
T atomicAdd(T* address, T value) {
  const T found = *address;
  *address = found + value;
  return found;
}
