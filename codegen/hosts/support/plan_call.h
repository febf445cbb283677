// One call while its plan runs: the tensors and sizes by name, and the launches.
#pragma once

#include <cmath>
#include <cstring>
#include <memory_resource>
#include <utility>
#include <vector>

#include "enqueue.h"
#include "plan_values.h"

namespace cuspec::plans {
namespace {

class CallState;
using SizeFunction = Int (*)(const CallState&);

template <Int Size>
Int fixed(const CallState&) {
  return Size;
}

struct Tensor {
  bool exists = false;
  bool is_given = false;  // by the caller, so that it may overlap others
  Int source = 0;         // the host's handle for the array
  Int address = 0;
  Text dtype;
  Int item_bytes = 0;
  Shape shape;
  Shape strides;  // in elements

  Tensor viewed(const Shape& new_shape, const Shape& new_strides) const {
    return {exists, is_given, source, address, dtype, item_bytes, new_shape, new_strides};
  }
  Tensor retyped(Text new_dtype) const {
    return {exists, is_given, source, address, new_dtype, item_bytes, shape, strides};
  }
};

// A part of an operand's shape: a named axis, any number of them, or a derived size.
struct Dimension {
  Text name;
  bool is_several;
  Int multiple_of;
  SizeFunction size;
};

// A parameter of a kernel's record.
struct Operand {
  Text name, spec_name, role;
  Int size;  // its bytes in the kernel's list of arguments
  bool is_optional;
  Int zeroed;
  Text packing, stride_of, usage, read_as;
  Span<Dimension> shape;
  Text shape_text;
  SizeFunction count;  // its value if it is a count, and a workspace's elements
};

// A kernel's record.
struct Entry {
  Text name, file, spec, pattern, dtype, target;
  bool saturate;
  Span<Operand> operands;
  Span<Text> dtypes;  // of the operands
  Int columns, threads, elements_per_block, tile_rows, tile_columns, resident_blocks;
  SizeFunction blocks, cluster;
  bool is_dependent, batch_invariant;
  void (*entry_point)();
};

struct Op {
  Text name;
  Span<Entry> kernels;
  Text dtypes;
};

inline void check(cudaError_t error) {
  if (error != cudaSuccess) refuse(Reason::Cuda, "CUDA says: ", cudaGetErrorString(error));
}

inline Shape list_of(const Int* values, Int count) {
  if (count < 0 || count > most_axes || (count > 0 && !values)) {
    refuse(Reason::Shape, "a shape or a list needs from 0 to ", most_axes, " numbers");
  }
  Shape list;
  for (Int place = 0; place < count; ++place) list.push(values[place]);
  return list;
}

// A small map from names to values, searched linearly.
template <class Value>
class Names {
 public:
  explicit Names(std::pmr::memory_resource* memory) : pairs_(memory) { pairs_.reserve(8); }

  const Value* find(Text name) const {
    for (const auto& [known, value] : pairs_) {
      if (known.size() == name.size() && known[0] == name[0] && known == name) return &value;
    }
    return nullptr;
  }

  auto begin() const { return pairs_.begin(); }
  auto end() const { return pairs_.end(); }

  void set(Text name, const Value& value) {
    if (const Value* earlier = find(name)) return void(*const_cast<Value*>(earlier) = value);
    pairs_.emplace_back(name, value);
  }

 private:
  std::pmr::vector<std::pair<Text, Value>> pairs_;
};

struct Number {
  bool is_real;
  double real;
  Int integer;
};

// The bytes of a scalar argument, in the low end of a word.
inline Int scalar_word(Text name, Number number, Text dtype, bool must_be_exact) {
  Int word = number.integer;
  bool fits = true;
  if (dtype == "f64") {
    std::memcpy(&word, &number.real, sizeof number.real);
  } else if (dtype == "f32") {
    const auto narrow = static_cast<float>(number.real);
    fits = std::isfinite(narrow) == std::isfinite(number.real);
    fits = fits && (!must_be_exact || narrow == number.real);
    std::memcpy(&word, &narrow, sizeof narrow);
  } else {
    if (number.is_real) {  // a double of 2^53 or more may be a rounded integer
      fits = std::fabs(number.real) < 0x1p53 && std::floor(number.real) == number.real;
      word = fits ? static_cast<Int>(number.real) : 0;
    }
    const int bits = dtype == "bool" ? 1 : std::stoi(std::string(dtype.substr(1)));
    const Int lowest = dtype[0] != 'i' || bits == 64 ? 0 : -(Int{1} << (bits - 1));
    fits = fits && (bits == 64 || (word >= lowest && word < lowest + (Int{1} << bits)));
  }
  if (!fits) refuse(Reason::Argument, name, " does not fit ", dtype);
  return word;
}

class CallState {
 public:
  const Span<Entry> kernels;
  const Text dtypes;

