// The stand-in for cuBLASLt against the library's manual, with no berth code in between; and what
// berth remembers of its answers.

#include <cublasLt.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>

#include "common/error.h"
#include "common/units.h"
#include "kernels/cuda/graphs.h"
#include "kernels/cuda/runtime.h"
#include "kernels/device.h"
#include "tests/kernels/cuda_host.h"
#include "tests/kernels/shim/streams.h"

namespace berth::test {
namespace {

struct BlasMatrix {
  uint64_t rows;
  uint64_t cols;
  int64_t ld;
  cudaDataType_t type = CUDA_R_32F;
};

// A sound product of a [2, 3] and a [3, 2], for each test to change.
struct BlasCall {
  int compute_capability = 80;
  std::array<BlasMatrix, 4> layouts = {{{2, 3, 2}, {3, 2, 3}, {2, 2, 2}, {2, 2, 2}}};
  int32_t transpose_a = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const float* bias = nullptr;
  float beta = 0;
  int offset_of_a = 0;
  int offset_of_workspace = 0;
  size_t workspace_bytes = 256;  // The heuristic is promised 256.

  alignas(256) std::array<float, 8> a = {1, 2, 3, 4, 5, 6, 7, 8};
  alignas(256) std::array<float, 6> b = {1, 0, 0, 10, 0, 100};
  alignas(256) std::array<float, 6> d = {1, 1, 1, 1, 1, 1};  // It is C too.
  alignas(256) std::array<char, 512> workspace = {};

  void set_types(cudaDataType_t in, cudaDataType_t out) {
    layouts[0].type = layouts[1].type = in;
    layouts[2].type = layouts[3].type = out;
  }

  cublasStatus_t run() {
    const std::unique_ptr<Backend> gpu = open_cuda_host_backend(compute_capability);
    auto* stream = static_cast<cudaStream_t>(gpu->stream());
    cublasLtHandle_t handle = nullptr;
    cublasLtCreate(&handle);
    const cuda::Owned<cublasLtHandle_t, cublasLtDestroy> own_handle(handle);

    std::array<cuda::Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>, 4> m;
    for (size_t i = 0; i < m.size(); ++i) {
      cublasLtMatrixLayout_t layout = nullptr;
      const auto& [rows, cols, ld, type] = layouts[i];
      cublasLtMatrixLayoutCreate(&layout, type, rows, cols, ld);
      m[i].reset(layout);
    }
    cublasLtMatmulDesc_t product = nullptr;
    cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    const cuda::Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> own_product(product);
    cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_TRANSA, &transpose_a, 4);
    cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, 4);
    cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                                   static_cast<const void*>(&bias), 8);
    cublasLtMatmulPreference_t preference = nullptr;
    cublasLtMatmulPreferenceCreate(&preference);
    const cuda::Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> own(preference);
    const uint64_t promised = 256;
    cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                         &promised, 8);

    cublasLtMatmulHeuristicResult_t best = {};
    int found = 0;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle, product, m[0].get(), m[1].get(), m[2].get(),
                                       m[3].get(), preference, 1, &best, &found);
    if (status != CUBLAS_STATUS_SUCCESS) return status;
    // The GPU does the work as it closes.
    const float alpha = 1;
    return cublasLtMatmul(handle, product, &alpha, &a[offset_of_a], m[0].get(), b.data(),
                          m[1].get(), &beta, d.data(), m[2].get(), d.data(), m[3].get(), &best.algo,
                          &workspace[offset_of_workspace], workspace_bytes, stream);
  }
};

template <typename Change>
std::array<float, 6> product_with(Change change) {
  BlasCall call;
  change(call);
  EXPECT_EQ(call.run(), CUBLAS_STATUS_SUCCESS);
  return call.d;
}

template <typename Change>
cublasStatus_t status_with(Change change) {
  BlasCall call;
  change(call);
  return call.run();
}

TEST(BlasStandInTest, IsColumnMajor) {
  using testing::ElementsAre;
  // A's rows are (1, 3, 5) and (2, 4, 6), and B's columns (1, 0, 0) and (10, 0, 100).
  EXPECT_THAT(product_with([](auto&) {}), ElementsAre(1, 2, 510, 620, 1, 1));
  EXPECT_THAT(product_with([](auto& call) { call.beta = 2; }), ElementsAre(3, 4, 512, 622, 1, 1));
  EXPECT_THAT(product_with([](auto& call) { call.layouts[2].ld = call.layouts[3].ld = 3; }),
              ElementsAre(1, 2, 1, 510, 620, 1));
  // A layout is the shape as stored, before the transpose. The rows are now (1, 2, 3) and (5, 6,
  // 7).
  EXPECT_THAT(product_with([](auto& call) {
                call.layouts[0] = {3, 2, 4};
                call.transpose_a = CUBLAS_OP_T;
              }),
              ElementsAre(1, 5, 310, 750, 1, 1));
  // The bias has an element for each row.
  const std::array<float, 2> bias = {1000, 2000};
  EXPECT_THAT(product_with([&](BlasCall& call) {
                call.epilogue = CUBLASLT_EPILOGUE_BIAS;
                call.bias = bias.data();
              }),
              ElementsAre(1001, 2002, 1510, 2620, 1, 1));
}

