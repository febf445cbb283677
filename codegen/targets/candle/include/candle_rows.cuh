// candle's softmax, norms and rotary embeddings, on dense rows.
#pragma once

#include "candle_grid.cuh"
#include "exp_sum.cuh"
#include "rotation.cuh"
#include "variance.cuh"

namespace cuspec::candle {

// Calls visit(packs, first column, spacing) for each batch of a thread's packs, which are striped
// over the team. Packs past the row's end repeat the row's last pack.
template <int Lanes, int Depth, class T, class Visit>
__device__ __forceinline__ void for_each_batch(
    const Team& team, unsigned int columns, const T* x, Visit visit) {
  const unsigned int spacing = team.size * Lanes;
#pragma unroll 1
  for (unsigned int first = team.member * Lanes; first < columns; first += Depth * spacing) {
    Pack<T, Lanes> packs[Depth];
#pragma unroll
    for (int i = 0; i < Depth; ++i) {
      packs[i] = load<Lanes>(x + lesser(first + i * spacing, columns - Lanes));
    }
    visit(packs, first, spacing);
  }
}

// Tells a reducer that all lanes of a pack lie inside the row.
template <int Lanes>
struct FullPack {
  static constexpr int count = Lanes;
  __device__ __forceinline__ bool is_full() const { return true; }
  __device__ __forceinline__ bool has(int) const { return true; }
};

template <class T>
struct Softmax : reducers::ExpSum<Accumulator<T>> {
  using Real = Accumulator<T>;
  Real inverse = 0;

  template <int Lanes>
  __device__ __forceinline__ bool keeps_aligned() const {
    return true;
  }
  __device__ __forceinline__ void finish(size_t) { inverse = 1 / this->sum(); }

  template <int Lanes>
  __device__ __forceinline__ void apply(Values<Real, Lanes>& x, size_t) const {
#pragma unroll
    for (Real& value : x.of) {
      if constexpr (sizeof(T) <= 2) {
        value = approx::exp(value - this->peak()) * inverse;
      } else {
        value = exp(value - this->peak()) * inverse;
      }
    }
  }
};

template <class T, template <class, bool> class Sums>
struct Norm : reducers::Moments<Accumulator<T>, Sums, sizeof(T) <= 2> {
  using Real = Accumulator<T>;
  // The mean of a row of tiny values would otherwise round as a subnormal, at every merge.
  static constexpr Real first_scale = 256;
  const T* weight;  // either may be null
  const T* bias;

  __device__ __forceinline__ Norm(const T* weights, const T* biases, float epsilon)
      : weight(weights), bias(biases) {
    this->eps = epsilon;
    this->scale = first_scale;
  }

  __device__ __forceinline__ bool rescale() {
    this->scale = 1;
    const bool is_needed = Norm::Moments::rescale();
    if (!is_needed) this->scale = first_scale;
    return is_needed;
  }

  template <int Lanes>
  __device__ __forceinline__ bool keeps_aligned() const {
    return is_aligned<Lanes>(weight) && is_aligned<Lanes>(bias);
  }

  template <int Lanes>
  static __device__ __forceinline__ auto load_or(const T* row, size_t column, float otherwise) {
    Pack<T, Lanes> pack{};
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) pack.set(lane, cast<T>(otherwise));
    return widen_lanes<Real>(row ? load<Lanes>(row + column) : pack);
  }

  template <int Lanes>
  __device__ __forceinline__ void apply(Values<Real, Lanes>& x, size_t column) const {
    const auto weights = load_or<Lanes>(weight, column, 1.0f);
    const auto biases = load_or<Lanes>(bias, column, -0.0f);
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
      const Real normed = this->normalized(x[lane]);
      x[lane] =
          this->is_centered ? fma(normed, weights[lane], biases[lane]) : normed * weights[lane];
    }
  }
};

template <int Lanes, int Depth, class Op, class T>
__device__ __forceinline__ void transform_row(
    const Team& team, unsigned int columns, const T* x, T* out, Op op) {
  using Real = Accumulator<T>;
  using Batch = const Pack<T, Lanes>*;
  const auto accumulate = [&](Batch packs, unsigned int first, unsigned int spacing) {
#pragma unroll
    for (int i = 0; i < Depth; ++i) {
      if (first + i * spacing < columns) op.add(widen_lanes<Real>(packs[i]), FullPack<Lanes>{});
    }
  };
#pragma unroll 1
  for (bool is_retry = false;; is_retry = true) {
    op.state = Op::start();
    for_each_batch<Lanes, Depth>(team, columns, x, accumulate);
    op.state = team.merge<Op>(op.state);
    if constexpr (Op::may_rescale) {
      if (is_retry) break;
      // Lanes merge in different orders and may disagree, so all take their team's first scale.
      const bool is_needed = op.rescale();
      op.scale = __shfl_sync(team.lanes(), op.scale, 0, lesser(team.size, 32u));
      if (__syncthreads_or(is_needed)) continue;
    }
    break;
  }

  if (team.is_padding || team.member * Lanes >= columns) return;
  op.finish(columns);
  const auto write = [&](Batch packs, unsigned int first, unsigned int spacing) {
#pragma unroll
    for (int i = 0; i < Depth && first + i * spacing < columns; ++i) {
      Values<Real, Lanes> values = widen_lanes<Real>(packs[i]);
      op.apply(values, first + i * spacing);
      store(out + first + i * spacing, narrow_lanes<T, rule_for<T>>(values));
    }
  };
  for_each_batch<Lanes, Depth>(team, columns, x, write);
}

