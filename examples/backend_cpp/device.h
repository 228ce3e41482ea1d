// The device's memory, as its kernels reach it.

#pragma once

#include "AbacusNativeFunctions.h"

namespace abacus {

// These throw unless the tensor is float32, and lies within one block of the device's memory.
const float* floats(const rushlight::Tensor& tensor);
float* floats(const rushlight::TensorMut& tensor);

// Calls `visit` with the offset of each element in row-major order, given a stride for each axis.
template <typename Visit>
void walk(const std::vector<int64_t>& shape, const std::vector<int64_t>& strides, Visit&& visit,
          size_t axis = 0, int64_t offset = 0) {
  if (axis == shape.size()) return visit(offset);
  for (int64_t at = 0; at < shape[axis]; ++at) {
    walk(shape, strides, visit, axis + 1, offset + at * strides[axis]);
  }
}

}  // namespace abacus
