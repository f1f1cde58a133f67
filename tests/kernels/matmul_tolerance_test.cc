// Matmul's allowance in the op table has room for a sound GPU's rounding, and none for faults.

#include <cublasLt.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "common/units.h"
#include "kernels/device.h"
#include "kernels/precision.h"
#include "tests/engine/forwarding_backend.h"
#include "tests/kernels/cuda_host.h"
#include "tests/kernels/op_checker.h"

namespace berth::test {
namespace {

const OpCase kBiasedProduct = {131, 37, 70, kTransposeB | kOptionals};
// As deep as the table's deepest, which only a GPU has time for at its full width.
const OpCase kDeepProduct = {16, 16, 4099, kTransposeB | kF32Out};

// The product of the factors' columns from `first` on. `op` has transpose_b alone.
Matmul over_columns(Matmul op, int64_t first, int64_t count) {
  op.a = op.a.slice_cols(first, count);
  op.b = op.b.slice_cols(first, count);
  return op;
}

// Runs other products in place of each that has 16-bit factors.
class FaultyMultiplier final : public ForwardingBackend {
 public:
  using Fault = std::function<std::vector<Matmul>(const Matmul&)>;

  explicit FaultyMultiplier(Fault fault)
      : ForwardingBackend(open_cuda_host_backend()), fault_(std::move(fault)) {}

  void run(const Op& op, std::byte* scratch) override {
    const auto& product = std::get<Matmul>(op);
    if (product.a.dtype == DType::kF32) return real_->run(op, scratch);
    for (const Matmul& part : fault_(product)) real_->run(part, scratch);
  }

 private:
  Fault fault_;
};

class MatmulToleranceTest : public testing::Test {
 protected:
  MatmulToleranceTest() { shim_blas_rounding = {.before_adding = true, .truncates = true}; }
  ~MatmulToleranceTest() override { shim_blas_rounding = {}; }

  static std::vector<std::string> problems_of(Backend& backend, const OpCase& shape) {
    return check_family(backend, {"Matmul", family_named("Matmul").build, {shape}});
  }

  // x·y + bias, of factors in bf16. The result has that type too if there is a bias.
  static float dot_on_gpu(const std::vector<float>& x, const std::vector<float>& y,
                          const std::vector<float>& bias = {}) {
    const auto backend = open_cuda_host_backend();
    Device device(*backend, 5 * kMiB);
    // In two equal rows, since the stand-in adds no bias to a single column.
    const auto put = [&](const std::vector<float>& values) {
      std::vector<uint16_t> bits(2 * values.size());
      for (size_t i = 0; i < bits.size(); ++i) bits[i] = to_bf16(values[i % values.size()]);
      const Tensor tensor = device.arena().tensor(DType::kBF16, 2, std::ssize(values));
      device.upload(tensor, bits.data());
      return tensor;
    };
    const Tensor wide = device.arena().tensor(DType::kF32, 2, 2);
    Matmul op{.c = wide, .a = put(x), .b = put(y), .transpose_b = true};
    if (!bias.empty()) {
      op.c = device.arena().tensor(DType::kBF16, 2, 2);
      op.bias = put(bias).view(0, 1, 2);
    }
    device.run(op);
    if (!bias.empty()) device.run(Copy{.out = wide, .in = op.c});
    float result = 0;
    device.download(&result, wide.view(0, 1, 1));
    return result;
  }
};

TEST_F(MatmulToleranceTest, TheStandInRoundsAsItIsAskedTo) {
  // bf16 has no 257, and fp32 nothing between 1 and 1 + 2⁻²³.
  const auto biased = [] { return dot_on_gpu({256, 1}, {1, 1}, {-256}); };
  const auto between = [] { return dot_on_gpu({1, 0x3p-25F}, {1, 1}); };
  EXPECT_EQ(biased(), 0);
  EXPECT_EQ(between(), 1);
  shim_blas_rounding = {};
  EXPECT_EQ(biased(), 1);
  EXPECT_EQ(between(), 1 + 0x1p-23F);
}

// Keeps the first rows of the results that have 16 bits, one after another.
class WatchedMultiplier final : public ForwardingBackend {
 public:
  WatchedMultiplier() : ForwardingBackend(open_cuda_host_backend()) {}

  void run(const Op& op, std::byte* scratch) override {
    real_->run(op, scratch);
    const Tensor row = std::get<Matmul>(op).c.slice_rows(0, 1);
    if (row.dtype == DType::kF32) return;
    std::vector<uint16_t> bits(row.cols);
    real_->download(bits.data(), row);
    for (const uint16_t each : bits) rows[row.dtype].push_back(from_16_bits(row.dtype, each));
  }

  std::map<DType, std::vector<float>> rows;
};

// These two are from cuBLASLt 13.1 on an H100. Rounded once, they would be -9.9375 and -5.05859375.
TEST_F(MatmulToleranceTest, TheStandInAccumulatesAsAnH100Does) {
  WatchedMultiplier watched;
  problems_of(watched, {16, 64, 32, kTransposeA | kTransposeB | kAccumulate | kStridedViews});
  EXPECT_EQ(watched.rows[DType::kBF16].at(3), -9.875F);
  EXPECT_EQ(watched.rows[DType::kF16].at(7), -5.0546875F);
}

TEST_F(MatmulToleranceTest, PassesAGpuThatRoundsTwiceAndTruncates) {
  EXPECT_THAT(check_family(*open_cuda_host_backend(), family_named("Matmul")), testing::IsEmpty());
  EXPECT_THAT(problems_of(*open_cuda_host_backend(), kDeepProduct), testing::IsEmpty());
}

// Each fault shows four times: in bf16 and fp16, aligned and not.

TEST_F(MatmulToleranceTest, CatchesAPartialSumThatIsRoundedTo16Bits) {
  FaultyMultiplier in_halves([](const Matmul& op) {
    const int64_t half = op.a.cols / 2;
    Matmul rest = over_columns(op, half, op.a.cols - half);
    rest.bias = {};
    rest.accumulate = true;
    return std::vector{over_columns(op, 0, half), rest};
  });
  EXPECT_THAT(problems_of(in_halves, kBiasedProduct), testing::SizeIs(4));
  // The same halves are sound if their sum is kept in fp32.
  EXPECT_THAT(problems_of(in_halves, kDeepProduct), testing::IsEmpty());
}

TEST_F(MatmulToleranceTest, CatchesOneMissingTerm) {
  FaultyMultiplier one_short(
      [](const Matmul& op) { return std::vector{over_columns(op, 0, op.a.cols - 1)}; });
  EXPECT_THAT(problems_of(one_short, kBiasedProduct), testing::SizeIs(4));
  EXPECT_THAT(problems_of(one_short, kDeepProduct), testing::SizeIs(4));
}

}  // namespace
}  // namespace berth::test
