// Adds a bias row to a matrix, and narrows the sum to fp8. Plain C++: no nvcc is needed here.
// Kernels: cuspec generate --ops add,cast --dtypes f32,f8e4m3
#include <cstdio>
#include <cstdlib>

#include "cuspec/launch.h"

static void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(status));
  std::exit(1);
}

template <class T>
static T* to_device(const T* host, size_t count) {
  T* device = nullptr;
  check(cudaMalloc(&device, count * sizeof(T)));
  check(cudaMemcpy(device, host, count * sizeof(T), cudaMemcpyHostToDevice));
  return device;
}

int main() {
  const float matrix[6] = {0, 1, 2, 10, 20, 1000};
  const float row[3] = {0.5f, 1, -4};
  __nv_fp8_e4m3 result[6] = {};
  float* x = to_device(matrix, 6);
  float* bias = to_device(row, 3);
  __nv_fp8_e4m3* codes = to_device(result, 6);
  cudaStream_t stream;
  check(cudaStreamCreate(&stream));

  const std::int64_t sizes[] = {2, 3}, dense[] = {3, 1}, broadcast[] = {0, 1};
  const auto layout = cuspec::make_layout(2, sizes, dense, broadcast, dense);
  check(cuspec::launch::add_f32_strided(stream, 6, x, bias, x, layout));
  check(cuspec::launch::cast_f32_f8e4m3_sat(stream, 6, x, codes));

  check(cudaStreamSynchronize(stream));
  check(cudaMemcpy(result, codes, sizeof result, cudaMemcpyDeviceToHost));
  for (const __nv_fp8_e4m3 value : result) std::printf("%g ", static_cast<float>(value));
  std::printf("\n");
}
