// candle's mixture-of-experts product on GGUF weights, (experts, columns, depth), with f32 results.
#include "../cuspec/candle_moe.cuh"
#include "../cuspec/gguf_weights.cuh"

namespace {

using namespace cuspec;
using Shape = Tile<64, 128>;

template <class T>
__global__ void __launch_bounds__(Shape::threads) quantized_experts(
    candle::Routing routing, const void* x, gguf::Type type, const unsigned char* tensor,
    void* out) {
  const size_t columns = routing.columns, depth = routing.depth;
  const auto weights_at = [&](size_t expert, size_t column) {
    const size_t start = (expert * columns + column) * depth;
    return gguf::Weights{{}, type, tensor, start, depth, live_columns(column, columns)};
  };
  candle::mix_experts<Shape>(routing, static_cast<const T*>(x), weights_at, out, OutputType::f32);
}

}  // namespace

extern "C" void moe_gemm_gguf_prefill(
    const void* x, const unsigned char* tensor, const int* rows, const int* experts_of,
    const float* routing_weights, void* out, int experts, int top_k, int count, int columns,
    int depth, int is_bf16, int type, void* stream) {
  if (count == 0 || columns == 0) return;
  const candle::Routing routing{rows,  experts_of, routing_weights, experts,
                                top_k, count,      columns,         depth};
  const auto kernel = is_bf16 ? quantized_experts<__nv_bfloat16> : quantized_experts<__half>;
  kernel<<<routing.blocks<Shape>(), Shape::threads, 0, cudaStream_t(stream)>>>(
      routing, x, static_cast<gguf::Type>(type), tensor, out);
}
