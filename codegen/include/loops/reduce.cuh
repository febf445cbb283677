// Reductions over any axes. The order of operations depends only on the arguments, never on the
// grid or on timing, so a result repeats bit for bit.
//
// `kept` and `reduced` hold the input's strides along the n results and along the `count` elements
// of each. The output is dense. With a workspace, blocks share long reductions that have few
// results. It needs 4 * ticket_count + 16 * min(most_partials, n * count / 16) bytes, of which
// the tickets must be zero; the kernel leaves them so.
#pragma once

#include "locate.cuh"
#include "merge_threads.cuh"
#include "search.cuh"
#include "tickets.cuh"

namespace cuspec {

constexpr unsigned int most_tasks = 512;  // the most tasks that a reduction is split into
// Callers size the workspace by this number, so it cannot grow. It has room for 2048 tasks.
constexpr unsigned int most_partials = 524288;

template <class Formula, class Result, class Parameter>
__device__ Parameter parameter_of(Result (Formula::*)(Parameter) const);

// The reducer for a formula that has identity, map, combine and finish.
template <class Formula>
struct Fold {
  using Value = decltype(parameter_of(&Formula::map));
  using State = decltype(Formula{}.identity());

  static __device__ __forceinline__ State start() { return Formula{}.identity(); }
  static __device__ __forceinline__ State merge(State a, State b) {
    return Formula{}.combine(a, b);
  }
  static __device__ __forceinline__ State append(State state, Value x, size_t) {
    return merge(state, Formula{}.map(x));
  }
  template <int Lanes>
  static __device__ __forceinline__ State append(State state, Values<Value, Lanes> run, size_t) {
#pragma unroll
    for (const Value x : run.of) state = append(state, x, 0);
    return state;
  }
  static __device__ __forceinline__ auto finish(State state, size_t count) {
    return Formula{}.finish(state, count);
  }
};

// A block's threads form `columns` groups of `workers` threads. A group computes one result or, if
// `across` is set, one result for each lane. Neighbouring threads read neighbouring memory either
// way.
struct ReducePlan {
  bool across;  // whether memory is dense along the kept axes rather than the reduced ones
  bool in_packs;
  unsigned int workers, columns, splits;
  size_t steps, tiles;  // the packs that each group reads; the blocks that cover all results
};

// A reduction across results has few threads, so each needs more loads in flight.
__device__ constexpr int loads_in_flight(bool across) { return across ? 8 : 4; }

__device__ __forceinline__ unsigned int log2_of(unsigned int power) {
  return 31 - __clz(static_cast<int>(power));
}

__device__ __forceinline__ bool strides_are_multiples(const Layout<1>& layout, int lanes) {
  long long bits = layout.axes[0].strides[0];
#pragma unroll 1
  for (int axis = 1; axis < layout.rank; ++axis) bits |= layout.axes[axis].strides[0];
  return (bits & (lanes - 1)) == 0;
}

template <int Lanes, bool HasCostlyMerge>
__device__ __forceinline__ ReducePlan plan_reduction(
    size_t n, size_t count, bool aligned, bool may_split, const Layout<1>& kept,
    const Layout<1>& reduced) {
  const auto is_dense = [](const Layout<1>& layout) { return layout.axes[0].strides[0] == 1; };
  ReducePlan plan;
  plan.across = is_dense(kept) && !is_dense(reduced);
  plan.in_packs = aligned &&
      (plan.across ? kept.vector_width >= Lanes && strides_are_multiples(reduced, Lanes)
                   : is_dense(reduced) && reduced.vector_width >= Lanes &&
               strides_are_multiples(kept, Lanes));
  const size_t groups = plan.in_packs && plan.across ? n / Lanes : n;
  plan.steps = plan.in_packs && !plan.across ? count / Lanes : count;

  // One warp for each result needs no barrier. Across results, a warp spans up to 32 columns.
  unsigned int most_workers = plan.steps <= 1024 ? 32 : block_threads;
  if (plan.across) most_workers = block_threads >> log2_of(power_of_two(groups, 32));
  size_t batches = plan.across ? plan.steps / loads_in_flight(/*across=*/true)
                               : plan.steps / loads_in_flight(/*across=*/false);
  // If a merge costs as much as a batch of loads, each worker takes four batches. At least four
  // workers remain, since it takes that many to fill a memory sector.
  if (HasCostlyMerge && !plan.across && batches > 4) batches = batches < 16 ? 4 : batches / 4;
  plan.workers = power_of_two(batches, most_workers);
  plan.columns = block_threads >> log2_of(plan.workers);
  plan.tiles = (groups + plan.columns - 1) >> log2_of(plan.columns);
  plan.splits = 1;
  if (may_split && plan.tiles <= most_tasks / 2 && plan.steps >= 32 * plan.workers) {
    const size_t room = most_tasks / static_cast<unsigned int>(plan.tiles);
    const size_t worthwhile = plan.steps >> log2_of(16 * plan.workers);
    plan.splits = static_cast<unsigned int>(lesser(room, worthwhile));
  }
  return plan;
}

// Accumulates one thread's packs, which are striped: `step`, step + workers and so on, below `end`.
// If Across, each lane has its own state.
template <class Reducer, int Lanes, bool Across, class T>
__device__ __forceinline__ void accumulate(
    typename Reducer::State* states, const T* x, const Layout<1>& reduced, size_t step, size_t end,
    unsigned int workers) {
  constexpr int in_flight = loads_in_flight(Across);
  constexpr int spacing = Across ? 1 : Lanes;
  const auto take = [&](Pack<T, Lanes> pack) {
    const auto values = widen_lanes<typename Reducer::Value>(pack);
    if constexpr (Across) {
#pragma unroll
      for (int i = 0; i < Lanes; ++i) states[i] = Reducer::append(states[i], values.of[i], step);
    } else {
      states[0] = Reducer::append(states[0], values, step * Lanes);
    }
    step += workers;
  };
  if (reduced.rank == 1) {
    const long long stride = reduced.axes[0].strides[0] * spacing;
    const T* source = x + static_cast<long long>(step) * stride;
#pragma unroll 1
    while (step + (in_flight - 1) * workers < end) {
      Pack<T, Lanes> packs[in_flight];
#pragma unroll
      for (Pack<T, Lanes>& pack : packs) {
        pack = load<Lanes>(source);
        source += workers * stride;
      }
#pragma unroll
      for (int i = 0; i < in_flight; ++i) take(packs[i]);
    }
  }
#pragma unroll 1
  while (step < end) take(load<Lanes>(x + locate(reduced, step * spacing).of[0]));
}

template <class Reducer, class State>
__device__ __forceinline__ State merge_partials(
    const Words<State>* partials, size_t n, size_t result, unsigned int results,
    unsigned int splits) {
  constexpr int in_flight = 32 / sizeof(Words<State>);
  const unsigned int workers = block_threads / results;
  State state = Reducer::start();
#pragma unroll 1
  for (unsigned int first = threadIdx.x / results; first < splits && result < n;
       first += in_flight * workers) {
    Words<State> loaded[in_flight];
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      const size_t split = lesser(first + i * workers, splits - 1);
      const volatile unsigned int* source = partials[split * n + result].of;  // bypasses L1
#pragma unroll
      for (unsigned int& word : loaded[i].of) word = *source++;
    }
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      if (first + i * workers < splits) state = Reducer::merge(state, loaded[i].state());
    }
  }
  return merge_threads<Reducer>(state, results, workers);
}

