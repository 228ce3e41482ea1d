// One call of a plugin's function: its arguments, results and gradients.

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "rushlight_values.h"

namespace rushlight {

// Thrown when rushlight has refused a request, and has itself recorded why.
struct Refused {};

inline void require(bool granted) {
  if (!granted) throw Refused{};
}

class Output;
class Outcome;
class Gradient;

// It, and all that it gives, last until the function returns.
class Call {
 public:
  Call(const RushlightHost* host, RushlightCall* raw) : host_(host), raw_(raw) {}

  // Such as `aten::add.Tensor`.
  std::string_view name() const { return host_->name(raw_); }
  size_t argument_count() const { return host_->argument_count(raw_); }
  size_t result_count() const { return host_->result_count(raw_); }

  // T is any type that a generated declaration has.
  template <typename T>
  T argument(size_t position) const {
    Value value;
    require(host_->argument(raw_, position, &value));
    return read(value, position, static_cast<T*>(nullptr));
  }

  // Describes a result.
  template <typename T = Tensor>
  T result(size_t index) const {
    Value value;
    require(host_->result(raw_, index, &value));
    return read(value, 0, static_cast<T*>(nullptr));
  }

  // The tensors in one argument: itself, the items of a list, or none.
  std::vector<Tensor> tensors(size_t position) const {
    const Value value = argument<Value>(position);
    const bool is_list = value.kind == RUSHLIGHT_KIND_LIST;
    std::vector<Tensor> tensors;
    for (const Value& item :
         is_list ? argument<std::vector<Value>>(position) : std::vector{value}) {
      if (item.kind == RUSHLIGHT_KIND_TENSOR)
        tensors.emplace_back(item.tensor, item.id, item.is_constant);
    }
    return tensors;
  }

  // Whether every tensor among the arguments and results has this dtype.
  bool is_all(DType dtype) const {
    for (size_t position = 0; position < argument_count(); ++position) {
      for (const Tensor& tensor : tensors(position)) {
        if (tensor.dtype() != dtype) return false;
      }
    }
    for (size_t index = 0; index < result_count(); ++index) {
      const Value value = result<Value>(index);
      if (value.kind == RUSHLIGHT_KIND_TENSOR && DType{value.tensor.dtype} != dtype) return false;
    }
    return true;
  }

  Output output(size_t index) const;
  std::vector<Output> outputs() const;

  // In a backward kernel.
  Outcome outcome(size_t index) const;
  std::vector<Outcome> outcomes() const;
  Gradient gradient(size_t position) const;
  std::vector<Gradient> gradients(size_t position) const;

  // In an abstract kernel: gives a result its dtype and shape.
  void declare(size_t index, DType dtype, const std::vector<int64_t>& shape) const {
    require(
        host_->declare(raw_, index, dtype.raw, static_cast<int32_t>(shape.size()), shape.data()));
  }

  // In `compile`: the subgraph's operators, in an order in which they can run.
  std::vector<Call> nodes() const {
    std::vector<Call> nodes;
    while (RushlightCall* node = host_->node(raw_, nodes.size())) nodes.emplace_back(host_, node);
    return nodes;
  }

  // For the rest of the ABI.
  const RushlightHost* host() const { return host_; }
  RushlightCall* raw() const { return raw_; }

 private:
  static void expect(bool matches, const Value& value, const char* wanted) {
    if (matches) return;
    const bool varies = value.kind == RUSHLIGHT_KIND_UNKNOWN;
    throw std::runtime_error(std::string("a value was read as ") + wanted +
                             (varies ? ", but changes from run to run" : ", which it is not"));
  }

  static bool is_integer(const Value& value) {
    return value.kind == RUSHLIGHT_KIND_INT || value.kind == RUSHLIGHT_KIND_BOOL;
  }

  static bool is_real(const Value& value) {
    return is_integer(value) || value.kind == RUSHLIGHT_KIND_FLOAT;
  }

  // The last parameter only picks the type.
  template <typename T>
  T read(const Value& value, size_t, T*) const {
    if constexpr (std::is_base_of_v<Tensor, T>) {
      expect(value.kind == RUSHLIGHT_KIND_TENSOR, value, "a tensor");
      return T(value.tensor, value.id, value.is_constant);
    } else if constexpr (std::is_same_v<T, int64_t> || std::is_same_v<T, bool>) {
      expect(is_integer(value), value, "an integer");
      return static_cast<T>(value.integer);
    } else if constexpr (std::is_same_v<T, double>) {
      expect(is_real(value), value, "a real number");
      return value.real;
    } else if constexpr (std::is_same_v<T, Scalar>) {
      expect(is_real(value) || value.kind == RUSHLIGHT_KIND_COMPLEX, value, "a number");
      return Scalar(value);
    } else if constexpr (std::is_same_v<T, std::string_view>) {
      expect(value.kind == RUSHLIGHT_KIND_TEXT, value, "text");
      return value.text;
    } else if constexpr (std::is_same_v<T, DType>) {
      expect(value.kind == RUSHLIGHT_KIND_DTYPE, value, "a dtype");
      return {value.dtype};
    } else {
      return value;
    }
  }