TEST(BlasStandInTest, RejectsWhatIsImpossible) {
  const std::pair<const char*, void (*)(BlasCall&)> mistakes[] = {
      {"unlike depths", [](BlasCall& call) { call.layouts[1].rows = 2; }},
      {"a layout after its transpose", [](BlasCall& call) { call.transpose_a = CUBLAS_OP_T; }},
      {"no such transpose", [](BlasCall& call) { call.transpose_a = 7; }},
      {"overlapping columns", [](BlasCall& call) { call.layouts[1].ld = 2; }},
      {"C in D's place but not its layout", [](BlasCall& call) { call.layouts[2].ld = 3; }},
      {"no bias to add", [](BlasCall& call) { call.epilogue = CUBLASLT_EPILOGUE_BIAS; }},
      {"less alignment than promised", [](BlasCall& call) { call.offset_of_a = 1; }},
      {"less workspace than promised", [](BlasCall& call) { call.workspace_bytes = 255; }},
      {"a misaligned workspace", [](BlasCall& call) { call.offset_of_workspace = 16; }}};
  for (const auto& [name, mistake] : mistakes) {
    EXPECT_EQ(status_with(mistake), CUBLAS_STATUS_INVALID_VALUE) << name;
  }
  cublasLtMatmulDesc_t product = nullptr;
  EXPECT_EQ(cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, CUDA_R_16F),
            CUBLAS_STATUS_INVALID_VALUE);
}

TEST(BlasStandInTest, HasTheManualsTypesOnTheGpusThatHaveThem) {
  const auto supports = [](int compute_capability, cudaDataType_t in, cudaDataType_t out) {
    const cublasStatus_t status = status_with([&](BlasCall& call) {
      call.compute_capability = compute_capability;
      call.set_types(in, out);
    });
    EXPECT_THAT(status, testing::AnyOf(CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_NOT_SUPPORTED));
    return status == CUBLAS_STATUS_SUCCESS;
  };
  EXPECT_TRUE(supports(60, CUDA_R_32F, CUDA_R_32F));
  EXPECT_TRUE(supports(70, CUDA_R_16F, CUDA_R_16F));
  EXPECT_TRUE(supports(70, CUDA_R_16F, CUDA_R_32F));
  EXPECT_FALSE(supports(75, CUDA_R_16BF, CUDA_R_16BF));
  EXPECT_FALSE(supports(75, CUDA_R_16BF, CUDA_R_32F));
  EXPECT_TRUE(supports(80, CUDA_R_16BF, CUDA_R_32F));
  EXPECT_FALSE(supports(80, CUDA_R_16BF, CUDA_R_16F));
  EXPECT_FALSE(supports(80, CUDA_R_32F, CUDA_R_16F));
  EXPECT_EQ(status_with([](auto& call) { call.layouts[0].type = CUDA_R_16F; }),
            CUBLAS_STATUS_NOT_SUPPORTED);
  EXPECT_EQ(status_with([](auto& call) { call.layouts[0].ld = int64_t{1} << 31; }),
            CUBLAS_STATUS_NOT_SUPPORTED);
}

TEST(MultiplierTest, NamesATypeThatTheGpuLacks) {
  const auto backend = open_cuda_host_backend(75);
  Device device(*backend, 5 * kMiB);
  const Tensor x = device.arena().tensor(DType::kBF16, 1, 1);
  EXPECT_THAT([&] { device.run(Matmul{.c = device.arena().like(x), .a = x, .b = x}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("no bf16 product")));
}

TEST(MultiplierTest, RemembersAlgorithmsButNotWithoutBound) {
  const auto backend = open_cuda_host_backend();
  Device device(*backend, 5 * kMiB);
  const Tensor x = device.arena().tensor(DType::kF32, 1, 1);
  Tensor c = device.arena().like(x);
  const auto asks_about = [&](int64_t stride) {
    const int64_t before = shim_blas_queries;
    c.stride = stride;
    device.run(Matmul{.c = c, .a = x, .b = x});
    return shim_blas_queries > before;
  };
  EXPECT_TRUE(asks_about(1));
  EXPECT_TRUE(asks_about(2));
  EXPECT_FALSE(asks_about(1));
  for (int64_t stride = 3; stride <= 8193; ++stride) asks_about(stride);
  EXPECT_TRUE(asks_about(2));
}

TEST(MultiplierTest, IsNotMadeToAskAboutAForgottenProductDuringACapture) {
  const auto backend = open_cuda_host_backend();
  Device device(*backend, 5 * kMiB);
  const Tensor x = device.arena().tensor(DType::kF32, 1, 1);
  const Matmul product{.c = device.arena().like(x), .a = x, .b = x};
  const auto graphs_made_by_a_run = [&] {
    const int before = shim_counts().graphs_made;
    device.enter(Phase::kForward);
    for (size_t i = 0; i < cuda::GraphCache::kFewestOps; ++i) device.run(product);
    device.enter(Phase::kNone);
    return shim_counts().graphs_made - before;
  };
  EXPECT_EQ(graphs_made_by_a_run(), 0);
  for (Matmul other = product; other.c.stride <= 8193; ++other.c.stride) device.run(other);
  EXPECT_EQ(graphs_made_by_a_run(), 0);
  EXPECT_EQ(graphs_made_by_a_run(), 1);
}

}  // namespace
}  // namespace berth::test
