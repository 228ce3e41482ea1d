// Plain float32 kernels. Rushlight has already checked the shapes, and planned the results' memory.

#include <algorithm>
#include <cmath>
#include <limits>

#include "device.h"

namespace abacus {
namespace {

using rushlight::Output;
using rushlight::Scalar;
using rushlight::Tensor;
using rushlight::TensorMut;
using Sizes = std::vector<int64_t>;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Fills `out` with `source` broadcast to its shape, combined with what is there.
template <typename Combine>
void spread(const Tensor& source, const TensorMut& out, Combine combine) {
  Sizes strides(out.rank(), 0);
  for (int64_t axis = -source.rank(); axis < 0; ++axis) {
    if (source.size(axis) != 1) strides[out.rank() + axis] = source.stride(axis);
  }
  const float* from = floats(source);
  float* to = floats(out);
  walk(out.shape(), strides, [&](int64_t offset) {
    *to = combine(*to, from[offset]);
    ++to;
  });
}

template <typename Function>
void binary(const Tensor& left, const Tensor& right, Output result, Function function) {
  const TensorMut out = result.planned();
  spread(left, out, [](float, float value) { return value; });
  spread(right, out, function);
}

template <typename Function>
void unary(const Tensor& self, Output result, Function function) {
  const float* from = floats(self);
  std::transform(from, from + self.count(), floats(result.planned()), function);
}

void multiply(const float* left, const float* right, float* out, int64_t rows, int64_t depth,
              int64_t columns) {
  std::fill(out, out + rows * columns, 0.0f);
  for (int64_t row = 0; row < rows; ++row) {
    float* sums = out + row * columns;
    for (int64_t k = 0; k < depth; ++k) {
      const float factor = left[row * depth + k];
      const float* terms = right + k * columns;
      for (int64_t column = 0; column < columns; ++column) sums[column] += factor * terms[column];
    }
  }
}

// Where a window's taps fall along one axis. A list of one size holds for both axes.
struct Axis {
  Axis(size_t axis, const Sizes& strides, const Sizes& paddings, const Sizes& dilations)
      : stride(pick(strides, axis)),
        padding(pick(paddings, axis)),
        dilation(pick(dilations, axis)) {}

  static int64_t pick(const Sizes& sizes, size_t axis) {
    return sizes.at(sizes.size() == 1 ? 0 : axis);
  }
  int64_t at(int64_t window, int64_t tap) const {
    return window * stride - padding + tap * dilation;
  }

  int64_t stride, padding, dilation;
};

// Calls `visit` with the pixel that one tap sees in each window over a plane of `input`.
template <typename Visit>
void each_window(const Tensor& input, const float* plane, const Tensor& out, Axis down, Axis across,
                 int64_t tap_y, int64_t tap_x, float outside, Visit visit) {
  const int64_t height = input.size(-2), width = input.size(-1);
  const int64_t rows = out.size(-2), columns = out.size(-1);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t y = down.at(row, tap_y), x = across.at(column, tap_x);
      const bool is_inside = y >= 0 && y < height && x >= 0 && x < width;
      visit(row * columns + column, is_inside ? plane[y * width + x] : outside);
    }
  }
}

float normal_below(float x) { return 0.5f * std::erfc(-x * 0.70710678f); }

}  // namespace

void Kernels::add(const Tensor& self, const Tensor& other, Scalar alpha, Output result) {
  const auto scale = static_cast<float>(alpha.real());
  binary(self, other, result, [=](float left, float right) { return left + scale * right; });
}

void Kernels::mul(const Tensor& self, const Tensor& other, Output result) {
  binary(self, other, result, std::multiplies<float>());
}

void Kernels::relu(const Tensor& self, Output result) {
  unary(self, result, [](float x) { return x < 0 ? 0.0f : x; });
}

void Kernels::gelu(const Tensor& self, std::string_view, Output result) {
  unary(self, result, [](float x) { return x * normal_below(x); });
}

