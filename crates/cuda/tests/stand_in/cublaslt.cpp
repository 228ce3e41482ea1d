// A stand-in for cuBLASLt, written from its header: column-major D = alpha op(A) op(B) + beta C + bias.
//
// With STAND_IN_NO_ALGORITHM set, its heuristic never finds an algorithm.
#include <cstdlib>
#include <cstring>
#include <vector>

#include "device.h"

// NVIDIA's headers have some of the same names.
namespace shim {
#define WITHOUT_MATHEMATICS
#define __CUDA_ARCH__ 800
#include "hardware.cuh"
#undef __CUDA_ARCH__
#undef __global__
#undef __shared__
#undef __launch_bounds__
}  // namespace shim

#include <cublasLt.h>

namespace {

struct Layout {
  cudaDataType type;
  int64_t rows, columns, pitch;
  int32_t batch = 1;
  int64_t batch_stride = 0;
};

struct Operation {
  cublasComputeType_t compute;
  cudaDataType scale;
  int32_t transposes[2] = {CUBLAS_OP_N, CUBLAS_OP_N};
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  uintptr_t bias = 0;
};

struct Preference {
  uint64_t workspace = 0;
  uint32_t schemes = CUBLASLT_REDUCTION_SCHEME_MASK, alignments[4] = {256, 256, 256, 256};
};

struct Product {
  Operation operation;
  Layout layouts[4];
  uintptr_t addresses[4], workspace;
  size_t workspace_bytes;
  double alpha, beta;
};

template <class T> T &own(void *handle) { return *static_cast<T *>(handle); }

template <class T> cublasStatus_t set(T &field, const void *value, size_t bytes) {
  if (bytes != sizeof(T)) return CUBLAS_STATUS_INVALID_VALUE;
  return memcpy(&field, value, bytes), CUBLAS_STATUS_SUCCESS;
}

template <class Handle, class T> cublasStatus_t make(Handle *handle, T value) {
  return *handle = reinterpret_cast<Handle>(new T(value)), CUBLAS_STATUS_SUCCESS;
}

int width(cudaDataType type) { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }

double load(cudaDataType type, uintptr_t address, int64_t at) {
  if (type == CUDA_R_64F) return shim::global<double>(address)[at];
  if (type == CUDA_R_32F) return shim::global<float>(address)[at];
  const unsigned short bits = shim::global<unsigned short>(address)[at];
  return type == CUDA_R_16F ? shim::half_to_float(bits) : shim::__uint_as_float(unsigned(bits) << 16);
}

void store(cudaDataType type, uintptr_t address, int64_t at, double value) {
  if (type == CUDA_R_64F) shim::global<double>(address)[at] = value;
  else if (type == CUDA_R_32F) shim::global<float>(address)[at] = value;
  else if (type == CUDA_R_16F) shim::global<__half>(address)[at] = __float2half_rn(value);
  else shim::global<__nv_bfloat16>(address)[at] = __float2bfloat16_rn(value);
}

template <class T> void multiply(const Product &product) {
  const auto &[a, b, c, d] = product.layouts;
  const Operation &operation = product.operation;
  const int64_t m = d.rows, n = d.columns, k = operation.transposes[0] ? a.rows : a.columns;
  const auto element = [&](int matrix, int batch, int64_t row, int64_t column) {
    const Layout &layout = product.layouts[matrix];
    if (matrix < 2 && operation.transposes[matrix]) std::swap(row, column);
    const T value = load(layout.type, product.addresses[matrix], batch * layout.batch_stride + column * layout.pitch + row);
    return matrix < 2 && operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32 ? T(shim::to_tf32(value)) : value;
  };
  // The workspace is the library's to spoil.
  if (product.workspace_bytes > 0) {
    const auto workspace = shim::global<char>(product.workspace);
    workspace[0] = workspace[product.workspace_bytes - 1] = -1;
  }
  std::vector<T> left(m * k), sums(m);
  for (int batch = 0; batch < d.batch; batch++) {
    for (int64_t at = 0; at < m * k; at++) left[at] = element(0, batch, at % m, at / m);
    for (int64_t column = 0; column < n; column++) {
      sums.assign(m, 0);
      for (int64_t at = 0; at < k; at++) {
        const T factor = element(1, batch, at, column), *run = &left[at * m];
        for (int64_t row = 0; row < m; row++) sums[row] += run[row] * factor;
      }
      for (int64_t row = 0; row < m; row++) {
        T value = product.alpha * sums[row];
        if (product.beta != 0) value += product.beta * element(2, batch, row, column);
        if (operation.epilogue == CUBLASLT_EPILOGUE_BIAS) value += load(d.type, operation.bias, row);
        store(d.type, product.addresses[3], batch * d.batch_stride + column * d.pitch + row, value);
      }
    }
  }
}

bool is_valid(const Operation &operation, const Layout (&layouts)[4]) {
  const auto &[a, b, c, d] = layouts;
  const auto size = [&](int matrix, int axis) {
    return (axis == 0) != bool(operation.transposes[matrix]) ? layouts[matrix].rows : layouts[matrix].columns;
  };
  for (const Layout &layout : layouts)
    if (layout.rows < 1 || layout.columns < 1 || layout.pitch < layout.rows || layout.batch != d.batch) return false;
  const bool is_double = a.type == CUDA_R_64F;
  return size(0, 0) == d.rows && size(0, 1) == size(1, 0) && size(1, 1) == d.columns &&
         c.rows == d.rows && c.columns == d.columns && a.type == b.type && c.type == d.type &&
         (d.type == a.type || (d.type == CUDA_R_32F && width(a.type) == 2)) &&
         is_double == (operation.compute == CUBLAS_COMPUTE_64F) &&
         operation.scale == (is_double ? CUDA_R_64F : CUDA_R_32F) &&
         (operation.compute != CUBLAS_COMPUTE_32F_FAST_TF32 || a.type == CUDA_R_32F) &&
         (operation.epilogue == CUBLASLT_EPILOGUE_DEFAULT ||
          (operation.epilogue == CUBLASLT_EPILOGUE_BIAS && operation.bias != 0 && operation.bias % 16 == 0));
}

}  // namespace

