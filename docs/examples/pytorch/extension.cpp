// Registers torch.ops.demo.silu_mul, for fp8 tensors, which PyTorch cannot multiply itself.
#include <ATen/ops/empty_like.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

#include "cuspec/launch.h"

static at::Tensor silu_mul(const at::Tensor& gate, const at::Tensor& up) {
  TORCH_CHECK(gate.is_cuda() && gate.device() == up.device(), "both must be on one GPU");
  TORCH_CHECK(gate.sizes() == up.sizes(), "the shapes must match");
  TORCH_CHECK(gate.scalar_type() == at::kFloat8_e4m3fn && up.scalar_type() == at::kFloat8_e4m3fn,
              "both must be float8_e4m3fn");
  const c10::cuda::CUDAGuard guard(gate.device());
  const at::Tensor a = gate.contiguous(), b = up.contiguous();
  at::Tensor out = at::empty_like(a);
  C10_CUDA_CHECK(cuspec::launch::silu_mul_f8e4m3(
      c10::cuda::getCurrentCUDAStream(), out.numel(),
      static_cast<const __nv_fp8_e4m3*>(a.data_ptr()),
      static_cast<const __nv_fp8_e4m3*>(b.data_ptr()),
      static_cast<__nv_fp8_e4m3*>(out.data_ptr())));
  return out;
}

TORCH_LIBRARY(demo, library) { library.def("silu_mul", &silu_mul); }
