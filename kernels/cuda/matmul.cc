#include "kernels/cuda/matmul.h"

#include <bit>

#include "common/error.h"
#include "kernels/precision.h"

namespace berth::cuda {
namespace {

// Packed batches bring new shapes without end. Once asked again, the heuristic answers the same.
constexpr size_t kMaxRememberedAlgorithms = 8192;

void check_blas(cublasStatus_t status, const char* doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(ErrorKind::kSystem, "cuBLASLt failed while {}: {}", doing, cublasLtGetStatusString(status));
}

// The largest power of two that divides the address, up to the 256 that cuBLASLt cares about.
uint32_t alignment_of(const Tensor& tensor) {
  return 1U << std::countr_zero(reinterpret_cast<uintptr_t>(tensor.data) | 256);
}

// All that the heuristic is told.
std::vector<int64_t> signature_of(const Matmul& op) {
  std::vector<int64_t> signature = {op.transpose_a, op.transpose_b};
  for (const Tensor& t : {op.a, op.b, op.c, op.bias}) {
    signature.insert(signature.end(),
                     {static_cast<int64_t>(t.dtype), t.rows, t.cols, t.stride, alignment_of(t)});
  }
  return signature;
}

cudaDataType_t blas_type(DType dtype) {
  return dtype == DType::kBF16 ? CUDA_R_16BF : dtype == DType::kF16 ? CUDA_R_16F : CUDA_R_32F;
}

using MatrixLayout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

// The same memory as a column-major matrix, which is the tensor's transpose.
MatrixLayout transposed_layout(const Tensor& tensor) {
  cublasLtMatrixLayout_t layout = nullptr;
  check_blas(cublasLtMatrixLayoutCreate(&layout, blas_type(tensor.dtype), tensor.cols, tensor.rows,
                                        tensor.stride),
             "describing a matrix");
  return MatrixLayout(layout);
}

}  // namespace

// cuBLASLt is column-major, so it is asked for cᵀ = bᵀ·aᵀ: its A is our b, and its B is our a.
class Multiplier::Problem {
 public:
  explicit Problem(const Matmul& op)
      : a(transposed_layout(op.b)), b(transposed_layout(op.a)), c(transposed_layout(op.c)) {
    cublasLtMatmulDesc_t created = nullptr;
    check_blas(cublasLtMatmulDescCreate(&created, CUBLAS_COMPUTE_32F, CUDA_R_32F),
               "describing a product");
    product.reset(created);
    set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, op.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N);
    set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSB, op.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (!op.bias.present()) return;
    set<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set<const void*>(CUBLASLT_MATMUL_DESC_BIAS_POINTER, op.bias.data);
  }

  MatrixLayout a, b, c;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> product;

 private:
  template <typename T>
  void set(cublasLtMatmulDescAttributes_t attribute, T value) {
    const auto* bytes = static_cast<const void*>(&value);
    check_blas(cublasLtMatmulDescSetAttribute(product.get(), attribute, bytes, sizeof(T)),
               "describing a product");
  }
};

Multiplier::Multiplier(int64_t workspace_bytes) : workspace_bytes_(workspace_bytes) {
  cublasLtHandle_t handle = nullptr;
  check_blas(cublasLtCreate(&handle), "starting");
  handle_.reset(handle);
}

void Multiplier::enqueue(const Matmul& op, Call call) {
  // The heuristic is meant to allow for the bias's alignment, but kernels that it chose have been
  // reported to fault below 16 bytes.
  if (alignment_of(op.bias) >= 16 && try_enqueue(op, call)) return;
  if (op.bias.present()) {
    // Nor has every shape and type an algorithm that adds a bias.
    Matmul onto_bias = op;
    onto_bias.bias = {};
    onto_bias.accumulate = true;
    enqueue_broadcast(op.c, op.bias, call);
    if (try_enqueue(onto_bias, call)) return;
  }
  fail(ErrorKind::kSystem, "cuBLASLt has no {} product of [{}, {}] and [{}, {}] on this card",
       precision_of(op.a.dtype).name, op.a.rows, op.a.cols, op.b.rows, op.b.cols);
}

bool Multiplier::forget_if_full() {
  if (algorithms_.size() < kMaxRememberedAlgorithms) return false;
  algorithms_.clear();
  return true;
}

bool Multiplier::try_enqueue(const Matmul& op, Call call) {
  const Problem problem(op);
  std::vector<int64_t> signature = signature_of(op);
  auto known = algorithms_.find(signature);
  if (known == algorithms_.end()) {
    known = algorithms_.emplace(std::move(signature), choose_algorithm(op, problem)).first;
  }
  const std::optional<cublasLtMatmulAlgo_t>& algorithm = known->second;
  if (!algorithm) return false;
  const float alpha = op.scale;
  const float beta = op.accumulate ? 1 : 0;
  const cublasStatus_t status =
      cublasLtMatmul(handle_.get(), problem.product.get(), &alpha, op.b.data, problem.a.get(),
                     op.a.data, problem.b.get(), &beta, op.c.data, problem.c.get(), op.c.data,
                     problem.c.get(), &*algorithm, call.scratch, workspace_bytes_, call.stream);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
  check_blas(status, "multiplying");
  return true;
}

std::optional<cublasLtMatmulAlgo_t> Multiplier::choose_algorithm(const Matmul& op,
                                                                 const Problem& problem) {
  cublasLtMatmulPreference_t preference = nullptr;
  check_blas(cublasLtMatmulPreferenceCreate(&preference), "choosing an algorithm");
  const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owner(preference);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check_blas(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof value),
               "choosing an algorithm");
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes_);
  // The other ways to split k round the partial sums to the output's type.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
         uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(op.b));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(op.a));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(op.c));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(op.c));

  cublasLtMatmulHeuristicResult_t best = {};
  int found = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      handle_.get(), problem.product.get(), problem.a.get(), problem.b.get(), problem.c.get(),
      problem.c.get(), preference, 1, &best, &found);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return std::nullopt;
  check_blas(status, "choosing an algorithm");
  if (found == 0 || best.state != CUBLAS_STATUS_SUCCESS) return std::nullopt;
  return best.algo;
}

}  // namespace berth::cuda