const char *cublasLtGetStatusString(cublasStatus_t) { return "refused by the stand-in"; }
cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) { return make(handle, 0); }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *handle, cublasComputeType_t compute, cudaDataType_t scale) {
  return make(handle, Operation{compute, scale});
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *handle, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t pitch) {
  return make(handle, Layout{type, int64_t(rows), int64_t(columns), pitch});
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *handle) { return make(handle, Preference{}); }
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t handle) { return delete &own<Operation>(handle), CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t handle) { return delete &own<Layout>(handle), CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t handle) { return delete &own<Preference>(handle), CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle, cublasLtMatmulDescAttributes_t key,
                                              const void *value, size_t bytes) {
  Operation &operation = own<Operation>(handle);
  if (key == CUBLASLT_MATMUL_DESC_TRANSA) return set(operation.transposes[0], value, bytes);
  if (key == CUBLASLT_MATMUL_DESC_TRANSB) return set(operation.transposes[1], value, bytes);
  if (key == CUBLASLT_MATMUL_DESC_EPILOGUE) return set(operation.epilogue, value, bytes);
  if (key == CUBLASLT_MATMUL_DESC_BIAS_POINTER) return set(operation.bias, value, bytes);
  return CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle, cublasLtMatrixLayoutAttribute_t key,
                                                const void *value, size_t bytes) {
  if (key == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return set(own<Layout>(handle).batch, value, bytes);
  if (key == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET) return set(own<Layout>(handle).batch_stride, value, bytes);
  return CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t key, const void *value,
                                                    size_t bytes) {
  Preference &preference = own<Preference>(handle);
  if (key == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) return set(preference.workspace, value, bytes);
  if (key == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) return set(preference.schemes, value, bytes);
  if (key < CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES || key > CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  return set(preference.alignments[key - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES], value, bytes);
}

// Its algorithm relies on all that the preference promises.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t a,
                                              cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int,
                                              cublasLtMatmulHeuristicResult_t results[], int *count) {
  if (!is_valid(own<Operation>(operation), {own<Layout>(a), own<Layout>(b), own<Layout>(c), own<Layout>(d)}))
    stand_in::fail("a product is described wrongly");
  if (getenv("STAND_IN_NO_ALGORITHM")) return *count = 0, CUBLAS_STATUS_NOT_SUPPORTED;
  results[0] = {shim::bits_as<cublasLtMatmulAlgo_t>(own<Preference>(preference)), own<Preference>(preference).workspace};
  return *count = 1, CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t operation, const void *alpha, const void *a,
                              cublasLtMatrixLayout_t a_layout, const void *b, cublasLtMatrixLayout_t b_layout,
                              const void *beta, const void *c, cublasLtMatrixLayout_t c_layout, void *d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t *algorithm, void *workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  const bool is_double = own<Operation>(operation).scale == CUDA_R_64F;
  const auto factor = [&](const void *at) { return is_double ? *static_cast<const double *>(at) : *static_cast<const float *>(at); };
  const Product product = {own<Operation>(operation),
                           {own<Layout>(a_layout), own<Layout>(b_layout), own<Layout>(c_layout), own<Layout>(d_layout)},
                           {uintptr_t(a), uintptr_t(b), uintptr_t(c), uintptr_t(d)},
                           uintptr_t(workspace), workspace_bytes, factor(alpha), factor(beta)};
  Preference promised;
  memcpy(static_cast<void *>(&promised), algorithm, sizeof promised);
  for (int matrix = 0; matrix < 4; matrix++)
    if (product.addresses[matrix] % promised.alignments[matrix] != 0) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (product.workspace % 256 != 0 || workspace_bytes < promised.workspace || !is_valid(product.operation, product.layouts))
    return CUBLAS_STATUS_INVALID_VALUE;
  stand_in::note(product.operation.epilogue == CUBLASLT_EPILOGUE_BIAS ? "matmul_with_bias" : "matmul", width(product.layouts[0].type));
  const auto work = [](void *data) {
    const Product &given = own<Product>(data);
    given.operation.scale == CUDA_R_64F ? multiply<double>(given) : multiply<float>(given);
  };
  stand_in::enqueue(stream, work, [](void *data) { delete &own<Product>(data); }, new Product(product));
  return CUBLAS_STATUS_SUCCESS;
}
