#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdio>
#include <cstdlib>
#include <functional>

#include "common/error.h"
#include "engine/devices/self_check/agreement.h"
#include "engine/devices/self_check/operands.h"
#include "engine/devices/self_check/proof.h"
#include "kernels/cpu/backend.h"
#include "kernels/cuda/switches.h"
#include "kernels/precision.h"
#include "tests/engine/forwarding_backend.h"
#include "tests/engine/tampered_backend.h"
#include "tests/kernels/cuda_host.h"
#include "tests/kernels/shim/cudnn.h"
#include "tests/kernels/shim/streams.h"

namespace berth {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr int kKindsOfOp = std::variant_size_v<Op>;

// A back end whose ops pass through `meddle`, which may run them on the real one, or others.
class MeddledBackend final : public ForwardingBackend {
 public:
  using Meddle = std::function<void(const Op& op, const std::function<void(const Op&)>& run)>;

  MeddledBackend(std::unique_ptr<Backend> real, Meddle meddle)
      : ForwardingBackend(std::move(real)), meddle_(std::move(meddle)) {}

  void run(const Op& op, std::byte* scratch) override {
    meddle_(op, [&](const Op& chosen) { real_->run(chosen, scratch); });
  }
  void enter(Phase phase) override {
    if (phase == Phase::kBackward) ++backward_passes;
    real_->enter(phase);
  }

  int backward_passes = 0;

