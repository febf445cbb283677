// Stand-ins for PTX instructions, which ptx.py calls in place of each asm statement.
#pragma once

// The linker's names for the start of this library, and for the span of its statics, which stand
// for shared memory.
extern "C" [[gnu::visibility("hidden")]] char __ehdr_start[], __bss_start[], _end[];

inline size_t __cvta_generic_to_global(const void* address) {
  return reinterpret_cast<size_t>(address);
}

inline size_t __cvta_generic_to_shared(const void* address) {
  return reinterpret_cast<size_t>(address) - reinterpret_cast<size_t>(__ehdr_start);
}

namespace cuspec_cpu::ptx {

using s32 = int32_t;
using u32 = uint32_t;
using u64 = uint64_t;
using Word = u64;  // a register of any type, in the low bits
template <size_t Count>
using Vector = Word* const (&)[Count];

template <class T>
[[gnu::always_inline]] inline Word word(T value) {
  static_assert(sizeof value <= sizeof(Word), "an operand must fit in a register");
  Word bits = 0;
  memcpy(&bits, &value, sizeof value);
  return bits;
}

template <class T>
[[gnu::always_inline]] inline void assign(T& place, Word bits) {
  place = same_bits<T>(bits);
}

inline Word shared_address(u32 offset) { return reinterpret_cast<Word>(__ehdr_start) + offset; }

inline float as_float(Word bits) { return same_bits<float>(bits); }
inline float flushed(float x) { return fpclassify(x) == FP_SUBNORMAL ? copysignf(0, x) : x; }

enum Function { ex2, lg2, rcp, rsqrt, sqrt, sin, cos, tanh };

// The accurate function, which lies within every bound that PTX gives for the approximate one.
inline Word approximate(Function function, Word operand, bool flushes) {
  const double x = flushes ? flushed(as_float(operand)) : as_float(operand);
  const float result = function == ex2 ? exp2(x)
      : function == lg2                ? log2(x)
      : function == rcp                ? 1 / x
      : function == rsqrt              ? 1 / ::sqrt(x)
      : function == sqrt               ? ::sqrt(x)
      : function == sin                ? ::sin(x)
      : function == cos                ? ::cos(x)
                                       : ::tanh(x);
  return word(flushes ? flushed(result) : result);
}

// -0 is below +0.
inline Word extreme(bool is_max, bool keeps_nan, Word left, Word right) {
  const float a = as_float(left), b = as_float(right);
  if (keeps_nan ? a != a || b != b : a != a && b != b) return 0x7fffffff;
  if (a != a || b != b) return a != a ? right : left;
  const bool is_less = a < b || (a == b && signbit(a));
  return is_less == is_max ? right : left;
}

enum Rounding { rzi, rni, rmi, rpi };

// It saturates, and NaN gives 0.
template <class Integer>
Word to_integer(Rounding rounding, Word operand) {
  const double x = as_float(operand), span = 0x1p32;
  const double rounded = rounding == rzi ? trunc(x)
      : rounding == rni                  ? rint(x)
      : rounding == rmi                  ? floor(x)
                                         : ceil(x);
  const double lowest = std::is_signed_v<Integer> ? -span / 2 : 0;
  return x != x ? 0 : word(static_cast<Integer>(fmin(fmax(rounded, lowest), lowest + span - 1)));
}

enum Test { eq, ne, lt, le, gt, ge };

template <class T>
bool holds(Test test, T a, T b) {
  const bool if_less = test == ne || test == lt || test == le;
  const bool if_greater = test == ne || test == gt || test == ge;
  return a < b ? if_less : a > b ? if_greater : test == eq || test == le || test == ge;
}

// All ones in each half of the word for which the test holds.
inline Word compare_halves(Test test, bool if_nan, u32 left, u32 right) {
  // The bits of a half's magnitude are in the order of its value.
  const auto rank = [](u32 bits) { return (bits & 0x8000 ? -1 : 1) * s32(bits & 0x7fff); };
  u32 mask = 0;
  for (int shift = 0; shift < 32; shift += 16) {
    const s32 a = rank(left >> shift), b = rank(right >> shift);
    if (abs(a) > 0x7c00 || abs(b) > 0x7c00 ? if_nan : holds(test, a, b)) mask |= 0xffffu << shift;
  }
  return mask;
}

// What one access moves. It faults unless it is aligned to its size.
template <class T, size_t Count>
struct alignas(sizeof(T) * Count) Access {
  T of[Count];

  static Access& at(Word address) {
    if (address % sizeof(Access)) fault("misaligned address");
    return *reinterpret_cast<Access*>(address);
  }
};

template <class T, size_t Count>
[[gnu::always_inline]] inline void load(Vector<Count> registers, Word address) {
  const auto loaded = Access<T, Count>::at(address);
  for (size_t i = 0; i < Count; ++i) *registers[i] = loaded.of[i];
}

template <class T, size_t Count>
[[gnu::always_inline]] inline void store(Word address, Vector<Count> registers) {
  Access<T, Count> stored;
  for (size_t i = 0; i < Count; ++i) stored.of[i] = *registers[i];
  Access<T, Count>::at(address) = stored;
}

inline Word by_truth_table(Word a, Word b, Word c, Word table) {
  Word bits = 0;
  for (int row = 0; row < 8; ++row) {
    if (table >> row & 1) bits |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  }
  return static_cast<u32>(bits);
}

[[gnu::always_inline]] inline Word increment(Word address, u32 limit, bool is_ordered) {
  if (is_ordered) __threadfence();
  const u32 found = atomicInc(reinterpret_cast<u32*>(address), limit);
  if (is_ordered) __threadfence();
  return found;
}

using Run = Access<u32, 4>;

// In one access where it can be, since narrow ones slow the race detector down.
[[gnu::always_inline]] inline void write_start(Word address, const Run& bytes, u32 size) {
  if (size == 16) Run::at(address) = bytes;
  for (u32 i = 0; i < size % 16 / 4; ++i) reinterpret_cast<u32*>(address)[i] = bytes.of[i];
}

// A copy is made as late as PTX allows, and its target holds NaNs until then. So a missing wait
// gives wrong results.
[[gnu::always_inline]] inline void start_copy(
    u32 offset, Word source, u32 size, u32 source_size, bool is_16_only) {
  const Word target = shared_address(offset);
  if (size != 16 && (is_16_only || (size != 4 && size != 8))) fault("cp.async has no such size");
  if (source_size > size) fault("cp.async reads more than it copies");
  if (target % size || (source_size && source % size)) fault("misaligned address");
  write_start(target, {{~0u, ~0u, ~0u, ~0u}}, size);
  queue_copy({target, source, size, source_size});
}

inline void commit_copies() { queue_copy({}); }

[[gnu::always_inline]] inline void await_copies(u32 pending_groups) {
  for (Copy copy; (copy = take_copy(pending_groups)).size;) {
    Run bytes{};
    if (copy.source_size == 16) {
      bytes = Run::at(copy.source);
    } else {
      const auto* source = reinterpret_cast<unsigned char*>(copy.source);
      for (u32 i = 0; i < copy.source_size; ++i) bytes.of[i / 4] |= u32{source[i]} << i % 4 * 8;
    }
    write_start(copy.target, bytes, copy.size);
  }
}

}  // namespace cuspec_cpu::ptx