template <class Reducer, Overflow rule, int Lanes, bool Across, class T, class Out>
__device__ __forceinline__ void reduce_tiles(
    size_t n, size_t count, const T* x, Out* out, unsigned int* tickets, const Layout<1>& kept,
    const Layout<1>& reduced, const ReducePlan& plan) {
  using State = typename Reducer::State;
  constexpr int own_results = Across ? Lanes : 1;
  const auto partials = [&] { return reinterpret_cast<Words<State>*>(tickets + ticket_count); };
  const unsigned int worker_step = plan.across ? plan.columns : 1;
  const unsigned int column_step = plan.across ? 1 : plan.workers;
  const unsigned int worker = threadIdx.x >> log2_of(worker_step) & (plan.workers - 1);
  const unsigned int column = threadIdx.x >> log2_of(column_step) & (plan.columns - 1);
  const unsigned int results = plan.columns * own_results;

#pragma unroll 1
  for (size_t task = blockIdx.x; task < plan.tiles * plan.splits; task += gridDim.x) {
    size_t tile = task, split = 0, begin = 0, end = plan.steps;
    if (plan.splits > 1) {
      const size_t share = divide_up(plan.steps, plan.splits);
      split = static_cast<unsigned int>(task) / static_cast<unsigned int>(plan.tiles);
      tile = task - split * plan.tiles;
      begin = split * share;
      end = lesser(begin + share, end);
    }
    const size_t first_result = tile * results + column * own_results;

    State states[own_results];
#pragma unroll
    for (State& state : states) state = Reducer::start();
    if (first_result < n) {
      const T* source = x + locate(kept, first_result).of[0];
      accumulate<Reducer, Lanes, Across>(
          states, source, reduced, begin + worker, end, plan.workers);
    }

#pragma unroll 1
    for (int own = 0; own < own_results; ++own) {
      const size_t result = first_result + own;
      const State total = merge_threads<Reducer>(states[0], worker_step, plan.workers);
      if (worker == 0 && result < n && plan.splits == 1) {
        out[result] = cast<Out, rule>(Reducer::finish(total, count));
      } else if (worker == 0 && result < n) {
        partials()[split * n + result] = Words<State>::from(total);
      }
      // Shifting the states down, rather than indexing them, keeps them in registers.
#pragma unroll
      for (int lane = 1; lane < own_results; ++lane) states[lane - 1] = states[lane];
    }

    if (plan.splits > 1 && arrives_last(tickets + tile, plan.splits)) {
      const size_t result = tile * results + (threadIdx.x & (results - 1));
      const State total = merge_partials<Reducer>(partials(), n, result, results, plan.splits);
      if (threadIdx.x < results && result < n) {
        out[result] = cast<Out, rule>(Reducer::finish(total, count));
      }
    }
  }
}

template <class Reducer, Overflow rule = Overflow::standard, class T, class Out>
__device__ __forceinline__ void reduce(
    size_t n, size_t count, const T* x, Out* out, void* workspace, const Layout<1>& kept,
    const Layout<1>& reduced) {
  constexpr int lanes = lesser(lanes_for<T>(), 8);
  if (n == 0) return;
  unsigned int* tickets = static_cast<unsigned int*>(workspace);
  constexpr bool has_costly_merge = sizeof(T) == 1 || sizeof(typename Reducer::State) > 8;
  const ReducePlan plan = plan_reduction<lanes, has_costly_merge>(
      n, count, is_aligned<lanes>(x), tickets != nullptr, kept, reduced);
  if (!plan.in_packs) {
    reduce_tiles<Reducer, rule, 1, /*Across=*/false>(
        n, count, x, out, tickets, kept, reduced, plan);
  } else if (plan.across) {
    reduce_tiles<Reducer, rule, lanes, /*Across=*/true>(
        n, count, x, out, tickets, kept, reduced, plan);
  } else {
    reduce_tiles<Reducer, rule, lanes, /*Across=*/false>(
        n, count, x, out, tickets, kept, reduced, plan);
  }
}

}  // namespace cuspec
