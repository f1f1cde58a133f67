// What the planner makes of each task, of Adafactor, and of a job that does not train.

#include "common/units.h"
#include "engine/plan/dry_run.h"
#include "tests/engine/jobs.h"

namespace berth {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr const char* kGpt2 = R"({"model_type": "gpt2"})";

v1::PreparedJob language_job(const std::string& task, int length) {
  v1::PreparedJob job = job_for(task == "causal-lm" ? kGpt2 : kBertBase, /*batch_size=*/8,
                                std::vector<int>(102'400 / length, length));
  job.mutable_job()->set_task(task);
  if (task == "masked-lm") job.mutable_job()->set_mlm_probability(0.15);
  job.mutable_job()->set_max_length(length);
  job.mutable_data()->clear_labels();
  return job;
}

v1::PreparedJob embedding_job(const std::string& loss, int texts, int text_length) {
  v1::PreparedJob job = bert_base_job(texts * text_length);
  job.mutable_job()->set_task("embedding");
  job.mutable_job()->set_loss(loss);
  job.mutable_job()->set_max_length(text_length);
  job.mutable_data()->clear_labels();
  job.mutable_data()->set_texts_per_row(texts);
  return job;
}

v1::PreparedJob predicting_job() {
  v1::PreparedJob job = job_for(kBertBase, 32, {}, std::vector<int>(1000, 128));
  job.set_purpose(v1::PURPOSE_PREDICT);
  return job;
}

int suggested_max_length(const v1::Plan& plan) {
  return std::stoi(suggested_after(plan, "max_length: "));
}

// A CPU that lacks this much for the job.
std::string short_of(const v1::PreparedJob& job, int64_t bytes) {
  return fmt::format("cpu@{}", plan_on(job, "cpu@1MiB").devices(0).planned_bytes() - bytes);
}

TEST(PlanTasks, PredictingTakesLittleMoreThanTheWeights) {
  const v1::Plan plan = plan_on(predicting_job(), "cpu@450MiB");
  ASSERT_TRUE(plan.fits());
  EXPECT_NEAR(plan.devices(0).weight_bytes(), 4 * plan.parameters(), kMiB);
  EXPECT_EQ(plan.devices(0).gradient_bytes() + plan.devices(0).optimizer_bytes(), 0);
  EXPECT_EQ(plan.steps(), 32);
  EXPECT_TRUE(plan.alternatives().empty());
  const double share = plan_on(predicting_job(), "A10G").predicted_step_seconds() /
                       plan_on(bert_base_job(), "A10G").predicted_step_seconds();
  EXPECT_NEAR(share, 0.3, 0.1);
}

TEST(PlanTasks, PredictingIsSplitOrRefusedLikeAnyJob) {
  EXPECT_EQ(plan_on(predicting_job(), "2xcpu@300MiB").tensor_parallel(), 2);
  const v1::Plan refusal = plan_on(predicting_job(), "cpu@300MiB");
  ASSERT_FALSE(refusal.fits());
  EXPECT_THAT(refusal.refusal(), Not(HasSubstr("optimizer")));
  EXPECT_THAT(refusal.suggestions(), Not(Contains(HasSubstr("adafactor"))));
  EXPECT_TRUE(plan_on(predicting_job(), refusal.smallest_device()).fits());
}

TEST(PlanTasks, AdafactorIsSuggestedOnlyIfItFitsAndIsNeverSharded) {
  EXPECT_THAT(plan_on(bert_base_job(), "cpu@1000MiB").suggestions(),
              Contains(HasSubstr("optim: adafactor, which is another optimizer and so changes")));
  EXPECT_THAT(plan_on(bert_base_job(), "cpu@800MiB").suggestions(),
              Not(Contains(HasSubstr("adafactor"))));
  v1::PreparedJob job = bert_base_job();
  job.mutable_job()->set_optim("adafactor");
  EXPECT_TRUE(plan_on(job, "cpu@1000MiB").fits());
  for (const char* devices : {"4xA10G", "4xcpu@100MiB"}) {
    const v1::Plan plan = plan_on(job, devices);
    EXPECT_FALSE(plan.shard_optimizer());
    for (const v1::Alternative& alternative : plan.alternatives())
      EXPECT_FALSE(alternative.shard_optimizer());
  }
}

TEST(PlanTasks, TheSuggestedLengthIsOfEachTextOfARow) {
  const std::string device = short_of(embedding_job("multiple-negatives", 3, 256), 30 * kMiB);
  const int length =
      suggested_max_length(plan_on(embedding_job("multiple-negatives", 3, 256), device));
  EXPECT_TRUE(plan_on(embedding_job("multiple-negatives", 3, length), device).fits());
  EXPECT_FALSE(plan_on(embedding_job("multiple-negatives", 3, length + 2), device).fits());
}

TEST(PlanTasks, TheSuggestedBlockFitsWithAShortLastOne) {
  const std::string device = short_of(language_job("causal-lm", 1024), 30 * kMiB);
  const int length = suggested_max_length(plan_on(language_job("causal-lm", 1024), device));
  v1::PreparedJob job = language_job("causal-lm", length);
  job.mutable_data()->mutable_train_lengths()->set_shortest(2);
  EXPECT_TRUE(plan_on(job, device).fits());
  EXPECT_FALSE(plan_on(language_job("causal-lm", length + 2), device).fits());
}

// Six FLOPs for each weight and token, where the head sees only the masked tokens.
TEST(PlanTasks, AMaskedModelsHeadIsCountedForItsShareOfTheTokens) {
  for (const DeviceKind kind : {DeviceKind::kCpu, DeviceKind::kCuda}) {
    const v1::PreparedJob job = language_job("masked-lm", 64);
    DryRuns runs(job);
    const Samples& steps = runs.samples({}, kind);
    const double flops = steps.two_together.work.fp32_flops - steps.one.work.fp32_flops;
    const double textbook = 6 * 64 * 768 * (12 * 12 * 768 + 0.15 * (768 + 28996));
    EXPECT_NEAR(flops / steps.rows / textbook, 1, 0.002);
  }
}

TEST(PlanTasks, GradientCachingCostsAForwardPassOnlyIfTheBatchIsSplit) {
  const auto cost_of_caching = [](int micro_batch_tokens) {
    const auto seconds = [&](const std::string& loss) {
      v1::PreparedJob job = embedding_job(loss, 2, 64);
      job.mutable_job()->set_micro_batch_tokens(micro_batch_tokens);
      return plan_on(job, "cpu@16GiB").predicted_step_seconds();
    };
    return seconds("cosent") / seconds("cosine");
  };
  EXPECT_NEAR(cost_of_caching(32 * 128), 1, 0.01);
  EXPECT_NEAR(cost_of_caching(4 * 128), 1 + 7.0 / 8 / 3, 0.04);
}

TEST(PlanTasks, TheInBatchLossIsCountedOnceAStep) {
  const auto step_flops = [](int rows) {
    v1::PreparedJob job = embedding_job("multiple-negatives", 2, 16);
    job.mutable_job()->set_batch_size(rows);
    return DryRuns(job).persistent({}).cost.work.fp32_flops;
  };
  EXPECT_EQ(step_flops(512), 6.0 * 512 * 512 * 768);
}

TEST(PlanTasks, AnotherBuildsPlanIsSizedAgain) {
  const v1::Plan sound = plan_on(bert_base_job(), "cpu@4GiB");
  v1::Plan stale = sound;
  stale.mutable_devices(0)->set_planned_bytes(kMiB);
  stale.set_parameters(1);
  EXPECT_EQ(plan_resumed_job(bert_base_job(), devices_of("cpu@4GiB"), stale).DebugString(),
            sound.DebugString());
  stale.mutable_devices(0)->set_micro_batch_tokens(127);
  EXPECT_EQ(plan_resumed_job(bert_base_job(), devices_of("cpu@4GiB"), stale).DebugString(),
            sound.DebugString());
}

}  // namespace
}  // namespace berth
