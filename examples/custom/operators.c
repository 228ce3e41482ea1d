// The detector's operators, as a plugin.
//
// cc -shared -fPIC -O2 -Icrates/capi/include examples/custom/operators.c -o libdemo.so -lm

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "rushlight.h"

#define FUNCTION(name) ((RushlightFunction){name, NULL, __FILE__, __LINE__})

static const DLDataType INT64 = {kDLInt, 64, 1};

// Reads an argument that must be a float32 tensor, with `ndim` axes unless that is -1.
static bool floats(const RushlightHost *host, RushlightCall *call, size_t position, int ndim,
                   DLTensor *tensor) {
  RushlightValue value;
  if (!host->argument(call, position, &value)) return false;
  *tensor = value.tensor;
  if (tensor->dtype.code != kDLFloat || tensor->dtype.bits != 32) {
    return host->fail(call, "only float32 is supported");
  }
  return ndim == -1 || tensor->ndim == ndim || host->fail(call, "a tensor has the wrong rank");
}

static int64_t count(const DLTensor *tensor) {
  int64_t product = 1;
  for (int axis = 0; axis < tensor->ndim; axis++) product *= tensor->shape[axis];
  return product;
}

static bool soft_clip(const RushlightHost *host, RushlightCall *call, void *data) {
  DLTensor x, out;
  RushlightValue limit;
  if (!floats(host, call, 0, -1, &x) || !host->argument(call, 1, &limit)) return false;
  if (!host->new_output(call, 0, x.dtype, x.ndim, x.shape, &out)) return false;
  for (int64_t at = 0, end = count(&x); at < end; at++) {
    ((float *)out.data)[at] = limit.real * tanh(((float *)x.data)[at] / limit.real);
  }
  return true;
}

// Backward sees the arguments and the results anyway.
static bool save_nothing(const RushlightHost *host, RushlightCall *call, void *data) {
  return true;
}

static bool soft_clip_backward(const RushlightHost *host, RushlightCall *call, void *data) {
  RushlightValue limit, clipped, cotangent;
  DLTensor gradient;
  if (!host->argument(call, 1, &limit) || !host->result(call, 0, &clipped)) return false;
  if (!host->cotangent(call, 0, &cotangent) || !host->gradient(call, 0, 0, &gradient)) return false;
  for (int64_t at = 0, end = count(&gradient); at < end; at++) {
    double ratio = ((float *)clipped.tensor.data)[at] / limit.real;
    ((float *)gradient.data)[at] = ((float *)cotangent.tensor.data)[at] * (1 - ratio * ratio);
  }
  return true;
}

static bool row_median_shapes(const RushlightHost *host, RushlightCall *call, void *data) {
  DLTensor x;
  if (!floats(host, call, 0, 2, &x)) return false;
  if (x.shape[1] == 0) return host->fail(call, "an empty row has no median");
  return host->declare(call, 0, x.dtype, 1, x.shape) &&
         host->reserve(call, x.shape[1] * sizeof(float));
}

static int ascending(const void *a, const void *b) {
  return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static bool row_median(const RushlightHost *host, RushlightCall *call, void *data) {
  DLTensor x, out;
  void *sorted;
  size_t bytes;
  if (!floats(host, call, 0, 2, &x) || !host->output(call, 0, &out)) return false;
  if (!host->scratch(call, &sorted, &bytes)) return false;
  for (int64_t row = 0, length = x.shape[1]; row < x.shape[0]; row++) {
    memcpy(sorted, (float *)x.data + row * length, bytes);
    qsort(sorted, length, sizeof(float), ascending);
    ((float *)out.data)[row] = ((float *)sorted)[(length - 1) / 2];
  }
  return true;
}

static bool accumulate(const RushlightHost *host, RushlightCall *call, void *data) {
  DLTensor total, x;
  RushlightValue decay;
  if (!floats(host, call, 0, 1, &total) || !floats(host, call, 1, 2, &x)) return false;
  if (!host->argument(call, 2, &decay)) return false;
  if (total.shape[0] != x.shape[1]) return host->fail(call, "the rows are not as long as the total");
  for (int64_t column = 0; column < x.shape[1]; column++) {
    float *sum = (float *)total.data + column;
    *sum *= decay.real;
    for (int64_t row = 0; row < x.shape[0]; row++) {
      *sum += ((float *)x.data)[row * x.shape[1] + column];
    }
  }
  return true;
}

static bool is_peak(const float *x) { return x[0] > x[-1] && x[0] > x[1]; }

static bool peaks(const RushlightHost *host, RushlightCall *call, void *data) {
  DLTensor x, out;
  int64_t found = 0;
  if (!floats(host, call, 0, 1, &x)) return false;
  for (int64_t at = 1; at + 1 < x.shape[0]; at++) found += is_peak((float *)x.data + at);
  if (!host->new_output(call, 0, INT64, 1, &found, &out)) return false;
  int64_t *next = out.data;
  for (int64_t at = 1; at + 1 < x.shape[0]; at++) {
    if (is_peak((float *)x.data + at)) *next++ = at;
  }
  return true;
}

// A step that fails fails the whole load, so none is checked here.
static bool load(const RushlightHost *host, RushlightRegistry *registry) {
#define DEFINE(schema) host->define(registry, schema, RUSHLIGHT_ORDER_ROW_MAJOR, __FILE__, __LINE__)
  DEFINE("demo::soft_clip(Tensor x, float limit=1.0) -> Tensor");
  host->kernel(registry, "demo::soft_clip", "cpu", FUNCTION(soft_clip));
  host->save_for_backward(registry, "demo::soft_clip", FUNCTION(save_nothing));
  host->backward(registry, "demo::soft_clip", NULL, 0, FUNCTION(soft_clip_backward));

  DEFINE("demo::row_median(Tensor x) -> Tensor");
  host->abstract_kernel(registry, "demo::row_median", FUNCTION(row_median_shapes));
  host->kernel(registry, "demo::row_median", "cpu", FUNCTION(row_median));

  DEFINE("demo::accumulate(Tensor(a!) total, Tensor x, float decay=0.5) -> ()");
  host->kernel(registry, "demo::accumulate", "cpu", FUNCTION(accumulate));

  DEFINE("demo::peaks(Tensor x) -> Tensor");
  return host->kernel(registry, "demo::peaks", "cpu", FUNCTION(peaks));
}

RUSHLIGHT_PLUGIN(load)
