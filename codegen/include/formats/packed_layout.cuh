// Weights whose codes share scales, and the layout that pack_weights gives them.
//
// Every 32 columns (rows of the checkpoint) make a strip, which one warp reads. A strip is a
// sequence of panels that each cover 128 of the depth, and is padded with zeros in both dimensions.
// In packs of 16 bytes:
//   a panel  codes[4 blocks of 32][code_packs][32 lanes], and then scales[8 quads][scale_packs]
//   a strip  its panels, and then, if the format has factors, a float for each column
// Lane 4g + t has columns 4g to 4g + 3; the four lanes with one g are a quad. From each block the
// lane has the pairs of weights that start at 2t, 2t + 8, 2t + 16 and 2t + 24, which is the order
// of the tensor cores' fragments.
#pragma once

#include "collective.cuh"

namespace cuspec {

constexpr unsigned int strip_columns = 32, panel_depth = 128;

enum class TensorScale { none, present };

// One scale covers Group weights along the depth, or the entire depth if Group is 0, in each of
// GroupColumns columns. A Scale of unsigned char is e8m0.
template <class CodeType, class ScaleType, int Group, int GroupColumns, TensorScale tensor_scale>
struct BlockFormat {
  using Code = CodeType;
  using Scale = ScaleType;

  static constexpr int group = Group, group_columns = GroupColumns;
  static constexpr bool has_tensor_scale = tensor_scale == TensorScale::present;
  // A factor multiplies a column's finished sum.
  static constexpr bool has_factors = has_tensor_scale || Group == 0;

  static constexpr bool is_invariant = false;  // see InvariantFormat

  static constexpr int code_bits = 1 + Format<Code>::exponent_bits + Format<Code>::mantissa_bits;
  static constexpr int code_packs = code_bits / 4;
  // A quad's scales are ordered by group, and within a group by column.
  static constexpr int scale_packs =
      Group ? sizeof(Scale) * panel_depth / (Group ? Group : 1) / 4 : 0;
  static constexpr int first_scale_pack = 4 * code_packs * 32;
  static constexpr int panel_packs = first_scale_pack + 8 * scale_packs;

  static __device__ __forceinline__ size_t first_factor_pack(size_t depth) {
    return divide_up(depth, panel_depth) * panel_packs;
  }
  static __device__ __forceinline__ size_t strip_packs(size_t depth) {
    return first_factor_pack(depth) + (has_factors ? 8 : 0);
  }
};

// For a product in which a row's bits depend on neither the other rows nor its alignment.
template <class F>
struct InvariantFormat : F {
  static constexpr bool is_invariant = true;
};

}  // namespace cuspec
