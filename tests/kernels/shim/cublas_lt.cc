#include <cublasLt.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "kernels/precision.h"
#include "kernels/random.h"
#include "tests/kernels/shim/streams.h"

struct ShimBlas {
  int compute_capability;
};

struct ShimLayout {
  cudaDataType_t type;
  int64_t rows, cols, ld;

  bool operator==(const ShimLayout&) const = default;

  berth::DType dtype() const {
    return type == CUDA_R_16F ? berth::DType::kF16 : berth::DType::kBF16;
  }
  float get(const void* data, int64_t row, int64_t col) const {
    const int64_t i = row + col * ld;
    return type == CUDA_R_32F ? static_cast<const float*>(data)[i]
                              : berth::from_16_bits(dtype(), static_cast<const uint16_t*>(data)[i]);
  }
  float rounded(float value) const {
    if (type == CUDA_R_32F) return value;
    return berth::from_16_bits(dtype(), berth::to_16_bits(dtype(), value));
  }
  void set(void* data, int64_t row, int64_t col, float value) const {
    const int64_t i = row + col * ld;
    if (type == CUDA_R_32F) static_cast<float*>(data)[i] = value;
    if (type != CUDA_R_32F) static_cast<uint16_t*>(data)[i] = berth::to_16_bits(dtype(), value);
  }
};

