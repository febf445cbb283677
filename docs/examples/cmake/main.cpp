// Adds a bias row to a matrix, sums its columns, and narrows the sums to fp8. It needs no nvcc.
#include <cstdio>
#include <cstdlib>

#include "cuspec/launch.h"
#include "cuspec/ops.h"

static void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(status));
  std::exit(1);
}

static void check(const CuspecStatus& status) {
  if (status.code == CuspecOk) return;
  std::fprintf(stderr, "%s\n", status.message);
  std::exit(1);
}

template <int Rank>
static CuspecTensor dense(float* data, const int64_t (&shape)[Rank]) {
  return {data, {}, Rank, CuspecF32, shape, nullptr, 0};
}

template <class T>
static T* to_device(const T* host, size_t count) {
  T* device = nullptr;
  check(cudaMalloc(&device, count * sizeof(T)));
  check(cudaMemcpy(device, host, count * sizeof(T), cudaMemcpyHostToDevice));
  return device;
}

int main() {
  const float matrix[6] = {0, 0, 2, 10, 20, 1000};
  const float row[3] = {0.5f, 1, -4};
  __nv_fp8_e4m3 result[3] = {};
  float* sums = to_device(row, 3);
  __nv_fp8_e4m3* codes = to_device(result, 3);
  cudaStream_t stream;
  check(cudaStreamCreate(&stream));

  // Whole calls check their tensors, and pick their kernels.
  const int64_t matrix_shape[] = {2, 3}, row_shape[] = {3}, axes[] = {0};
  const CuspecTensor x = dense(to_device(matrix, 6), matrix_shape);
  const CuspecTensor bias = dense(to_device(row, 3), row_shape), out = dense(sums, row_shape);
  CuspecContext context{stream, nullptr, 1 << 20, nullptr};
  check(cudaMalloc(&context.workspace, context.workspace_bytes));
  check(cuspec_add(&context, &x, &bias, &x));
  check(cuspec_sum(&context, &x, {axes, 1}, false, &out));
  // A launcher starts the one kernel that it names.
  check(cuspec::launch::cast_f32_f8e4m3_sat(stream, 3, sums, codes));

  check(cudaStreamSynchronize(stream));
  check(cudaMemcpy(result, codes, sizeof result, cudaMemcpyDeviceToHost));
  for (const __nv_fp8_e4m3 value : result) std::printf("%g ", static_cast<float>(value));
  std::printf("\n");
}
