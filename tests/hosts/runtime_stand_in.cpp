// Stands for the CUDA runtime and a GPU with clusters. It hands each launch to the test.
#include <cstring>

#include <cuda_runtime.h>
#include <dlfcn.h>

extern "C" {

int (*on_launch)(const char* kernel, unsigned blocks, unsigned threads, unsigned cluster, void** arguments);
int largest_cluster = 16;  // with 0, the GPU has no clusters
int ptx_version = 90, early_starts = 0;
static const void* allowed_large;

static int largest_for(const void* kernel) { return largest_cluster > 8 && kernel != allowed_large ? 8 : largest_cluster; }

static cudaError_t hand_over(const void* kernel, dim3 blocks, dim3 threads, unsigned cluster, void** arguments) {
  Dl_info symbol;
  dladdr(kernel, &symbol);
  return cudaError_t(on_launch(symbol.dli_sname, blocks.x / cluster, threads.x, cluster, arguments));
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 blocks, dim3 threads, void** arguments, size_t, cudaStream_t) {
  return hand_over(kernel, blocks, threads, 1, arguments);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel, void** arguments) {
  const unsigned size = config->attrs[0].id == cudaLaunchAttributeClusterDimension ? config->attrs[0].val.clusterDim.x : 1;
  early_starts += config->attrs[config->numAttrs - 1].id == cudaLaunchAttributeProgrammaticStreamSerialization;
  if (size > 1 && int(size) > largest_for(kernel)) return cudaErrorInvalidClusterSize;
  return hand_over(kernel, config->gridDim, config->blockDim, size, arguments);
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t bytes, cudaStream_t) {
  std::memset(address, value, bytes);
  return cudaSuccess;
}

static cudaError_t answer(int* place, int value) { return *place = value, cudaSuccess; }

cudaError_t cudaGetDevice(int* device) { return answer(device, 0); }
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr, int) { return answer(value, largest_cluster != 0); }
cudaError_t cudaOccupancyMaxPotentialClusterSize(int* size, const void* kernel, const cudaLaunchConfig_t*) { return answer(size, largest_for(kernel)); }
cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute, int) { return allowed_large = kernel, cudaSuccess; }
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* code, const void*) { return answer(&code->ptxVersion, ptx_version); }
const char* cudaGetErrorString(cudaError_t) { return "the launch failed"; }
}
