// A custom operator whose only kernel is for CUDA. It leaves its work on the default stream.

#include "rushlight.h"

int cuMemcpyDtoDAsync_v2(void *to, const void *from, size_t bytes, void *stream);

static bool rotate(const RushlightHost *host, RushlightCall *call, void *data) {
  RushlightValue x;
  DLTensor out;
  if (!host->argument(call, 0, &x) || !host->output(call, 0, &out)) return false;
  if (out.device.device_type != 2) return host->fail(call, "the result is not on a CUDA device");
  float *from = x.tensor.data, *to = out.data;
  int64_t last = out.shape[0] - 1;
  return cuMemcpyDtoDAsync_v2(to + 1, from, last * sizeof(float), NULL) == 0 &&
         cuMemcpyDtoDAsync_v2(to, from + last, sizeof(float), NULL) == 0;
}

static bool load(const RushlightHost *host, RushlightRegistry *registry) {
  const char *schema = "on_gpu::rotate(Tensor x) -> Tensor";
  RushlightFunction kernel = {rotate, NULL, __FILE__, __LINE__};
  return host->define(registry, schema, RUSHLIGHT_ORDER_ROW_MAJOR, __FILE__, __LINE__) &&
         host->kernel(registry, "on_gpu::rotate", "cuda", kernel);
}

RUSHLIGHT_PLUGIN(load)