  template <typename T>
  std::optional<T> read(const Value& value, size_t position, std::optional<T>*) const {
    if (value.kind == RUSHLIGHT_KIND_NONE) return std::nullopt;
    return read(value, position, static_cast<T*>(nullptr));
  }

  template <typename T>
  std::vector<T> read(const Value& value, size_t position, std::vector<T>*) const {
    expect(value.kind == RUSHLIGHT_KIND_LIST, value, "a list");
    std::vector<T> items;
    items.reserve(value.count);
    for (size_t index = 0; index < value.count; ++index) {
      Value item;
      require(host_->item(raw_, position, index, &item));
      items.push_back(read(item, position, static_cast<T*>(nullptr)));
    }
    return items;
  }

  const RushlightHost* host_;
  RushlightCall* raw_;
};

// A result that a kernel must give, by one of these functions.
class Output {
 public:
  Output(Call call, size_t index) : call_(call), index_(index) {}

  // False for a result that this call does not have, such as a gradient that is masked out.
  bool is_present() const { return call_.result<Value>(index_).kind != RUSHLIGHT_KIND_NONE; }

  // The memory that was planned for it.
  TensorMut planned() const {
    DLTensor tensor;
    require(call_.host()->output(call_.raw(), index_, &tensor));
    return TensorMut(tensor);
  }

  // Memory for a result whose shape depends on data.
  TensorMut sized(DType dtype, const std::vector<int64_t>& shape) const {
    DLTensor tensor;
    const auto rank = static_cast<int32_t>(shape.size());
    require(call_.host()->new_output(call_.raw(), index_, dtype.raw, rank, shape.data(), &tensor));
    return TensorMut(tensor);
  }

  // For a result that is a number.
  template <typename T>
  void set(T number) const {
    Value value{};
    value.real = static_cast<double>(number);
    if constexpr (std::is_integral_v<T>) {
      value.kind = std::is_same_v<T, bool> ? RUSHLIGHT_KIND_BOOL : RUSHLIGHT_KIND_INT;
      value.integer = number;
    } else {
      value.kind = RUSHLIGHT_KIND_FLOAT;
    }
    require(call_.host()->set_number(call_.raw(), index_, &value));
  }

 private:
  Call call_;
  size_t index_;
};

// A result of the forward kernel, as the backward one sees it.
class Outcome {
 public:
  Outcome(Call call, size_t index) : call_(call), index_(index) {}

  Tensor value() const { return call_.result(index_); }

  // Its gradient, which is zeros if the result is unused.
  Tensor cotangent() const {
    Value value;
    require(call_.host()->cotangent(call_.raw(), index_, &value));
    if (value.kind != RUSHLIGHT_KIND_TENSOR) throw std::runtime_error("the result has no gradient");
    return Tensor(value.tensor);
  }

 private:
  Call call_;
  size_t index_;
};

// The gradient of a tensor argument. If it is needed, the kernel must call `planned` or `zero`.
class Gradient {
 public:
  Gradient(Call call, size_t position, size_t index, bool is_tensor)
      : call_(call),
        position_(position),
        index_(index),
        is_needed_(is_tensor && call.host()->needs_gradient(call.raw(), position, index)) {
    if (is_tensor && !is_needed_) require(call.host()->no_gradient(call.raw(), position, index));
  }

  bool is_needed() const { return is_needed_; }

  // The memory to fill.
  TensorMut planned() const {
    if (!is_needed_) throw std::runtime_error("the gradient is not needed, and has no memory");
    DLTensor tensor;
    require(call_.host()->gradient(call_.raw(), position_, index_, &tensor));
    return TensorMut(tensor);
  }

  void zero() const {
    if (is_needed_) require(call_.host()->no_gradient(call_.raw(), position_, index_));
  }

 private:
  Call call_;
  size_t position_;
  size_t index_;
  bool is_needed_;
};

inline Output Call::output(size_t index) const { return {*this, index}; }

inline std::vector<Output> Call::outputs() const {
  std::vector<Output> all;
  while (all.size() < result_count()) all.push_back(output(all.size()));
  return all;
}

inline Outcome Call::outcome(size_t index) const { return {*this, index}; }

inline std::vector<Outcome> Call::outcomes() const {
  std::vector<Outcome> all;
  while (all.size() < result_count()) all.push_back(outcome(all.size()));
  return all;
}

inline Gradient Call::gradient(size_t position) const {
  return {*this, position, 0, argument<Value>(position).kind == RUSHLIGHT_KIND_TENSOR};
}

inline std::vector<Gradient> Call::gradients(size_t position) const {
  const auto items = argument<std::optional<std::vector<Value>>>(position);
  std::vector<Gradient> all;
  for (const Value& item : items.value_or(std::vector<Value>())) {
    all.push_back({*this, position, all.size(), item.kind == RUSHLIGHT_KIND_TENSOR});
  }
  return all;
}

}  // namespace rushlight
