// C as the host of a plan. It allocates no device memory, so it refuses what would need a copy.
#pragma once

#include "plans.h"

namespace cuspec::plans {
namespace {

struct DlpackType {
  Text name;
  int code, bits;
};

template <class Context>
class CCall final : public CallState {
 public:
  CCall(const Op& op, const Context& context, Span<DlpackType> types)
      : CallState(op), context_(context), types_(types) {
    stream_ = static_cast<cudaStream_t>(context.stream);
    launches_ = !context.workspace_needed;
  }

  Int workspace_used() const { return used_; }

  template <class DlTensor>
  void give(Text name, const DlTensor* given) {
    if (!given) return;
    Tensor view;
    const auto [code, bits, lanes] = given->dtype;
    const bool is_packed = bits < 8;
    if (is_packed && !(code == dlpack_fp4 && bits == 4 && takes_pairs(name))) {
      refuse(
          Reason::Dtype, name, " is packed, and this op needs a byte for each value; ",
          "if each has one, see FromDlpack in ops.h");
    }
    for (const DlpackType& type : types_) {
      if (type.code == code && type.bits == bits && lanes == 1) view.dtype = type.name;
    }
    if (is_packed && (lanes == 1 || lanes == 2)) view.dtype = "u8";
    if (view.dtype.empty()) refuse(Reason::Dtype, name, " has a dtype that ops.h does not list");
    view.exists = true;
    view.is_given = given->data != nullptr;
    view.address = reinterpret_cast<Int>(given->data) + static_cast<Int>(given->byte_offset);
    view.item_bytes = is_packed ? 1 : bits / 8;
    view.shape = list_of(given->shape, given->ndim);
    require_measurable(name, view.shape);
    view.strides = given->strides ? list_of(given->strides, given->ndim) : row_major(view.shape);
    require_reachable(name, view);
    if (is_packed && lanes == 1) view = in_pairs(name, view);
    if (launches_ && product(view.shape) != 0) {
      if (!given->data) refuse(Reason::Argument, name, " has no data");
      require_device(name, given->device.device_type, given->device.device_id);
    }
    put(name, view);
  }

  template <class Numbers>
  static Shape list(Numbers numbers) {
    return list_of(numbers.values, numbers.count);
  }

  bool can_copy() const override { return false; }

  void copy(Text name) override {
    refuse(Reason::Layout, name, " must be dense here, and lie apart from the outputs");
  }

  void allocate(Text name, Text, Shape) override {
    if (!tensor(name).exists) refuse(Reason::Argument, "it needs '", name, "'");
    refuse(Reason::Layout, name, " must be dense here, and lie apart from the inputs");
  }

  void scratch(Text name, Text dtype, Int count, Int zeroed) override {
    Int item_bytes = 0;
    for (const DlpackType& type : types_) {
      if (type.name == dtype) item_bytes = type.bits / 8;
    }
    const Int start = reinterpret_cast<Int>(context_.workspace), address = start + used_;
    used_ += divide_up(count * item_bytes, alignment) * alignment;
    const size_t available = context_.workspace ? context_.workspace_bytes : 0;
    if (launches_ && static_cast<size_t>(used_) > available) {
      refuse(
          Reason::Workspace, "the workspace has ", static_cast<Int>(available),
          " bytes, and it needs at least ", used_);
    }
    if (launches_ && address % alignment != 0) {
      refuse(Reason::Workspace, "the workspace must be aligned to ", alignment, " bytes");
    }
    const Tensor used{true, true, 0, start, "u8", 1, {used_}, {1}};
    for (const auto& [other, array] : tensors_) {
      if (launches_ && overlaps(used, array)) {
        refuse(Reason::Workspace, "the workspace overlaps ", other);
      }
    }
    put(name, {true, false, 0, address, dtype, item_bytes, {count}, {1}});
    zero(address, zeroed * item_bytes);
  }

 private:
  static constexpr Int alignment = 16;
  static constexpr int dlpack_fp4 = 17;

  // Whether the op has fp4 values two to a byte in this argument.
  bool takes_pairs(Text name) const {
    for (const Entry& kernel : kernels) {
      if (name == "codes" && (kernel.dtype == "f4e2m1" || kernel.target == "f4e2m1")) return true;
      for (const Operand& operand : kernel.operands) {
        if (operand.name == name && operand.packing == "f4e2m1x2") return true;
      }
    }
    return false;
  }

  // From a shape and strides that count fp4 values, to those that count bytes.
  static Tensor in_pairs(Text name, const Tensor& view) {
    bool are_paired = view.shape.size() > 0 && view.shape[-1] % 2 == 0 && view.strides[-1] == 1;
    Shape strides;
    for (Int axis = 0; axis < view.shape.size() - 1; ++axis) {
      are_paired = are_paired && (view.strides[axis] % 2 == 0 || view.shape[axis] <= 1);
      strides.push(view.strides[axis] / 2);
    }
    if (!are_paired) refuse(Reason::Layout, "each row of ", name, " must fill whole bytes");
    return view.viewed(view.shape.before(-1) + Shape{view.shape[-1] / 2}, strides + Shape{1});
  }

  static void require_device(Text name, int type, int id) {
    constexpr int unstated = 0, gpu = 2, pinned = 3, managed = 13;  // DLPack's DLDeviceType
    if (type == unstated || type == pinned || type == managed) return;
    int current = 0;
    if (type == gpu) check(cudaGetDevice(&current));
    if (type != gpu || id != current) refuse(Reason::Argument, name, " is not on the current GPU");
  }

  const Context& context_;
  const Span<DlpackType> types_;
  Int used_ = 0;
};

template <class Status, class Context, class Plan>
Status run(const Op& op, const Context* context, Span<DlpackType> types, Plan plan) noexcept {
  Status status{};
  const Context usual{};
  CCall<Context> call(op, context ? *context : usual, types);
  attempt(
      [&] { plan(call); },
      [&](const Refusal& refusal) {
        status.code = static_cast<int>(refusal.reason);
        const std::string message = shown(op.name) + ": " + refusal.what();
        message.copy(status.message, sizeof status.message - 1);
      });
  if (status.code == 0 && context && context->workspace_needed) {
    *context->workspace_needed = static_cast<size_t>(call.workspace_used());
  }
  return status;
}

}  // namespace
}  // namespace cuspec::plans
