// The arrays of a row kernel that have an entry for each row or group, and such outputs.
#pragma once

#include "row_arrays.cuh"

namespace cuspec::rows {

// An array with one entry for each group of Group elements or, if Group is 0, for each row.
template <class T, int Group>
struct Entries : Array {
  static constexpr bool has_entries = true;
  T* address;
  bool is_writer = false;

  __device__ __forceinline__ Entries(T* first) : address(first) {}

  template <class Row>
  __device__ __forceinline__ void open(Row& row) {
    is_writer = row.team.member() == 0 && !row.is_padding;
    if (!exists || is_located) return;
    address += row.index * (Group ? divide_up(row.columns, Group ? Group : 1) : 1);
  }

  __device__ __forceinline__ T* entry_at(size_t column) const {
    return address +
        (Group ? static_cast<long long>(column / (Group ? Group : 1)) * column_stride : 0);
  }
};

template <class T, int Group = 0, Overflow rule = Overflow::standard>
struct EntryOutput : Entries<T, Group> {
  using Entries<T, Group>::Entries;

  template <class Wide>
  __device__ __forceinline__ void store(Wide value) const {
    if (this->exists && this->is_writer) *this->address = cast<T, rule>(value);
  }

  template <class Wide, int Lanes>
  __device__ __forceinline__ void store(Wide value, Place<Lanes> at) const {
    if (this->exists && at.has(0) && threadIdx.x % threads_for_group(Group, Lanes) == 0) {
      *this->entry_at(at.column) = cast<T, rule>(value);
    }
  }
};

}  // namespace cuspec::rows
