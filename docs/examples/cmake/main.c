// Sorts a row that is too wide for one launch, with a workspace of the size that the call asks for.
#include <stdio.h>
#include <stdlib.h>

#include <cuda_runtime_api.h>

#include "cuspec/ops.h"

enum { WIDTH = 10000 };

static void check(CuspecStatus status) {
  if (status.code == CuspecOk) return;
  fprintf(stderr, "%s\n", status.message);
  exit(1);
}

static void* allocate(size_t bytes) {
  void* memory = NULL;
  if (cudaMallocManaged(&memory, bytes, cudaMemAttachGlobal) != cudaSuccess) exit(1);
  return memory;
}

int main(void) {
  float* values = allocate(WIDTH * sizeof(float));
  int64_t* order = allocate(WIDTH * sizeof(int64_t));
  for (int i = 0; i < WIDTH; ++i) values[i] = (float)(i * 7 % WIDTH);

  const int64_t shape[] = {WIDTH};
  const CuspecTensor x = {.data = values, .ndim = 1, .dtype = CuspecF32, .shape = shape};
  const CuspecTensor out = {.data = order, .ndim = 1, .dtype = CuspecI64, .shape = shape};
  printf("%s\n", cuspec_argsort(NULL, &x, false, &out).message);  // it has no workspace yet

  size_t bytes = 0;
  check(cuspec_argsort(&(CuspecContext){.workspace_needed = &bytes}, &x, false, &out));
  const CuspecContext context = {.workspace = allocate(bytes), .workspace_bytes = bytes};
  check(cuspec_argsort(&context, &x, false, &out));

  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  int in_place = 0;
  for (int i = 0; i < WIDTH; ++i) in_place += values[order[i]] == (float)i;
  printf("%d of %d in their place\n", in_place, WIDTH);
}
