// What a kernel's arguments are made of.

#pragma once

#include <complex>
#include <cstdint>
#include <stdexcept>
#include <vector>

#include "rushlight.h"

namespace rushlight {

// An argument as the ABI has it, for the types that have no class here.
using Value = RushlightValue;

// Every size is known by the time that a kernel runs.
using SymInt = int64_t;

struct DType {
  DLDataType raw;

  size_t size() const { return raw.bits / 8; }
  bool operator==(DType other) const {
    return raw.code == other.raw.code && raw.bits == other.raw.bits;
  }
  bool operator!=(DType other) const { return !(*this == other); }
};

inline constexpr DType kBool{{kDLBool, 8, 1}};
inline constexpr DType kInt32{{kDLInt, 32, 1}};
inline constexpr DType kInt64{{kDLInt, 64, 1}};
inline constexpr DType kBFloat16{{kDLBfloat, 16, 1}};
inline constexpr DType kFloat16{{kDLFloat, 16, 1}};
inline constexpr DType kFloat32{{kDLFloat, 32, 1}};
inline constexpr DType kFloat64{{kDLFloat, 64, 1}};

// A boolean, an integer, a real or a complex number.
class Scalar {
 public:
  explicit Scalar(const Value& value) : value_(value) {}

  RushlightKind kind() const { return value_.kind; }
  std::complex<double> complex() const { return {value_.real, value_.imaginary}; }

  double real() const {
    if (kind() == RUSHLIGHT_KIND_COMPLEX) throw std::runtime_error("the number is complex");
    return value_.real;
  }

  int64_t integer() const {
    if (kind() != RUSHLIGHT_KIND_INT && kind() != RUSHLIGHT_KIND_BOOL) {
      throw std::runtime_error("the number is not an integer");
    }
    return value_.integer;
  }

 private:
  Value value_;
};

// A tensor to read. It lasts as long as its call, and is row-major except in `gather`.
class Tensor {
 public:
  explicit Tensor(const DLTensor& raw, size_t id = 0, bool is_constant = false)
      : raw_(raw), id_(id), is_constant_(is_constant) {}

  // In the device's memory. It is null where a call is only described.
  const void* address() const { return raw_.data; }
  DType dtype() const { return {raw_.dtype}; }
  int device() const { return raw_.device.device_id; }
  int rank() const { return raw_.ndim; }
  std::vector<int64_t> shape() const { return {raw_.shape, raw_.shape + raw_.ndim}; }

  // A negative axis counts from the end.
  int64_t size(int64_t axis) const { return raw_.shape[checked(axis)]; }

  // In elements.
  int64_t stride(int64_t axis) const {
    if (raw_.strides == nullptr) throw std::runtime_error("the tensor has no strides yet");
    return raw_.strides[checked(axis)];
  }

  int64_t count() const {
    int64_t count = 1;
    for (int axis = 0; axis < raw_.ndim; ++axis) count *= raw_.shape[axis];
    return count;
  }

  // In a subgraph, a number that this tensor alone has.
  size_t id() const { return id_; }
  // In a subgraph, whether it is an input that never changes.
  bool is_constant() const { return is_constant_; }
  const DLTensor& raw() const { return raw_; }

 private:
  int64_t checked(int64_t axis) const {
    if (axis < -rank() || axis >= rank()) throw std::out_of_range("the tensor has no such axis");
    return axis < 0 ? axis + rank() : axis;
  }

  DLTensor raw_;
  size_t id_;
  bool is_constant_;
};

// A tensor to write.
class TensorMut : public Tensor {
 public:
  using Tensor::Tensor;

  void* address() const { return raw().data; }
};

}  // namespace rushlight
