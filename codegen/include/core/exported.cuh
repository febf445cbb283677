// Lets a shared library export the kernels that follow. From CUDA 13, nvcc hides them by default.
#pragma once

#if defined(__GNUC__) && !defined(__CUDACC_RTC__)
#pragma GCC visibility push(default)
#endif