struct ShimProduct {
  int32_t transpose_a = CUBLAS_OP_N;
  int32_t transpose_b = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

struct ShimPreference {
  uint32_t alignments[4] = {256, 256, 256, 256};
  uint64_t workspace_bytes = 0;
  uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
};

namespace {

template <typename T>
cublasStatus_t create(T** handle, const T& value = {}) {
  *handle = new T(value);
  return CUBLAS_STATUS_SUCCESS;
}

template <typename T>
cublasStatus_t destroy(T* handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

template <typename T>
cublasStatus_t set_attribute(T& field, const void* value, size_t bytes) {
  if (bytes != sizeof(T)) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(static_cast<void*>(&field), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

bool is_aligned(const void* address, uint32_t alignment) {
  return reinterpret_cast<uintptr_t>(address) % alignment == 0;
}

// A tensor core adds a few exact products to its sum at a time, and cuts the result off towards
// zero. The fewer at a time the larger the error, so this takes only four.
float truncated_dot(const float* a, const float* b, int64_t count) {
  constexpr int64_t kAtOnce = 4;
  float sum = 0;
  for (int64_t first = 0; first < count; first += kAtOnce) {
    double exact = sum;
    for (int64_t i = first; i < std::min(count, first + kAtOnce); ++i) exact += double{a[i]} * b[i];
    sum = static_cast<float>(exact);
    if (std::abs(sum) > std::abs(exact)) sum = std::nextafter(sum, 0.0F);
  }
  return sum;
}

// D = alpha·op(A)·op(B) + beta·C, plus a bias with one element for each row of D.
struct Gemm {
  ShimProduct product;
  ShimLayout a, b, c, d;
  ShimBlasRounding rounding = shim_blas_rounding;

  int64_t depth() const { return product.transpose_a == CUBLAS_OP_T ? a.rows : a.cols; }
  bool has_bias() const { return product.epilogue == CUBLASLT_EPILOGUE_BIAS; }

  bool is_valid() const {
    const bool b_transposed = product.transpose_b == CUBLAS_OP_T;
    const auto is_transpose = [](int32_t op) { return op == CUBLAS_OP_N || op == CUBLAS_OP_T; };
    return is_transpose(product.transpose_a) && is_transpose(product.transpose_b) &&
           d.rows == (product.transpose_a == CUBLAS_OP_T ? a.cols : a.rows) &&
           d.cols == (b_transposed ? b.rows : b.cols) &&
           depth() == (b_transposed ? b.cols : b.rows) && c.rows == d.rows && c.cols == d.cols &&
           a.ld >= a.rows && b.ld >= b.rows && c.ld >= c.rows && d.ld >= d.rows &&
           has_bias() == (product.bias != nullptr);
  }

  // The manual's table of types for CUBLAS_COMPUTE_32F, and its limit on sizes.
  bool is_supported(const ShimBlas& blas) const {
    for (const ShimLayout& layout : {a, b, c, d}) {
      if (std::max(layout.ld, layout.cols) > INT32_MAX) return false;
    }
    return a.type == b.type && c.type == d.type && (d.type == a.type || d.type == CUDA_R_32F) &&
           (a.type != CUDA_R_16BF || blas.compute_capability >= 80);
  }

  uint64_t key() const {
    uint64_t key = product.transpose_a + 2 * product.transpose_b + 4 * product.epilogue;
    key = berth::derive_key(key, is_aligned(product.bias, 16));
    for (const ShimLayout& layout : {a, b, c, d}) {
      for (const int64_t value : {int64_t{layout.type}, layout.rows, layout.cols, layout.ld}) {
        key = berth::derive_key(key, value);
      }
    }
    return key;
  }

  float dot(const float* row, const float* column) const {
    if (rounding.truncates && a.type != CUDA_R_32F) return truncated_dot(row, column, depth());
    return std::inner_product(column, column + depth(), row, 0.0F);
  }

  void run(float alpha, const void* a_data, const void* b_data, float beta, const void* c_data,
           void* d_data) const {
    const int64_t k = depth();
    std::vector<float> rows(d.rows * k);
    for (int64_t i = 0; i < d.rows; ++i) {
      for (int64_t p = 0; p < k; ++p) {
        rows[i * k + p] = product.transpose_a ? a.get(a_data, p, i) : a.get(a_data, i, p);
      }
    }
    std::vector<float> column(k);
    for (int64_t j = 0; j < d.cols; ++j) {
      for (int64_t p = 0; p < k; ++p) {
        column[p] = product.transpose_b ? b.get(b_data, j, p) : b.get(b_data, p, j);
      }
      for (int64_t i = 0; i < d.rows; ++i) {
        float sum = alpha * dot(&rows[i * k], column.data());
        if (rounding.before_adding) sum = d.rounded(sum);
        if (beta != 0) sum += beta * c.get(c_data, i, j);
        if (has_bias()) sum += d.get(product.bias, i, 0);
        d.set(d_data, i, j, sum);
      }
    }
  }
};

}  // namespace

constinit thread_local int64_t shim_blas_queries = 0;

const char* cublasLtGetStatusString(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_INTERNAL_ERROR) return "internal error";
  return status == CUBLAS_STATUS_NOT_SUPPORTED ? "not supported" : "invalid value";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return create(handle, {shim_compute_capability});
}
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy(handle); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType_t type,
                                          uint64_t rows, uint64_t cols, int64_t ld) {
  return create(layout, {type, static_cast<int64_t>(rows), static_cast<int64_t>(cols), ld});
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy(layout);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* product,
                                        cublasComputeType_t /*compute*/, cudaDataType_t scale) {
  return scale == CUDA_R_32F ? create(product) : CUBLAS_STATUS_INVALID_VALUE;
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t product) { return destroy(product); }

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t product,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA:
      return set_attribute(product->transpose_a, value, bytes);
    case CUBLASLT_MATMUL_DESC_TRANSB:
      return set_attribute(product->transpose_b, value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
      return set_attribute(product->epilogue, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
      return set_attribute(product->bias, value, bytes);
  }
  return CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create(preference);
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t bytes) {
  switch (attribute) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES:
      return set_attribute(preference->workspace_bytes, value, bytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK:
      return set_attribute(preference->reduction_schemes, value, bytes);
    default:
      return set_attribute(preference->alignments[attribute], value, bytes);
  }
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t product,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* found) {
  const Gemm gemm{*product, *a, *b, *c, *d};
  ++shim_blas_queries;
  if (berth::test::is_capturing())
    return CUBLAS_STATUS_INTERNAL_ERROR;  // As reported of CUDA 13.3.
  if (wanted <= 0 || !gemm.is_valid()) return CUBLAS_STATUS_INVALID_VALUE;
  if (!gemm.is_supported(*handle)) return CUBLAS_STATUS_NOT_SUPPORTED;
  // The real library may lack a bias for any problem, and can say so in either of two ways.
  if (gemm.has_bias() && a->type != d->type) return CUBLAS_STATUS_NOT_SUPPORTED;
  *found = gemm.has_bias() && d->rows == 1 ? 0 : 1;
  if (*found == 0) return CUBLAS_STATUS_SUCCESS;
  results[0] = {{{}, preference->workspace_bytes, gemm.key()}, CUBLAS_STATUS_SUCCESS};
  std::memcpy(results[0].algo.alignments, preference->alignments, sizeof preference->alignments);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t product,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  const Gemm gemm{*product, *a_layout, *b_layout, *c_layout, *d_layout};
  const uint32_t* alignments = algorithm->alignments;
  const bool aliases_wrongly = c == d && *c_layout != *d_layout;
  if (gemm.key() != algorithm->problem_key || aliases_wrongly || !is_aligned(a, alignments[0]) ||
      !is_aligned(b, alignments[1]) || !is_aligned(c, alignments[2]) ||
      !is_aligned(d, alignments[3]) || !is_aligned(workspace, 256) ||
      workspace_bytes < algorithm->workspace_bytes) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  shim_enqueue_launch(stream, [=, scale = *static_cast<const float*>(alpha),
                               keep = *static_cast<const float*>(beta)] {
    if (workspace_bytes > 0) static_cast<char*>(workspace)[workspace_bytes - 1] = 1;
    gemm.run(scale, a, b, keep, c, d);
  });
  return CUBLAS_STATUS_SUCCESS;
}