void backward_of_gelu(const Tensor& self, std::string_view, rushlight::Outcome result,
                      rushlight::Gradient grad_self) {
  if (!grad_self.is_needed()) return;
  const float* from = floats(self);
  std::transform(from, from + self.count(), floats(result.cotangent()), floats(grad_self.planned()),
                 [](float x, float cotangent) {
                   const float density = 0.39894228f * std::exp(-0.5f * x * x);
                   return cotangent * (normal_below(x) + x * density);
                 });
}

void Kernels::mm(const Tensor& self, const Tensor& mat2, Output result) {
  multiply(floats(self), floats(mat2), floats(result.planned()), self.size(0), self.size(1),
           mat2.size(1));
}

void Kernels::bmm(const Tensor& self, const Tensor& mat2, Output result) {
  const int64_t rows = self.size(1), depth = self.size(2), columns = mat2.size(2);
  const float *left = floats(self), *right = floats(mat2);
  float* out = floats(result.planned());
  for (int64_t batch = 0; batch < self.size(0); ++batch) {
    multiply(left + batch * rows * depth, right + batch * depth * columns,
             out + batch * rows * columns, rows, depth, columns);
  }
}

void Kernels::addmm(const Tensor& self, const Tensor& mat1, const Tensor& mat2, Scalar beta,
                    Scalar alpha, Output result) {
  const TensorMut out = result.planned();
  multiply(floats(mat1), floats(mat2), floats(out), mat1.size(0), mat1.size(1), mat2.size(1));
  const auto a = static_cast<float>(alpha.real()), b = static_cast<float>(beta.real());
  // A beta of zero hides even a NaN.
  spread(self, out,
         [=](float product, float term) { return a * product + (b == 0 ? 0 : b * term); });
}

void Kernels::convolution_symint(const Tensor& input, const Tensor& weight,
                                 const std::optional<Tensor>& bias, const Sizes& stride,
                                 const Sizes& padding, const Sizes& dilation, bool, const Sizes&,
                                 rushlight::SymInt groups, Output result) {
  const TensorMut out = result.planned();
  const Axis down(0, stride, padding, dilation), across(1, stride, padding, dilation);
  const int64_t filters = weight.size(0) / groups, channels = weight.size(1);
  const int64_t tap_columns = weight.size(3), taps = weight.size(2) * tap_columns;
  const int64_t depth = channels * taps, windows = out.size(2) * out.size(3);
  const float *pixels = floats(input), *weights = floats(weight);
  float* sums = floats(out);

  // Each group of each image is one product, of its filters and its unrolled windows.
  std::vector<float> unrolled(depth * windows);
  for (int64_t part = 0; part < input.size(0) * groups; ++part) {
    for (int64_t k = 0; k < depth; ++k) {
      const float* plane = pixels + (part * channels + k / taps) * input.size(2) * input.size(3);
      each_window(input, plane, out, down, across, k % taps / tap_columns, k % tap_columns, 0,
                  [&](int64_t window, float pixel) { unrolled[k * windows + window] = pixel; });
    }
    multiply(weights + part % groups * filters * depth, unrolled.data(),
             sums + part * filters * windows, filters, depth, windows);
  }
  if (!bias) return;
  const float* terms = floats(*bias);
  for (int64_t at = 0, count = out.count(); at < count; ++at) {
    sums[at] += terms[at / windows % (filters * groups)];
  }
}

