// A formula of rows.cuh on arrays that each have their own strides, of which any may be 0.
#pragma once

#include "row_locate.cuh"
#include "rows.cuh"

namespace cuspec::rows {

template <class Formula, int Count>
struct Broadcast : Formula {
  static constexpr bool has_layout = true;
  const RowLayout<Count>& layout;
  unsigned int slots = 0;

  __device__ __forceinline__ Broadcast(Formula formula, const RowLayout<Count>& strides)
      : Formula(formula), layout(strides) {}

  // An input that neighbouring rows share is in the L1 cache, so it is not staged. That leaves more
  // slots for the others.
  template <Mapping mapping, class... Arrays>
  __device__ __forceinline__ void prepare(
      size_t n, bool& all_aligned, unsigned int& usual_slots, Arrays&... arrays) {
    int operand = 0, staged_bytes = 0;
    const auto look_at = [&](Array& array, int bytes) {
      if (operand >= Count) return;
      const bool is_shared =
          layout.rows.axes[0].strides[operand] == 0 && layout.rows.axes[0].size > 1;
      array.is_staged = !is_shared && layout.arrays[operand].column_stride == 1;
      staged_bytes += array.is_staged * bytes;
      ++operand;
    };
    (look_at(arrays, Arrays::staged_bytes), ...);
    if (mapping == Mapping::team_per_row && !Formula::is_invariant && !Formula::is_streaming)
      usual_slots = slots_in(stage_bytes, staged_bytes);
    slots = usual_slots;
    all_aligned = all_aligned && is_compact(layout, n, arrays...);
  }

  template <class Row, class... Arrays>
  __device__ __forceinline__ void move_to(const Row& row, Arrays&... arrays) const {
    move_to_row(layout, row, arrays...);
  }
};

}  // namespace cuspec::rows
