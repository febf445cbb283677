// Writes the number of a kernel's parameters, and then five facts about each one's type.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <type_traits>

namespace cuspec_audit {

template <class Parameter, class... Named>
__device__ void describe_one(unsigned int*& out) {
  using Held = std::remove_pointer_t<Parameter>;
  using Plain = std::remove_cv_t<Held>;
  unsigned int named = 0, place = 0;
  ((++place, named = std::is_same_v<Plain, Named> ? place : named), ...);
  *out++ = std::is_pointer_v<Parameter>;
  *out++ = !std::is_const_v<Held>;
  *out++ = sizeof(std::conditional_t<std::is_void_v<Plain>, char, Plain>);
  *out++ = named;
  *out++ = std::is_integral_v<Plain> + std::is_unsigned_v<Plain>;
}

template <class... Named, class... Parameter>
__device__ void describe(unsigned int* out, void (*)(Parameter...)) {
  *out++ = sizeof...(Parameter);
  (describe_one<Parameter, Named...>(out), ...);
}

}  // namespace cuspec_audit