// `ceil_mode` changes only the shape of the result.
void Kernels::max_pool2d(const Tensor& self, const Sizes& kernel_size, const Sizes& stride,
                         const Sizes& padding, const Sizes& dilation, bool, Output result) {
  const TensorMut out = result.planned();
  const Sizes& steps = stride.empty() ? kernel_size : stride;
  const Axis down(0, steps, padding, dilation), across(1, steps, padding, dilation);
  const int64_t tap_columns = Axis::pick(kernel_size, 1);
  const int64_t taps = Axis::pick(kernel_size, 0) * tap_columns;
  const int64_t windows = out.size(-2) * out.size(-1);
  const float* plane = floats(self);
  float* maxima = floats(out);
  std::fill(maxima, maxima + out.count(), -kInfinity);
  for (const float* end = maxima + out.count(); maxima != end; maxima += windows) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      each_window(self, plane, out, down, across, tap / tap_columns, tap % tap_columns, -kInfinity,
                  [&](int64_t window, float pixel) {
                    if (pixel > maxima[window] || std::isnan(pixel)) maxima[window] = pixel;
                  });
    }
    plane += self.size(-2) * self.size(-1);
  }
}

void Kernels::_softmax(const Tensor& self, int64_t dim, bool, Output result) {
  const float* from = floats(self);
  float* to = floats(result.planned());
  if (self.count() == 0) return;
  const int64_t length = self.rank() == 0 ? 1 : self.size(dim);
  const int64_t step = length == 1 ? 1 : self.stride(dim);
  for (int64_t line = 0; line < self.count() / length; ++line) {
    const int64_t first = line / step * step * length + line % step, end = first + length * step;
    float most = -kInfinity, sum = 0;
    for (int64_t at = first; at < end; at += step) most = std::max(most, from[at]);
    for (int64_t at = first; at < end; at += step) sum += to[at] = std::exp(from[at] - most);
    for (int64_t at = first; at < end; at += step) to[at] /= sum;
  }
}

void Kernels::native_batch_norm(const Tensor& input, const std::optional<Tensor>& weight,
                                const std::optional<Tensor>& bias,
                                const std::optional<Tensor>& running_mean,
                                const std::optional<Tensor>& running_var, bool, double, double eps,
                                Output result0, Output result1, Output result2) {
  // Outside training, the saved statistics are empty.
  result1.planned();
  result2.planned();
  const float *from = floats(input), *means = floats(running_mean.value());
  const float* variances = floats(running_var.value());
  const float *weights = weight ? floats(*weight) : nullptr,
              *terms = bias ? floats(*bias) : nullptr;
  float* to = floats(result0.planned());
  int64_t length = 1;
  for (int axis = 2; axis < input.rank(); ++axis) length *= input.size(axis);
  for (int64_t plane = 0; plane < input.size(0) * input.size(1); ++plane) {
    const int64_t channel = plane % input.size(1);
    const double scale = (weights ? weights[channel] : 1) / std::sqrt(variances[channel] + eps);
    const float mean = means[channel], term = terms ? terms[channel] : 0;
    for (int64_t at = 0; at < length; ++at)
      *to++ = static_cast<float>((*from++ - mean) * scale) + term;
  }
}

void Kernels::native_layer_norm(const Tensor& input, const Sizes& normalized_shape,
                                const std::optional<Tensor>& weight,
                                const std::optional<Tensor>& bias, double eps, Output result0,
                                Output result1, Output result2) {
  int64_t length = 1;
  for (int64_t size : normalized_shape) length *= size;
  const TensorMut out = result0.planned(), statistics = result1.planned();
  const float* from = floats(input);
  float *to = floats(out), *means = floats(statistics), *scales = floats(result2.planned());
  for (int64_t row = 0; row < statistics.count(); ++row, from += length, to += length) {
    double sum = 0, squares = 0;
    for (int64_t at = 0; at < length; ++at) sum += from[at];
    const double mean = sum / length;
    for (int64_t at = 0; at < length; ++at) squares += (from[at] - mean) * (from[at] - mean);
    const double scale = 1 / std::sqrt(squares / length + eps);
    for (int64_t at = 0; at < length; ++at) to[at] = static_cast<float>((from[at] - mean) * scale);
    means[row] = static_cast<float>(mean);
    scales[row] = static_cast<float>(scale);
  }
  if (weight) spread(*weight, out, std::multiplies<float>());
  if (bias) spread(*bias, out, std::plus<float>());
}

}  // namespace abacus
