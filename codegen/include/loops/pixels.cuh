// Loops over dense (batch, channel, row, column) images, with n elements of output. Any 1-D launch
// is right.
#pragma once

#include "collective.cuh"
#include "grid.cuh"

namespace cuspec {

// Calls visit(plane, row, column) for each element of some planes of this size.
template <class Visit>
__device__ __forceinline__ void for_each_pixel(size_t n, size_t height, size_t width, Visit visit) {
#pragma unroll 1
  for (size_t i = thread_in_grid(); i < n; i += threads_in_grid()) {
    const size_t line = i / width, plane = line / height;
    visit(
        plane, static_cast<long long>(line - plane * height),
        static_cast<long long>(i - line * width));
  }
}

constexpr int bundle_planes = 16;

// A few planes. One thread makes the same pixel of each, so they share the work of finding it.
template <int Planes>
struct Bundle {
  size_t first;

  // The element at this offset in each plane.
  template <class T>
  __device__ __forceinline__ auto read(const T* x, size_t plane_size, size_t offset) const {
    Values<T, Planes> values;
    const T* source = x + first * plane_size + offset;
#pragma unroll
    for (int i = 0; i < Planes; ++i) values.of[i] = source[i * plane_size];
    return values;
  }

  // value(i) gives the element of plane i.
  template <class T, class Value>
  __device__ __forceinline__ void write(
      T* out, size_t plane_size, size_t offset, Value value) const {
    T* target = out + first * plane_size + offset;
#pragma unroll
    for (int i = 0; i < Planes; ++i) target[i * plane_size] = value(i);
  }
};

// Of n elements in planes of this size, calls visit(bundle, row, column) for those in full bundles
// or, if Planes is 1, for the rest. So each op below runs twice.
template <int Planes, class Visit>
__device__ __forceinline__ void for_each_bundle(
    size_t n, size_t height, size_t width, Visit visit) {
  if (n == 0) return;
  const size_t planes = n / (height * width), bundled = planes / bundle_planes * bundle_planes;
  const size_t first = Planes == 1 ? bundled : 0;
  const size_t bundles = Planes == 1 ? planes - bundled : bundled / Planes;
  const auto pixel = [&](size_t bundle, long long row, long long column) {
    visit(Bundle<Planes>{first + bundle * Planes}, row, column);
  };
  for_each_pixel(bundles * height * width, height, width, pixel);
}

}  // namespace cuspec
