// A costly value of a part, which is computed once for the packs that a thread has in registers.
#pragma once

#include "row_parts.cuh"

namespace cuspec::rows {

template <int Lanes, int Slots, class Compute>
struct Kept {
  Compute compute;
  unsigned int slots;
  decltype(compute(Place<Lanes>{})) values[Slots] = {};

  __device__ __forceinline__ auto load(Place<Lanes> at) const {
    return at.slot < slots ? values[at.slot] : compute(at);
  }
};

template <class Real, int Lanes, int Group, int Slots, bool HasRest, class Team, class Compute>
__device__ __forceinline__ Kept<Lanes, Slots, Compute> keep(
    const Part<Real, Lanes, Group, Slots, HasRest, Team>& part, Compute compute) {
  Kept<Lanes, Slots, Compute> kept{compute, part.slots};
  part.for_each_slot([&](Place<Lanes> at) { kept.values[at.slot] = compute(at); });
  return kept;
}

}  // namespace cuspec::rows
