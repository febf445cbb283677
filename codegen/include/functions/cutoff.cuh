// The rank down to which a row's entries reach a count, or a share of their sum.
//
// The search keeps a range of ranks that holds the answer. Each pass splits the range into equal
// bins, adds up the entries from each bin upwards, and keeps the bin in which they reach the
// target. The range is first one of values, and then one of the positions that tie. Every sum has a
// fixed order, and nothing is sorted or stored.
#pragma once

#include "ranks.cuh"

namespace cuspec::selection {

constexpr int bins = 8;

// The reducer of one pass, over the entries in the range.
template <class Key, class Weight>
struct Tally {
  static constexpr bool merges_lanes = false, is_commutative = true;

  Weight from[bins];
  Key least, most;
  unsigned int count;

  static __device__ __forceinline__ Tally start() { return {{}, ~Key{0}, 0, 0}; }

  static __device__ __forceinline__ Tally merge(Tally a, Tally b) {
#pragma unroll
    for (int bin = 0; bin < bins; ++bin) a.from[bin] += b.from[bin];
    a.least = min(a.least, b.least), a.most = max(a.most, b.most), a.count += b.count;
    return a;
  }
};

// Weight is Real where entries weigh their values, and unsigned int where they are counted.
template <class Real, class Weight, int Group>
struct Cutoff : Chosen<Real, Group> {
  static constexpr bool by_value = is_floating<Weight>;
  using Key = Order<Real>;
  using Sums = Tally<Key, Weight>;

  Weight target;  // by value, it is a share until the first pass has found the total
  bool is_done;
  Weight ahead = 0;  // of the entries above the range
  Key low = 0, high = ~Key{0};
  bool is_among_ties = false;
  Key tied = 0;
  Sums sums;
  // A bit for each of this thread's slots that had an entry in the range, last time and this time.
  unsigned int open_slots = ~0u, still_open = 0;

  __device__ __forceinline__ Cutoff(Weight wanted, bool is_known)
      : target(wanted), is_done(is_known) {}

  __device__ __forceinline__ Key step() const { return (high - low) / bins + 1; }

  // Whether a pass need not compute this pack.
  template <class Place>
  __device__ __forceinline__ bool is_decided(const Place& at) const {
    return (open_slots >> at.slot % 32 & 1) == 0;
  }

  template <int Lanes, class Place>
  __device__ __forceinline__ void add(Values<Real, Lanes> x, const Place& at) {
    Key keys[Lanes];
    bool in_range[Lanes], has_any = false;
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
      const Key order = order_of(x[lane]);
      keys[lane] = is_among_ties ? precedence_of(at.column + lane) : order;
      in_range[lane] = this->is_entry(at, lane) & !(by_value && x[lane] <= 0) &
          (!is_among_ties | (order == tied)) & (keys[lane] - low <= high - low);
      has_any |= in_range[lane];
    }
    if (!has_any) return;
    still_open |= 1u << at.slot % 32;
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
      if (!in_range[lane]) continue;
      sums.least = min(sums.least, keys[lane]), sums.most = max(sums.most, keys[lane]);
      ++sums.count;
#pragma unroll
      for (int bin = 0; bin < bins; ++bin) {
        if (keys[lane] - low >= bin * step())
          sums.from[bin] += by_value ? static_cast<Weight>(x[lane]) : 1;
      }
    }
  }

  __device__ __forceinline__ void end_at(Key key) {
    this->last =
        is_among_ties ? Rank<Real>(tied, static_cast<unsigned int>(key)) : Rank<Real>(key, 0);
    is_done = true;
  }

  __device__ __forceinline__ void narrow() {
    if (sums.count == 0) {  // a row with no weight gives its first entry
      this->last = {order_of(Real{0}), precedence_of(0)};
      is_done = true;
      return;
    }
    int found = -1;
    Weight from_found = 0, above_found = 0;
#pragma unroll
    for (int bin = 0; bin < bins; ++bin) {
      if (sums.from[bin] == 0 || ahead + sums.from[bin] < target) continue;  // NaN reaches any
      found = bin, from_found = sums.from[bin];
      above_found = bin + 1 < bins ? sums.from[(bin + 1) % bins] : 0;
    }
    if (found < 0 || sums.count == 1) return end_at(sums.least);
    const Key start = low + found * step();
    if (!by_value && ahead + from_found == target) return end_at(start);
    ahead += above_found;
    high = start + min(sums.most - start, step() - 1);
    low = max(start, sums.least);
    if (low < high) return;
    if (is_among_ties) return end_at(low);
    is_among_ties = true, tied = low;
    low = 0, high = ~0u;
  }

  template <class Team, class Pass>
  __device__ __forceinline__ void select(const Team& team, Pass pass) {
#pragma unroll 1
    for (bool is_first = true; team.any(!is_done); is_first = false) {
      sums = Sums::start();
      pass();
      open_slots = still_open, still_open = 0;
      sums = team.template merge<Sums>(sums);
      if constexpr (by_value) {
        // Rounding could hide the smallest weights, so a share of 1 is never reached.
        if (is_first) target = target == 1 ? math::infinity<Real>() : target * sums.from[0];
      }
      if (!is_done) narrow();
    }
  }
};

template <class Real, int Group = 1>
struct TopK : Cutoff<Real, unsigned int, Group> {
  static constexpr long long longest_row = 0x7fffffff;

  __device__ __forceinline__ explicit TopK(long long k)
      : Cutoff<Real, unsigned int, Group>(
            static_cast<unsigned int>(k), k <= 0 || k >= longest_row) {
    if (k <= 0) this->last = {~Order<Real>{0}, ~0u};
  }
};

template <class Real>
struct TopP : Cutoff<Real, Real, /*Group=*/1> {
  __device__ __forceinline__ explicit TopP(Real p) : Cutoff<Real, Real, /*Group=*/1>(p, p > 1) {}
};

}  // namespace cuspec::selection
