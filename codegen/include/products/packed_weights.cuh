// Weights in the layout of packed_layout.cuh, with the members that weights.cuh explains. A warp
// reads its own strip from end to end, and no edge needs a test but the last panel's.
#pragma once

#include "decode.cuh"
#include "multiply_warpgroup.cuh"

namespace cuspec {

template <class F>
struct PackedWeights {
  using Decode = Decoder<F>;
  using Codes = typename Decode::Codes;
  using Scales = typename Decode::Scales;

  template <class To>
  static constexpr bool is_scaled_afterwards = Decode::template is_scaled_afterwards<To>;
  static constexpr bool is_in_fragment_order = true;

  const int* start;
  bool aligned;

  // Columns past the last strip read that again.
  static __device__ __forceinline__ const int* strip_of(
      const int* strips, size_t columns, size_t depth, size_t column) {
    return strips + lesser(column, columns - 1) / strip_columns * 4 * F::strip_packs(depth);
  }

  static __device__ __forceinline__ PackedWeights
  at(const int* strips, size_t columns, size_t depth, size_t column, size_t begin) {
    const int* strip = strip_of(strips, columns, depth, column);
    return {strip + begin / panel_depth * 4 * F::panel_packs, is_aligned<4>(strips)};
  }

  // What the sums of four columns are still to be multiplied by.
  static __device__ __forceinline__ FourSums
  factors(const int* strips, size_t columns, size_t depth, size_t column) {
    if constexpr (F::has_factors) {
      const int* all = strip_of(strips, columns, depth, column) + 4 * F::first_factor_pack(depth);
      return reinterpret<FourSums>(
          load_some<4>(all + column % strip_columns, is_aligned<4>(strips)));
    } else {
      return {{1, 1, 1, 1}};
    }
  }

  // These two are this thread's, in the panel that has depth k.
  __device__ __forceinline__ const int* codes_at(size_t k, unsigned int block, int pack) const {
    const unsigned int own = (block * F::code_packs + pack) * 32 + threadIdx.x % 32;
    return start + 4 * (k / panel_depth * F::panel_packs + own);
  }
  __device__ __forceinline__ const int* scales_at(size_t k, unsigned int pack) const {
    const unsigned int own = F::first_scale_pack + threadIdx.x % 32 / 4 * F::scale_packs + pack;
    return start + 4 * (k / panel_depth * F::panel_packs + own);
  }

  struct Fetched {
    Codes codes;
    Scales scales;
  };

  __device__ __forceinline__ Fetched fetch(size_t k, size_t length) const {
    Fetched fetched{};
    if (k >= length) return fetched;
    const auto block = static_cast<unsigned int>(k % panel_depth / 32);
#pragma unroll
    for (int i = 0; i < F::code_packs; ++i) {
      fetched.codes.packs[i] = load_some<4>(codes_at(k, block, i), aligned);
    }
    if constexpr (F::scale_packs > 0) {
      const int* scales = scales_at(k, 0) + Decode::first_scale_word(block);
#pragma unroll
      for (int i = 0; i < Decode::scale_words; ++i) fetched.scales[i] = to_bits(scales[i]);
    }
    return fetched;
  }

  template <class To>
  __device__ __forceinline__ Runs<To> runs(const Fetched& fetched) const {
    return Decode::template runs<To>(fetched.codes, fetched.scales);
  }

  // A quad's, for one panel.
  struct PanelScales {
    Pack<int, 4> packs[F::scale_packs ? F::scale_packs : 1];

    __device__ __forceinline__ Scales of_block(int block) const {
      Scales scales{};
#pragma unroll
      for (int i = 0; i < (F::scale_packs ? Decode::scale_words : 0); ++i) {
        const unsigned int word = Decode::first_scale_word(block) + i;
        scales[i] = packs[word / 4].words[word % 4];
      }
      return scales;
    }
  };

  // One panel.
  struct Slab {
    static constexpr int steps = 2;
    Codes blocks[4];
    PanelScales scales, next_scales;
  };

  __device__ __forceinline__ void refill(
      Slab& slab, int step, int half, unsigned int top, unsigned int length) const {
    const int block = 2 * step + half;
#pragma unroll
    for (int i = 0; i < (block == 0 ? F::scale_packs : 0); ++i) {
      slab.next_scales.packs[i] = load_or_zeros(scales_at(top, i), top < length);
    }
#pragma unroll
    for (int i = 0; i < F::code_packs; ++i) {
      slab.blocks[block].packs[i] = load_or_zeros(codes_at(top, block, i), top < length);
    }
  }

  template <class To>
  __device__ __forceinline__ bool unpack(Slab& slab, int step, unsigned int, unsigned int) const {
    if (step == 0 && F::scale_packs > 0) slab.scales = slab.next_scales;
    const auto is_exact = [&](int block) {
      return Decode::template is_exact<To>(slab.blocks[block], slab.scales.of_block(block));
    };
    return is_exact(2 * step) && is_exact(2 * step + 1);
  }

  template <class To>
  __device__ __forceinline__ Runs<To> runs(const Slab& slab, int step, int half) const {
    const int block = 2 * step + half;
    return Decode::template runs<To>(slab.blocks[block], slab.scales.of_block(block));
  }
};

// Each thread copies the codes that it will decode.
template <class Tile, class F>
struct StagedWeights<Tile, PackedWeights<F>> {
  using Weights = PackedWeights<F>;
  using Codes = typename Weights::Codes;
  using Scales = typename Weights::PanelScales;

  Pack<int, 4> codes[4][F::code_packs][Tile::threads];
  Scales scales[Tile::threads / 4];

  __device__ __forceinline__ void start_filling(
      int quarter, const Weights& weights, unsigned int top, unsigned int length) {
#pragma unroll
    for (int i = 0; i < F::code_packs; ++i) {
      start_copy(&codes[quarter][i][threadIdx.x], weights.codes_at(top, quarter, i), top < length);
    }
    const int pack = static_cast<int>(seat_in_quad());
    if (quarter == 3 && pack < F::scale_packs) {
      start_copy(&scales[threadIdx.x / 4].packs[pack], weights.scales_at(top, pack), top < length);
    }
  }

  __device__ __forceinline__ void finish_filling(const Weights&, unsigned int, unsigned int) {}

  __device__ __forceinline__ Codes codes_of(int block) const {
    Codes own;
#pragma unroll
    for (int i = 0; i < F::code_packs; ++i) own.packs[i] = codes[block][i][threadIdx.x];
    return own;
  }

  __device__ __forceinline__ Scales scales_of_quad() const { return scales[threadIdx.x / 4]; }

  template <class To>
  static __device__ __forceinline__ Runs<To> runs(
      const Codes& own, const Scales& of_quad, int block) {
    return Decoder<F>::template runs<To>(own, of_quad.of_block(block));
  }

  template <class To>
  __device__ __forceinline__ bool is_exact() const {
    if constexpr (Decoder<F>::is_mx) {
      const unsigned int* words = scales[threadIdx.x / 4].packs[0].words;
      unsigned int extremes = 0;
#pragma unroll
      for (int block = 0; block < 4; ++block) extremes |= mx::extreme_scales(words[block]);
#pragma unroll 1
      for (int block = 0; extremes && block < 4; ++block) {
        if (!Decoder<F>::template is_exact<To>(codes_of(block), {{words[block]}})) return false;
      }
    }
    return true;
  }
};

}  // namespace cuspec
