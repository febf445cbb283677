// CUDA's per-thread intrinsics. Each approximate one is the accurate function here.
#pragma once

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

// The volatile values keep the arithmetic between the two changes of mode.
template <class Operation, class Real, class... Other>
Real rounded(int mode, Operation operation, Real first, Other... others) {
  const volatile Real operand = first;
  fesetround(mode);
  const volatile Real result = operation(operand, others...);
  fesetround(FE_TONEAREST);
  return result;
}

template <class To, class From>
To same_bits(From from) {
  return argument<To>(&from);
}

}  // namespace cuspec_cpu

#define CUSPEC_ROUNDED(Real, name, mode, result)                                              \
  inline Real name(Real a, Real b = 0, Real c = 0) {                                          \
    return cuspec_cpu::rounded(mode, [](Real a, Real b, Real c) { return result; }, a, b, c); \
  }
#define CUSPEC_EACH_MODE(Real, name, result)                               \
  inline Real name##_rn(Real a, Real b = 0, Real c = 0) { return result; } \
  CUSPEC_ROUNDED(Real, name##_rd, FE_DOWNWARD, result)                     \
  CUSPEC_ROUNDED(Real, name##_ru, FE_UPWARD, result)                       \
  CUSPEC_ROUNDED(Real, name##_rz, FE_TOWARDZERO, result)

CUSPEC_EACH_MODE(float, __fadd, a + b)
CUSPEC_EACH_MODE(float, __fsub, a - b)
CUSPEC_EACH_MODE(float, __fmul, a* b)
CUSPEC_EACH_MODE(float, __fdiv, a / b)
CUSPEC_EACH_MODE(float, __frcp, 1 / a)
CUSPEC_EACH_MODE(float, __fsqrt, sqrt(a))
CUSPEC_EACH_MODE(float, __fmaf, fma(a, b, c))
CUSPEC_EACH_MODE(double, __dadd, a + b)
CUSPEC_EACH_MODE(double, __dsub, a - b)
CUSPEC_EACH_MODE(double, __dmul, a* b)
CUSPEC_EACH_MODE(double, __ddiv, a / b)
CUSPEC_EACH_MODE(double, __drcp, 1 / a)
CUSPEC_EACH_MODE(double, __dsqrt, sqrt(a))
CUSPEC_EACH_MODE(double, __fma, fma(a, b, c))

// glibc declares these names too, and does not define them.
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __tanhf tanhf
#define __powf powf

// The functions of libdevice, by the names that kernels declare.
extern "C" {
[[gnu::used]] float __nv_expf(float x) { return expf(x); }
[[gnu::used]] float __nv_logf(float x) { return logf(x); }
[[gnu::used]] float __nv_log2f(float x) { return log2f(x); }
[[gnu::used]] float __nv_sinf(float x) { return sinf(x); }
[[gnu::used]] float __nv_cosf(float x) { return cosf(x); }
[[gnu::used]] float __nv_tanhf(float x) { return tanhf(x); }
[[gnu::used]] float __nv_powf(float x, float y) { return powf(x, y); }
}

inline float __fdividef(float a, float b) { return a / b; }
inline float __saturatef(float x) { return x > 0 ? fminf(x, 1) : 0; }
inline float __int_as_float(int x) { return cuspec_cpu::same_bits<float>(x); }
inline float __uint_as_float(unsigned int x) { return cuspec_cpu::same_bits<float>(x); }
inline int __float_as_int(float x) { return cuspec_cpu::same_bits<int>(x); }
inline unsigned int __float_as_uint(float x) { return cuspec_cpu::same_bits<unsigned int>(x); }
inline double __longlong_as_double(long long x) { return cuspec_cpu::same_bits<double>(x); }
inline long long __double_as_longlong(double x) { return cuspec_cpu::same_bits<long long>(x); }
inline double normcdf(double x) { return static_cast<double>(erfcl(-x * sqrtl(0.5L)) / 2); }
inline float normcdff(float x) { return static_cast<float>(normcdf(x)); }
inline float __frsqrt_rn(float x) { return static_cast<float>(1 / sqrtl(x)); }

// For floats, min and max ignore a NaN operand, as CUDA's do.
template <
    class A, class B, class Common = decltype(+A{} + +B{}),
    class = std::enable_if_t<std::is_arithmetic_v<Common>>>
Common min(A a, B b) {
  return b != b || Common(a) < Common(b) ? a : b;
}
template <
    class A, class B, class Common = decltype(+A{} + +B{}),
    class = std::enable_if_t<std::is_arithmetic_v<Common>>>
Common max(A a, B b) {
  return b != b || Common(a) > Common(b) ? a : b;
}

template <class T>
T __ldg(const T* address) {
  return *address;
}
template <class T>
T __ldcs(const T* address) {
  return *address;
}
template <class T>
T __ldcg(const T* address) {
  return *address;
}
template <class T>
void __stcs(T* address, T value) {
  *address = value;
}

#define CUSPEC_IN_DOUBLE(name, result)                                        \
  inline __half h##name(__half h) {                                           \
    const double x = __half2float(h);                                         \
    return __double2half(result);                                             \
  }                                                                           \
  inline __nv_bfloat16 h##name(__nv_bfloat16 h) {                             \
    const double x = __bfloat162float(h);                                     \
    return __double2bfloat16(result);                                         \
  }                                                                           \
  inline __half2 h2##name(__half2 h) { return {h##name(h.x), h##name(h.y)}; } \
  inline __nv_bfloat162 h2##name(__nv_bfloat162 h) { return {h##name(h.x), h##name(h.y)}; }

CUSPEC_IN_DOUBLE(exp, exp(x))
CUSPEC_IN_DOUBLE(exp2, exp2(x))
CUSPEC_IN_DOUBLE(exp10, exp10(x))
CUSPEC_IN_DOUBLE(log, log(x))
CUSPEC_IN_DOUBLE(log2, log2(x))
CUSPEC_IN_DOUBLE(log10, log10(x))
CUSPEC_IN_DOUBLE(sin, sin(x))
CUSPEC_IN_DOUBLE(cos, cos(x))
CUSPEC_IN_DOUBLE(tanh, tanh(x))
CUSPEC_IN_DOUBLE(sqrt, sqrt(x))
CUSPEC_IN_DOUBLE(floor, floor(x))
CUSPEC_IN_DOUBLE(ceil, ceil(x))
CUSPEC_IN_DOUBLE(rint, rint(x))
CUSPEC_IN_DOUBLE(trunc, trunc(x))
CUSPEC_IN_DOUBLE(rcp, 1 / x)
CUSPEC_IN_DOUBLE(rsqrt, 1 / sqrt(x))

inline int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
inline int __clzll(long long x) { return x == 0 ? 64 : __builtin_clzll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __popc(unsigned int x) { return __builtin_popcount(x); }
inline void __trap() { cuspec_cpu::fault("the kernel trapped"); }

// double holds the product exactly, and enough of the sum to round it only once.
inline __half __hfma(__half a, __half b, __half c) {
  return __double2half(fma(double{__half2float(a)}, __half2float(b), __half2float(c)));
}

inline __nv_bfloat162 __hfma2(__nv_bfloat162 a, __nv_bfloat162 b, __nv_bfloat162 c) {
  const auto one = [](double x, double y, double z) { return __double2bfloat16(fma(x, y, z)); };
  return {one(float{a.x}, float{b.x}, float{c.x}), one(float{a.y}, float{b.y}, float{c.y})};
}

inline __half2 __hfma2(__half2 a, __half2 b, __half2 c) {
  return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)};
}

