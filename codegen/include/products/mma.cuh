// The tensor-core instructions, and the copies that feed them.
#pragma once

#include <cuda_bf16.h>

#include "collective.cuh"
#include "f16.cuh"
#include "pinning.cuh"

namespace cuspec {

// If `exists` is true, add(sums, a, b) makes a warp add a 16 x 16 matrix times a 16 x 8 one to its
// sums. With g = lane / 4 and t = lane % 4, a lane's fragments are
//   a[0], a[2]  four elements of row g, and a[1], a[3] the same four of row g + 8
//   b[0], b[1]  the matching four of column g
//   sums        columns 2t and 2t + 1 of row g, and then of row g + 8
template <class T>
struct Mma {
  static constexpr bool exists = false;
};

#if CUSPEC_HAS(mma_f16)
template <class T, class TwoOfT>
struct TensorCores {
  static constexpr bool exists = true;

  // The lanewise product of two pairs.
  static __device__ __forceinline__ unsigned int product(unsigned int a, unsigned int b) {
    return to_bits(__hmul2(from_bits<TwoOfT>(a), from_bits<TwoOfT>(b)));
  }

  // Both lanes of a, times lane `which` of b.
  static __device__ __forceinline__ unsigned int product(
      unsigned int a, unsigned int b, int which) {
    return to_bits(__hmul2(from_bits<TwoOfT>(a), twice(b, which)));
  }

  // The same with c added, and one rounding.
  static __device__ __forceinline__ unsigned int fused(
      unsigned int a, unsigned int b, int which, unsigned int c) {
    return to_bits(__hfma2(from_bits<TwoOfT>(a), twice(b, which), from_bits<TwoOfT>(c)));
  }

  static __device__ __forceinline__ unsigned int sum(unsigned int a, unsigned int b, int which) {
    return to_bits(__hadd2(from_bits<TwoOfT>(a), twice(b, which)));
  }

  static __device__ __forceinline__ TwoOfT twice(unsigned int pair, int which) {
    TwoOfT both = from_bits<TwoOfT>(pair);
    both.x = both.y = which ? both.y : both.x;
    return both;
  }

  // Each lane passes the address of eight elements in shared memory. Word j of the result is word t
  // of the elements that lane 8j + g passed.
  static __device__ __forceinline__ Pack<T, 8> load_fragments(const Pack<T, 8>* run) {
    Pack<T, 8> own;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(own.words[0]), "=r"(own.words[1]), "=r"(own.words[2]), "=r"(own.words[3])
                 : "r"(static_cast<unsigned int>(__cvta_generic_to_shared(run)))
                 : "memory");
    return own;
  }
};

template <>
struct Mma<__half> : TensorCores<__half, __half2> {
  static __device__ __forceinline__ void add(
      float* sums, const unsigned int* a, const unsigned int* b) {
#if CUSPEC_HAS(mma_bf16)
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
          "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
          : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
          : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(b[i]));
    }
#endif
  }
};
#endif

#if CUSPEC_HAS(mma_bf16)
template <>
struct Mma<__nv_bfloat16> : TensorCores<__nv_bfloat16, __nv_bfloat162> {
  static __device__ __forceinline__ void add(
      float* sums, const unsigned int* a, const unsigned int* b) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
  }
};
#endif

template <class To, class From>
__device__ __forceinline__ Pack<To, 8> convert_run(Pack<From, 8> run) {
  Pack<To, 8> converted{};
#pragma unroll
  for (int lane = 0; lane < 8; lane += 2) converted.set_pair(lane, convert<To>(run.pair(lane)));
  return converted;
}

// Loads 16 bytes, or gives zeros. The cache hints suit a row that is read once from start to end.
template <class T>
__device__ __forceinline__ auto load_or_zeros(const T* address, bool exists) {
  Pack<T, lanes_for<T>()> pack{};
#if CUSPEC_HAS(async_copy)
  asm volatile(
      "{ .reg .pred exists; setp.ne.u32 exists, %5, 0;\n"
      "  @exists ld.global.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4]; }"
      : "+r"(pack.words[0]), "+r"(pack.words[1]), "+r"(pack.words[2]), "+r"(pack.words[3])
      : "l"(address), "r"(static_cast<unsigned int>(exists)));
#else
  if (exists) pack = load<lanes_for<T>()>(address);
#endif
  return pack;
}

// Loads 4 bytes, or gives zero. The cache hints suit a short row that is read from start to end.
template <class T>
__device__ __forceinline__ unsigned int load_word_or_zero(const T* address, bool exists) {
  unsigned int word = 0;
#if CUSPEC_HAS(async_copy)
  asm volatile(
      "{ .reg .pred exists; setp.ne.u32 exists, %2, 0;\n"
      "  @exists ld.global.L1::evict_last.L2::256B.u32 %0, [%1]; }"
      : "+r"(word)
      : "l"(address), "r"(static_cast<unsigned int>(exists)));
#else
  if (exists) word = load<4>(address).words[0];
#endif
  return word;
}

// Starts to copy 4, 8 or 16 bytes, or zeros, into shared memory.
template <class T, int Lanes>
__device__ __forceinline__ void start_copy(Pack<T, Lanes>* target, const T* source, bool exists) {
#if CUSPEC_HAS(async_copy)
  const auto offset = static_cast<unsigned int>(__cvta_generic_to_shared(target));
  if constexpr (sizeof *target == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(offset), "l"(source),
                 "r"(exists ? 16 : 0)
                 : "memory");
  } else {
    constexpr int size = sizeof *target;
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(offset), "l"(source),
                 "n"(size), "r"(exists ? size : 0)
                 : "memory");
  }
#else
  *target = exists ? load<Lanes>(source) : Pack<T, Lanes>{};
#endif
}

// A block copies lines of 128 bytes with eight threads to a line. This starts `Count` of the
// thread's copies, beginning with its copy number `first`. Lines from `lines` on become zeros.
template <int Threads, int Count, class Element, class Target>
__device__ __forceinline__ void start_lines(
    const Element* start, size_t stride, unsigned int lines, int first, Target target) {
  constexpr int spacing = Threads / 8;
  const unsigned int line = threadIdx.x / 8 + first * spacing;
  const Element* source = start + line * stride;
#pragma unroll
  for (int i = 0; i < Count; ++i, source += spacing * stride) {
    pin_address(source);  // otherwise every line's address would stay in a register
    start_copy(target(first + i), source, line + i * spacing < lines);
  }
}

// Commits, as one group, the copies that this thread has started since the last call.
__device__ __forceinline__ void commit_group() {
#if CUSPEC_HAS(async_copy)
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits until at most `Pending` of this thread's groups are unfinished.
template <int Pending>
__device__ __forceinline__ void wait_group() {
#if CUSPEC_HAS(async_copy)
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
}

}  // namespace cuspec
