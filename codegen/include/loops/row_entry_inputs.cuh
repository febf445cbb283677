// The inputs of a row kernel that have an entry for each row or group.
#pragma once

#include "row_entries.cuh"

namespace cuspec::rows {

template <class Real, class T, int Group = 0>
struct EntryInput : Entries<const T, Group> {
  T fallback{}, row_entry{};

  using Entries<const T, Group>::Entries;
  template <class Number>
  __device__ __forceinline__ EntryInput(const T* first, Number if_null)
      : Entries<const T, Group>(first), fallback(cast<T>(if_null)) {
    this->exists = first;
  }

  __device__ __forceinline__ T element(size_t column) const {
    return this->exists ? cuspec::load<1>(this->entry_at(column))[0] : fallback;
  }

  template <class Row>
  __device__ __forceinline__ void open(Row& row) {
    Entries<const T, Group>::open(row);
    // A padding team must not read the last row's entry, which its own team may be overwriting.
    if (Group == 0 && !row.is_padding) row_entry = element(0);
  }

  template <class Wide = Real>
  __device__ __forceinline__ Wide load() const {
    return cast<Wide>(row_entry);
  }

  template <class Wide = Real, int Lanes>
  __device__ __forceinline__ Wide load(Place<Lanes> at) const {
    return at.has(0) ? cast<Wide>(element(at.column)) : Wide{};
  }
};

}  // namespace cuspec::rows