  explicit CallState(const Op& op) : kernels(op.kernels), dtypes(op.dtypes) {}

  const Tensor& tensor(Text name) const {
    static const Tensor absent;
    const Tensor* found = tensors_.find(name);
    return found ? *found : absent;
  }
  void put(Text name, const Tensor& value) { tensors_.set(name, value); }

  bool knows(Text name) const { return sizes_.find(name); }
  Shape axes(Text name) const { return knows(name) ? *sizes_.find(name) : Shape{0}; }
  Int size(Text name) const {
    const Shape* found = sizes_.find(name);
    return found ? product(*found) : 0;
  }
  void set_axes(Text name, const Shape& shape) { sizes_.set(name, shape); }

  void set_scalar(Text name, double value) { scalars_.set(name, {true, value, 0}); }
  void set_scalar(Text name, Int value) { scalars_.set(name, {false, double(value), value}); }
  void set_scalar(Text name, bool value) { set_scalar(name, Int{value}); }

  // Appends eight bytes to a struct or scalar argument that the plan builds.
  void add_word(Text name, Int word) {
    words_.reserve(32);
    words_.emplace_back(name, word);
  }

  virtual bool can_copy() const { return true; }
  virtual void copy(Text name) = 0;
  virtual void allocate(Text name, Text dtype, Shape shape) = 0;
  virtual void scratch(Text name, Text dtype, Int count, Int zeroed) = 0;
  void outputs_are_known() {}

  void start(const Entry& kernel, Int blocks, Int cluster) {
    Int length = 0;
    for (const Operand& operand : kernel.operands) length += (operand.size + 7) / 8;
    void** const addresses = new_array<void*>(kernel.operands.size());
    Int* next = new_array<Int>(length);
    for (Int place = 0; place < kernel.operands.size(); ++place) {
      addresses[place] = next;
      write_argument(kernel.operands[place], kernel.dtypes[place], next);
      next += (kernel.operands[place].size + 7) / 8;
    }
    if (!launches_) return;
    check(
        cuspec::detail::enqueue(
            reinterpret_cast<const void*>(kernel.entry_point), static_cast<size_t>(blocks),
            static_cast<size_t>(cluster), static_cast<unsigned int>(kernel.threads),
            kernel.is_dependent, stream_, addresses));
  }

 protected:
  ~CallState() = default;

  void zero(Int address, Int bytes) const {
    if (!launches_ || bytes == 0) return;
    check(cudaMemsetAsync(reinterpret_cast<void*>(address), 0, size_t(bytes), stream_));
  }

  cudaStream_t stream_ = nullptr;
  bool launches_ = true;
  // The call's containers live in this buffer, so that a typical call does not use the heap.
  char space_[8192];
  std::pmr::monotonic_buffer_resource memory_{space_, sizeof space_};
  Names<Tensor> tensors_{&memory_};

 private:
  // Zeroed, and freed with the call: a refusal may skip a vector's destructor.
  template <class T>
  T* new_array(Int count) {
    const auto bytes = static_cast<size_t>(count) * sizeof(T);
    return static_cast<T*>(std::memset(memory_.allocate(bytes, alignof(T)), 0, bytes));
  }

  void write_argument(const Operand& operand, Text dtype, Int* words) const {
    if (operand.role == "count") {
      *words = operand.count(*this);
    } else if (operand.role != "scalar" && operand.role != "struct") {
      *words = tensor(operand.name).address;
    } else if (operand.role == "scalar" && scalars_.find(operand.name)) {
      const Number number = *scalars_.find(operand.name);
      const bool is_converted = !operand.read_as.empty();
      if (is_converted) scalar_word(operand.spec_name, number, operand.read_as, true);
      *words = scalar_word(operand.spec_name, number, dtype, is_converted);
    } else {
      for (const auto& [name, word] : words_) {
        if (name == operand.name) *words++ = word;
      }
    }
  }

  Names<Shape> sizes_{&memory_};
  Names<Number> scalars_{&memory_};
  std::pmr::vector<std::pair<Text, Int>> words_{&memory_};
};

}  // namespace
}  // namespace cuspec::plans
