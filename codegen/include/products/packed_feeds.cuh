// Two feeds (see weights.cuh) for packed weights. An iteration covers one panel.
#pragma once

#include "packed_weights.cuh"
#include "scaling.cuh"
#include "tensor_cores.cuh"

namespace cuspec {

template <class Tile, class F, class To, unsigned int Shortfall>
struct PanelFeed : ScalingFor<F, To, Shortfall> {
  using Decode = Decoder<F, To>;
  static constexpr int blocks = panel_depth / block_depth;
  static constexpr bool is_in_fragment_order = true;
  static constexpr bool is_scaled_afterwards = Decode::is_scaled_afterwards;

  struct PanelScales {
    Pack<int, 4> packs[F::scale_packs ? F::scale_packs : 1];
  };

  const int* next_panel;  // the next panel to load or copy
  unsigned int length;
  unsigned int scales[sizeof(PanelScales) / 4] = {};

  __device__ __forceinline__
  PanelFeed(const PackedWeights<F>& weights, unsigned int k0, unsigned int depth)
      : next_panel(weights.panel_at(k0)), length(depth) {}

  __device__ __forceinline__ const int* next_codes(int block, int pack) const {
    return PackedWeights<F>::codes_in(next_panel, block, pack);
  }
  __device__ __forceinline__ const int* next_scales(int pack) const {
    return PackedWeights<F>::scales_in(next_panel) + 4 * pack;
  }
  __device__ __forceinline__ void advance() { next_panel += Tile::parts * 4 * F::panel_packs; }

  __device__ __forceinline__ bool is_in_usual_loop() const {
    return this->fast_path == FastPath::per_tile && this->are_scales_usual;
  }

  template <class NotZero>
  __device__ __forceinline__ bool start_panel(const PanelScales& stored, NotZero not_zero) {
#pragma unroll
    for (int i = 0; i < 4 * F::scale_packs; ++i) scales[i] = stored.packs[i / 4].words[i % 4];
    return this->prepare_scales(scales, not_zero);
  }

  __device__ __forceinline__ Runs<To> decoded(
      const BlockCodes<F>& codes, int block, bool are_scales_usual) const {
    typename Decode::Scales own{};
#pragma unroll
    for (int i = 0; i < (F::scale_packs ? Decode::scale_words : 0); ++i) {
      own[i] = scales[Decode::first_scale_word(block) + i];
    }
    return Decode::runs(codes, own, are_scales_usual);
  }
};

// The feed for GPUs with little shared memory. It fetches a block's successor into registers as
// soon as the block has been used.
template <class Tile, class F, class To>
struct PanelsInRegisters : PanelFeed<Tile, F, To, 0> {
  using Staged = PlainFeed::Staged;

  BlockCodes<F> codes[4];
  typename PanelFeed<Tile, F, To, 0>::PanelScales fetched_scales;

  __device__ __forceinline__ PanelsInRegisters(
      const PackedWeights<F>& weights, unsigned int k0, unsigned int, unsigned int depth)
      : PanelFeed<Tile, F, To, 0>(weights, k0, depth) {
#pragma unroll
    for (int block = 0; block < 4; ++block) fetch(block, k0 < depth);
  }

  __device__ __forceinline__ void fetch(int block, bool exists) {
#pragma unroll
    for (int i = 0; i < (block == 0 ? F::scale_packs : 0); ++i) {
      fetched_scales.packs[i] = load_or_zeros(this->next_scales(i), exists);
    }
#pragma unroll
    for (int i = 0; i < F::code_packs; ++i) {
      codes[block].packs[i] = load_or_zeros(this->next_codes(block, i), exists);
    }
    if (block == 3) this->advance();
  }

  __device__ __forceinline__ bool prepare(const Staged&, int block, unsigned int) {
    return block > 0 ||
        this->start_panel(fetched_scales, [&](int i) { return codes[i].not_zero(); });
  }

  __device__ __forceinline__ Runs<To> take(const Staged&, int block, unsigned int k0) {
    const Runs<To> runs = this->decoded(codes[block], block, this->is_in_usual_loop());
    fetch(block, k0 + Tile::parts * panel_depth < this->length);
    return runs;
  }
};

// The feed that stages panels in shared memory. Each thread copies the codes that it will decode.
template <class Tile, class F, class To>
struct PanelsInStages : PanelFeed<Tile, F, To, Decoder<F, To>::shortfall> {
  using Base = PanelFeed<Tile, F, To, Decoder<F, To>::shortfall>;
  static constexpr FastPath fast_path =
      Decoder<F, To>::is_mx && Decoder<F, To>::shortfall ? FastPath::per_panel : Base::fast_path;

  struct Staged {
    Pack<int, 4> codes[4][F::code_packs][Tile::columns];
    typename Base::PanelScales scales[Tile::columns / 4];

    __device__ __forceinline__ BlockCodes<F> own_codes(int block) const {
      BlockCodes<F> own;
#pragma unroll
      for (int i = 0; i < F::code_packs; ++i) own.packs[i] = codes[block][i][Tile::member()];
      return own;
    }
  };

  BlockCodes<F> next;

  __device__ __forceinline__
  PanelsInStages(const PackedWeights<F>& weights, unsigned int k0, unsigned int, unsigned int depth)
      : Base(weights, k0, depth) {}

  __device__ __forceinline__ void start_filling(Staged& staged, int half, unsigned int k0) {
    const bool exists = k0 < this->length;
#pragma unroll
    for (int i = 0; i < 2 * F::code_packs; ++i) {
      const int block = 2 * half + i / F::code_packs, pack = i % F::code_packs;
      start_copy(&staged.codes[block][pack][Tile::member()], this->next_codes(block, pack), exists);
    }
    if (half == 0) return;
    if constexpr (F::scale_packs > 0) {  // each lane copies a quarter of its quad's scales
      const unsigned int first = F::scale_packs * lane_in_quad();
      auto* const quarters = reinterpret_cast<Pack<int, F::scale_packs>*>(staged.scales);
      start_copy(quarters + Tile::member(), this->next_scales(0) + first, exists);
    }
    this->advance();
  }

  __device__ __forceinline__ bool prepare(const Staged& staged, int block, unsigned int) {
    if (block > 0) return true;
    next = staged.own_codes(0);
    const auto not_zero = [&](int i) { return staged.own_codes(i).not_zero(); };
    return this->start_panel(staged.scales[Tile::member() / 4], not_zero);
  }

  __device__ __forceinline__ Runs<To> take(const Staged& staged, int block, unsigned int) {
    BlockCodes<F> codes = next;
    if (block < 3) next = staged.own_codes(block + 1);
    if constexpr (fast_path == FastPath::per_panel) {
      if (this->are_scales_usual) return this->decoded(codes, block, /*are_scales_usual=*/true);
      // Pinning the codes stops the compiler from hoisting work out of the two branches, so each
      // branch can overlap its multiplications with its other work.
#pragma unroll
      for (unsigned int& word : codes.packs[0].words) WarpgroupMma<To, Tile::rows>::pin(word);
    }
    return this->decoded(codes, block, this->is_in_usual_loop());
  }
};

template <class F>
struct FedPackedWeights : PackedWeights<F> {
  template <class Tile, class To>
  using Feed = IfElse<
      suits_warpgroups<Tile, To> && !Decoder<F, To>::is_scaled_afterwards,
      PanelsInStages<Tile, F, To>, PanelsInRegisters<Tile, F, To>>;
};

}  // namespace cuspec
