// The order in which selection takes a row's entries: NaN first, then the larger value, and among
// equals the lower position. A Rank packs both into unsigned bits, so no two entries tie.
#pragma once

#include "math.cuh"
#include "team.cuh"

namespace cuspec::selection {

template <class Real>
using Order = IfElse<sizeof(Real) == 8, unsigned long long, unsigned int>;

template <class Real>
constexpr Order<Real> sign_bit = Order<Real>{1} << (8 * sizeof(Order<Real>) - 1);

// Bits that compare as the values rank. Both zeros have the same.
template <class Real>
__device__ __forceinline__ Order<Real> order_of(Real x) {
  if constexpr (is_floating<Real>) {
    const Order<Real> bits = to_bits(x + Real{0});
    const Order<Real> flipped = -(bits >> (8 * sizeof bits - 1)) | sign_bit<Real>;
    return math::is_nan(x) ? ~Order<Real>{0} : bits ^ flipped;
  } else {
    return static_cast<Order<Real>>(x) ^ (Range<Real>::lowest ? sign_bit<Real> : 0);
  }
}

template <class Real>
__device__ __forceinline__ Real value_of(Order<Real> order) {
  if constexpr (is_floating<Real>) {
    return from_bits<Real>(order & sign_bit<Real> ? order ^ sign_bit<Real> : ~order);
  } else {
    return static_cast<Real>(order ^ (Range<Real>::lowest ? sign_bit<Real> : 0));
  }
}

// Larger for a lower column. It is never 0 or all ones, which stand below and above every entry.
__device__ __forceinline__ unsigned int precedence_of(long long column) {
  return (0x7ffffffeu - static_cast<unsigned int>(column)) | 0x80000000u;
}

__device__ __forceinline__ int column_of(unsigned int precedence) {
  return static_cast<int>(0xfffffffeu - precedence);
}

template <class Bits>
struct RankOf {
  Bits high = 0;
  unsigned int low = 0;

  RankOf() = default;
  __device__ __forceinline__ RankOf(Bits order, unsigned int precedence)
      : high(order), low(precedence) {}
  __device__ __forceinline__ Bits order() const { return high; }
  __device__ __forceinline__ unsigned int precedence() const { return low; }
  __device__ __forceinline__ bool operator<(RankOf other) const {
    return high < other.high || (high == other.high && low < other.low);
  }
  // Takes the higher of the two, and returns the lower.
  __device__ __forceinline__ RankOf keep_higher(RankOf other) {
    const RankOf lower = *this < other ? *this : other;
    *this = *this < other ? other : *this;
    return lower;
  }
};

// In one integer, the compiler can drop comparisons with the ranks that are still 0.
template <>
struct RankOf<unsigned int> {
  unsigned long long bits = 0;

  RankOf() = default;
  __device__ __forceinline__ RankOf(unsigned int order, unsigned int precedence)
      : bits(static_cast<unsigned long long>(order) << 32 | precedence) {}
  __device__ __forceinline__ unsigned int order() const {
    return static_cast<unsigned int>(bits >> 32);
  }
  __device__ __forceinline__ unsigned int precedence() const {
    return static_cast<unsigned int>(bits);
  }
  __device__ __forceinline__ bool operator<(RankOf other) const { return bits < other.bits; }
  __device__ __forceinline__ RankOf keep_higher(RankOf other) {
    const unsigned long long higher = max(bits, other.bits);
    other.bits ^= bits ^ higher;
    bits = higher;
    return other;
  }
};

template <class Real>
using Rank = RankOf<Order<Real>>;

// The entries down to some rank. With a Group, each entry is a group of so many equal elements.
template <class Real, int Group>
struct Chosen {
  Rank<Real> last;

  template <class Place>
  static __device__ __forceinline__ bool is_entry(const Place& at, int lane) {
    return at.has(lane) && (Group == 1 || (lane == 0 && at.column % Group == 0));
  }

  __device__ __forceinline__ bool has(Real x, long long column) const {
    return !(Rank<Real>(order_of(x), precedence_of(column / Group * Group)) < last);
  }
};

}  // namespace cuspec::selection
