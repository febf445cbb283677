// Stands for the CUDA runtime and a GPU with clusters. It hands each launch to the test.
#include <cstring>

#include <cuda_runtime.h>
#include <dlfcn.h>

extern "C" {

int (*on_launch)(const char* kernel, unsigned blocks, unsigned threads, unsigned cluster, void** arguments);

static cudaError_t hand_over(const void* kernel, dim3 blocks, dim3 threads, unsigned cluster, void** arguments) {
  Dl_info symbol;
  dladdr(kernel, &symbol);
  return cudaError_t(on_launch(symbol.dli_sname, blocks.x / cluster, threads.x, cluster, arguments));
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 blocks, dim3 threads, void** arguments, size_t, cudaStream_t) {
  return hand_over(kernel, blocks, threads, 1, arguments);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel, void** arguments) {
  return hand_over(kernel, config->gridDim, config->blockDim, config->attrs[0].val.clusterDim.x, arguments);
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t bytes, cudaStream_t) {
  std::memset(address, value, bytes);
  return cudaSuccess;
}

static cudaError_t answer(int* place, int value) { return *place = value, cudaSuccess; }

cudaError_t cudaGetDevice(int* device) { return answer(device, 0); }
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr, int) { return answer(value, 1); }
cudaError_t cudaOccupancyMaxPotentialClusterSize(int* size, const void*, const cudaLaunchConfig_t*) { return answer(size, 16); }
cudaError_t cudaFuncSetAttribute(const void*, cudaFuncAttribute, int) { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t) { return "the launch failed"; }
}
