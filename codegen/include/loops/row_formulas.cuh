// Base classes of formulas that need only some of the row loop's paths.
#pragma once

#include "rows.cuh"

namespace cuspec::rows {

// A formula of many passes is compiled for the general path alone. The other paths would make it
// several times as slow to build, and gain only where there are few rows.
template <class Real, int Count, int Group = 0>
struct LongFormula : Formula<Real, Count, Group> {
  static constexpr bool has_fast_paths = false;
};

// A formula that reads each element once, and stores only values for the whole row.
template <class Real, int Count, int Group = 0>
struct StreamingFormula : Formula<Real, Count, Group> {
  static constexpr bool is_streaming = true;
};

template <class Row, class Visit>
__device__ __forceinline__ void stream_packs(const Row& row, Visit visit) {
  constexpr int in_flight = 4;
  unsigned int pack = row.team.member();
  const unsigned int step = row.team.threads();
  // With no branch between them, the loads of several packs start together.
#pragma unroll 1
  for (; pack + (in_flight - 1) * step < row.packs; pack += in_flight * step) {
#pragma unroll
    for (int slot = 0; slot < in_flight; ++slot) visit(row.place_of(pack + slot * step, slot));
  }
#pragma unroll 1
  for (; pack < row.packs; pack += step) visit(row.place_of(pack, /*slot=*/0));
}

}  // namespace cuspec::rows