inline float __double2float_rd(double x) { return cuspec_cpu::round_down(x); }
inline float __double2float_ru(double x) { return cuspec_cpu::round_up(x); }
inline float __ll2float_rd(long long x) { return cuspec_cpu::round_down(x); }
inline float __ll2float_ru(long long x) { return cuspec_cpu::round_up(x); }
inline float __int2float_rd(int x) { return cuspec_cpu::round_down(x); }
inline float __int2float_ru(int x) { return cuspec_cpu::round_up(x); }
inline float __uint2float_rd(unsigned int x) { return cuspec_cpu::round_down(x); }
inline float __uint2float_ru(unsigned int x) { return cuspec_cpu::round_up(x); }

inline unsigned int __vabsdiffu4(unsigned int a, unsigned int b) {
  unsigned int distances = 0;
  for (int shift = 0; shift < 32; shift += 8) {
    const unsigned int x = a >> shift & 255, y = b >> shift & 255;
    distances |= (x < y ? y - x : x - y) << shift;
  }
  return distances;
}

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

inline unsigned int __umulhi(unsigned int a, unsigned int b) {
  return static_cast<unsigned int>(static_cast<unsigned long long>(a) * b >> 32);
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
[[gnu::used]] float __wrap_powf(float a, float b) {
  return __real_powf(a == a ? a : NAN, b == b ? b : NAN);
}
[[gnu::used]] double __wrap_pow(double a, double b) {
  return __real_pow(a == a ? a : NAN, b == b ? b : NAN);
}
}

// A failed assert ends the launch, and not the process.
extern "C" [[gnu::used]] void __wrap___assert_fail() { __trap(); }

// Accurate for x up to 100, beyond which the exponential overflows.
template <class T>
T erfcx(T x) {
  const long double wide = x;
  return static_cast<T>(expl(wide * wide) * erfcl(wide));
}