template <int Depth, class Op, class T>
__device__ __forceinline__ void transform_rows(const T* x, T* out, int width, const Op& op) {
  constexpr int lanes = lesser(lanes_for<T>(), 8);
  const auto columns = static_cast<unsigned int>(width);
  const Team team(columns / (4 * lanes));
  if (team.is_idle) return;
  const size_t start = team.row * columns;
  if (columns % lanes == 0 && is_aligned<lanes>(x) && is_aligned<lanes>(out) &&
      op.template keeps_aligned<lanes>()) {
    transform_row<lanes, Depth>(team, columns, x + start, out + start, op);
  } else {
    transform_row<1, 4>(team, columns, x + start, out + start, op);
  }
}

template <class T>
__device__ __forceinline__ void softmax(const T* x, T* out, int columns) {
  transform_rows<4>(x, out, columns, Softmax<T>{});
}

template <class T>
__device__ __forceinline__ void rmsnorm(
    const T* x, T* out, const T* weight, int columns, int, float eps) {
  transform_rows<2>(x, out, columns, Norm<T, reducers::Squares>{weight, nullptr, eps});
}

template <class T>
__device__ __forceinline__ void layernorm(
    const T* x, T* out, const T* weight, const T* bias, int columns, int, float eps) {
  transform_rows<2>(x, out, columns, Norm<T, reducers::Deviations>{weight, bias, eps});
}

// Rows of `half` pairs. Each of the table's `positions` serves `repeats` consecutive rows. Unless
// `batch_stride` is 0, every `batch_stride` elements have their own table.
template <class T>
struct Rotation {
  const T* x;
  const T* cos;
  const T* sin;
  T* out;
  size_t rows;
  unsigned int half, repeats, positions, batch_stride;

  template <Pairing pairing, int Lanes, class Index>
  __device__ __forceinline__ void rotate(Index pair) const {
    using Real = Accumulator<T>;
    const Index row = pair / half, column = pair % half;
    const Index first = 2 * pair - (pairing == Pairing::interleaved ? 0 : column);
    const Index second = first + (pairing == Pairing::interleaved ? Lanes : half);
    Index line = positions == 1 ? 0 : (repeats == 1 ? row : row / repeats) % positions;
    if (batch_stride) line += first / batch_stride * positions;
    const auto c = widen_lanes<Real>(load<Lanes>(cos + line * half + column));
    const auto s = widen_lanes<Real>(load<Lanes>(sin + line * half + column));
    Values<Real, Lanes> both[] = {
        widen_lanes<Real>(load<Lanes>(x + first)), widen_lanes<Real>(load<Lanes>(x + second))};
    rotate_pairs<pairing>(both, c, s);
    store(out + first, narrow_lanes<T, rule_for<T>>(both[0]));
    store(out + second, narrow_lanes<T, rule_for<T>>(both[1]));
  }

  template <Pairing pairing>
  __device__ __forceinline__ void run() const {
    constexpr int lanes = lesser(lanes_for<T>(), 4);
    const size_t n = rows * half;
    if (is_small(n)) {
      if (own_element() < n) rotate<pairing, 1>(own_element());
      return;
    }
    if (is_idle<5>()) return;
    Share<5> share(n);
    if (half % lanes == 0 && is_aligned<lanes>(x) && is_aligned<lanes>(cos) &&
        is_aligned<lanes>(sin) && is_aligned<lanes>(out)) {
      share.for_each<lanes>([&](size_t i) { rotate<pairing, lanes>(i); });
    }
    share.for_each([&](size_t i) { rotate<pairing, 1>(i); });
  }
};

template <class T>
__device__ __forceinline__ void rope_i(
    const T* x, const T* cos, const T* sin, T* out, unsigned int heads, unsigned int head_size,
    unsigned int batch_stride) {
  Rotation<T>{x, cos, sin, out, heads, head_size / 2, 1, 1, batch_stride}
      .template run<Pairing::interleaved>();
}

template <class T>
__device__ __forceinline__ void rope(
    const T* x, const T* cos, const T* sin, T* out, unsigned int heads, unsigned int head_size,
    unsigned int width, unsigned int batch_stride) {
  const unsigned int positions = head_size / width;
  const size_t rows = size_t{heads} * positions;
  Rotation<T>{x, cos, sin, out, rows, width / 2, 1, positions, batch_stride}
      .template run<Pairing::split_halves>();
}

template <class T>
__device__ __forceinline__ void rope_thd(
    const T* x, const T* cos, const T* sin, T* out, unsigned int batch, unsigned int positions,
    unsigned int heads, unsigned int width, unsigned int batch_stride) {
  const size_t rows = size_t{batch} * positions * heads;
  const Rotation<T> rotation{x, cos, sin, out, rows, width / 2, heads, positions, batch_stride};
  rotation.template run<Pairing::split_halves>();
}

}  // namespace cuspec::candle
