// Kernels as people write them. Those with a fault say so.
#include <cuda_fp16.h>
#include <cstdio>
#  include "helpers/sums.cuh"

__device__ float silu(float x) { return x / (1.0f + __expf(-x)); }

__global__ void my_silu(const __half* __restrict__ x, __half* out, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = __float2half(isinf(__half2float(x[i])) ? fmaxf(-0.0f, x[i]) : silu(x[i]));
}

// In half, the exponential overflows.
extern "C" __global__ void half_silu(size_t n, const __half* x, __half* out) {
  const size_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = x[i] / (__half(1.0f) + hexp(-x[i]));
}

template <class T>
__global__ void subtract(T* out, const T* a, const T* b, unsigned int n) {
  for (unsigned int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    out[i] = a[i] - b[i];
  }
}

__global__ void scale_in_place(float* x, float by, size_t n) {
  const size_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] *= by;
}

// Skips the last n % 4.
__global__ void no_tail(const float4* x, float4* out, size_t n) {
  const size_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n / 4) out[i] = {-x[i].x, -x[i].y, -x[i].z, -x[i].w};
}

// Writes past the end.
__global__ void no_bounds(const float4* x, float4* out) {
  const size_t i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = {-x[i].x, -x[i].y, -x[i].z, -x[i].w};
}

// Reads past the end.
__global__ void early_read(const float* x, float* out, size_t n) {
  const size_t i = blockIdx.x * blockDim.x + threadIdx.x;
  const float value = static_cast<const volatile float*>(x)[i];
  if (i < n) out[i] = -value;
}

// A warp for each row. Without the shift, large values overflow.
template <bool shifts>
__global__ void warp_softmax(const __half* x, __half* out, int columns) {
  x += blockIdx.x * columns, out += blockIdx.x * columns;
  float top = -INFINITY, total = 0;
  for (int i = threadIdx.x; i < columns; i += 32) top = max(top, __half2float(x[i]));
  for (int flip = 16; flip; flip /= 2) top = max(top, __shfl_xor_sync(~0u, top, flip));
  if (!shifts) top = 0;
  for (int i = threadIdx.x; i < columns; i += 32) total += expf(__half2float(x[i]) - top);
  total = __shfl_sync(~0u, warp_sum(total), 0);
  for (int i = threadIdx.x; i < columns; i += 32) out[i] = expf(__half2float(x[i]) - top) / total;
}

__global__ void block_rms_norm(__half* out, const __half* x, const __half* w, float eps, int columns) {
  extern __shared__ float partial[];
  x += blockIdx.x * columns, out += blockIdx.x * columns;
  float total = 0;
  for (int i = threadIdx.x; i < columns; i += blockDim.x) total += float(x[i]) * float(x[i]);
  total = warp_sum(total);
  if (threadIdx.x % warpSize == 0) partial[threadIdx.x / warpSize] = total;
  __syncthreads();
  total = 0;
  for (int i = 0; i < blockDim.x / warpSize; ++i) total += partial[i];
  const float scale = rsqrtf(total / columns + eps);
  for (int i = threadIdx.x; i < columns; i += blockDim.x) out[i] = float(x[i]) * scale * float(w[i]);
}

__global__ void with_ptx(unsigned int* out) { asm("mov.u32 %0, %%laneid;" : "=r"(*out)); }

void launch(const __half* x, __half* out, int n) {
  my_silu<<<(n + 255) / 256,
            256>>>(x, out, n);
  std::puts(cudaGetErrorString(cudaGetLastError()));
}

int main() { launch(nullptr, nullptr, 0); }

// Has a thread of blockDim.x for each row, so the usual launch takes it far out of bounds.
__global__ void thread_softmax(const float* x, float* out, int columns) {
  const int start = (blockIdx.x * blockDim.x + threadIdx.x) * columns;
  float total = 0;
  for (int i = 0; i < columns; ++i) total += out[start + i] = expf(x[start + i]);
  for (int i = 0; i < columns; ++i) out[start + i] /= total;
}
