// Reading and writing by index. Arrays are dense and seen as (outer, axis, inner); the axis has
// `size` entries where it is indexed, and `picks` where it is walked. Indices are either one for
// each pick (PerElement is false) or one for each element that is walked.
//
// An index outside [0, size) touches no memory. It sets *error to 1 or, if that is null, traps.
#pragma once

#include "collective.cuh"

namespace cuspec {

__device__ __forceinline__ bool in_range(long long index, size_t size, int* error) {
  if (static_cast<size_t>(index) < size) return true;
  if (!error) __trap();
  *error = 1;
  return false;
}

}  // namespace cuspec