 private:
  Meddle meddle_;
};

std::string complaint_about(Backend& backend, DType compute_dtype = DType::kF32) {
  try {
    compare_with_cpu(backend, compute_dtype);
    return "none";
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(SelfCheck, FindsTensorsWhereverAnOpKeepsThem) {
  const auto numbered = [](int64_t cols) { return Tensor{.cols = cols}; };
  const auto numbers_in = [](auto op) {
    std::vector<int64_t> numbers;
    for_each_tensor(op, [&](const Tensor& tensor) { numbers.push_back(tensor.cols); });
    return numbers;
  };
  EXPECT_THAT(numbers_in(AttentionBackward{
                  .d_q = numbered(1), .forward = {.v = numbered(2), .dropout = {numbered(3)}}}),
              testing::ElementsAre(1, 2, 3));
  EXPECT_THAT(numbers_in(GatherRows{.lookups = {{{numbered(1)}, {}, {numbered(2), numbered(3)}}}}),
              testing::ElementsAre(1, 2, 3));
}

class SoundGpu : public testing::TestWithParam<int> {};

// A real GPU rounds in yet other ways, so the shim must pass with room to spare.
TEST_P(SoundGpu, PassesEveryOpAndEveryPathWithRoomToSpare) {
  const int capability = GetParam();
  test::CudnnStandIn cudnn;
  test::shim_counts() = {};
  const Agreement agreement =
      compare_with_cpu(*open_cuda_host_backend(capability), best_precision(capability));
  std::printf("%.3f of an op's tolerance, and %.3f of a step's\n", agreement.closest_op,
              agreement.closest_step);
  EXPECT_EQ(agreement.ops, kKindsOfOp);
  EXPECT_GT(agreement.closest_op, 0);
  EXPECT_LT(agreement.closest_op, 0.25);
  EXPECT_LT(agreement.closest_step, 0.25);
  EXPECT_EQ(cudnn.runs > 0, capability >= 80);
  EXPECT_GT(test::shim_counts().graphs_launched, 2 * test::shim_counts().graphs_made);
}

INSTANTIATE_TEST_SUITE_P(SelfCheck, SoundGpu, testing::Values(60, 75, 80, 90),
                         testing::PrintToStringParamName());

TEST(SelfCheck, NoticesAnyOpThatDoesNothing) {
  for (size_t idle = 0; idle < kKindsOfOp; ++idle) {
    size_t last = 0;
    MeddledBackend backend(open_cpu_backend(1), [&](const Op& op, const auto& run) {
      last = op.index();
      if (last != idle) run(op);
    });
    EXPECT_THAT(complaint_about(backend), HasSubstr("on the CPU")) << "op " << idle;
    EXPECT_EQ(last, idle);
  }
}

TEST(SelfCheck, NoticesOneElementThatIsOffByAThousandth) {
  MeddledBackend backend(open_cpu_backend(1), [](const Op& op, const auto& run) {
    run(op);
    if (const auto* product = std::get_if<Matmul>(&op)) product->c.row<float>(1)[2] += 1e-3F;
  });
  EXPECT_THAT(complaint_about(backend), HasSubstr("Matmul: element (1, 2)"));
}

TEST(SelfCheck, NamesTheOpWithAMistakeOnTheShim) {
  const std::tuple<Fault, DType, const char*> cases[] = {
      {Fault::kOtherGelu, DType::kF32, "BiasGelu: element"},
      {Fault::kNoDropout, DType::kBF16, "Copy: element"},
      {Fault::kNoCausalMask, DType::kBF16, "a language model, Attention: element"}};
  for (const auto& [fault, compute_dtype, named] : cases) {
    TamperedBackend backend(open_cuda_host_backend(), fault, /*rank=*/0, /*show_gradient=*/false);
    EXPECT_THAT(complaint_about(backend, compute_dtype), HasSubstr(named));
  }
}

// A graph is first replayed in the third pass, and a faulty one may be only slightly wrong.
TEST(SelfCheck, NoticesTheSlightestChangeInStepsThatAreReplayed) {
  MeddledBackend backend(open_cpu_backend(1), [&backend](Op op, const auto& run) {
    auto* norm = std::get_if<AddNorm>(&op);
    if (norm != nullptr && backend.backward_passes >= 2) norm->epsilon += 1e-6F;
    run(op);
  });
  EXPECT_THAT(complaint_about(backend), HasSubstr("the same steps again gave other bits"));
}

TEST(SelfCheck, NoticesWholeStepsThatGoWrongThoughEachOpIsRight) {
  MeddledBackend backend(open_cpu_backend(1), [&backend](const Op& op, const auto& run) {
    if (backend.backward_passes == 0 || !std::holds_alternative<AdamW>(op)) run(op);
  });
  EXPECT_THAT(complaint_about(backend), HasSubstr("whole steps: the"));
}

FastPaths paths_from_bits(unsigned bits) {
  FastPaths paths;
  for (size_t i = 0; i < kFastPaths.size(); ++i) paths.*kFastPaths[i].on = (bits >> i & 1) != 0;
  return paths;
}

TEST(SoundPaths, AreExactlyTheWantedOnesThatAreNotFaulty) {
  constexpr unsigned kSets = 1U << kFastPaths.size();
  for (unsigned wanted = 0; wanted < kSets; ++wanted) {
    for (unsigned faulty = 0; faulty < kSets; ++faulty) {
      size_t trials = 0;
      const GpuProof proof = find_sound_paths(paths_from_bits(wanted), [&](FastPaths paths) {
        ++trials;
        const auto spoils = [&](const NamedFastPath& path) {
          return paths.*path.on && paths_from_bits(faulty).*path.on;
        };
        return TrialResult{.passed = std::ranges::none_of(kFastPaths, spoils)};
      });
      EXPECT_TRUE(proof.result.passed);
      EXPECT_EQ(proof.paths, paths_from_bits(wanted & ~faulty));
      EXPECT_EQ(proof.failed.size(), std::popcount(wanted & faulty));
      EXPECT_LE(trials, (wanted & faulty) == 0 ? 1 : 2 + kFastPaths.size());
    }
  }
}

TEST(SoundPaths, OfTwoThatFailOnlyTogetherOneIsKept) {
  const GpuProof proof = find_sound_paths({}, [](FastPaths paths) {
    return TrialResult{.passed = !(paths.cudnn_attention && paths.graphs)};
  });
  EXPECT_EQ(proof.paths, FastPaths{.graphs = false});
}

TEST(SoundPaths, AFirstTrialThatWasOnlySlowCostsNoPathButAWrongOneDoes) {
  for (const bool only_slow : {true, false}) {
    int trials = 0;
    const GpuProof proof = find_sound_paths({}, [&](FastPaths) {
      return TrialResult{.passed = ++trials > 1, .inconclusive = only_slow};
    });
    EXPECT_EQ(proof.paths, FastPaths{.graphs = only_slow});
  }
}

TEST(SoundPaths, AGpuThatFailsWithNoneBlamesNone) {
  const GpuProof proof = find_sound_paths({}, [](FastPaths) { return TrialResult{false, "bad"}; });
  EXPECT_FALSE(proof.result.passed);
  EXPECT_TRUE(proof.failed.empty());
}

TEST(SoundPaths, AUserMaySwitchThemOff) {
  const auto paths_given = [](const char* list) {
    ::setenv("BERTH_PATHS_OFF", list, /*replace=*/1);
    const std::shared_ptr<void> undo(nullptr, [](void*) { ::unsetenv("BERTH_PATHS_OFF"); });
    return paths_left_on_by_user();
  };
  EXPECT_EQ(paths_given(""), FastPaths{});
  EXPECT_EQ(paths_given("all"), paths_from_bits(0));
  EXPECT_EQ(paths_given(" Graphs, cudnn_attention,"),
            (FastPaths{.cudnn_attention = false, .graphs = false}));
  EXPECT_THAT([&] { paths_given("graph"); }, ThrowsMessage<Error>(HasSubstr("graphs, or all")));
}

}  // namespace
}  // namespace berth
