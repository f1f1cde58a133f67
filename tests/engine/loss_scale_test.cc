// fp16 jobs that overflow, with the CUDA back end and its NCCL ranks on the host shim.

#include "engine/step/optim/loss_scale.h"

#include "engine/train/checkpoint/store.h"
#include "tests/engine/checkpoint_runs.h"

namespace berth {
namespace {

// Three steps, of which the first has a learning rate of zero.
void train_in_fp16(SmallJob& job) {
  job.spec().set_max_steps(3);
  job.spec().set_logging_steps(1);
  job.task().plan.set_precision("fp16");
}

Checkpoint newest_of(const SmallJob& job) { return list_checkpoints(job.checkpoints()).at(0); }

void plant_loss_scale(Checkpoint checkpoint, const LossScale& scale) {
  checkpoint.loss_scale = scale;
  replace_manifest(checkpoint);
}

TEST(LossScaleTest, StaysWithinItsBounds) {
  LossScale scale;
  for (int step = 0; step < 20 * LossScale::kStepsToGrow + 7; ++step) scale.count_step();
  EXPECT_EQ(scale, (LossScale{LossScale::kMost, 7}));
  int tries = 0;
  while (scale.lower()) ++tries;
  EXPECT_EQ(tries, 24);
  EXPECT_EQ(scale, (LossScale{1, 0}));
}

// At the highest scale step 2 overflows. The job must then be as if it had begun that step at the
// scale that it comes down to: so nothing was skipped, and no try left a trace on any rank.
void expect_overflows_to_leave_no_trace(const char* optim, const TestLayout& layout) {
  SmallJob job;
  train_in_fp16(job);
  job.spec().set_optim(optim);
  job.spec().set_save_steps(1);
  job.run({.layout = layout, .stop_at = 1});
  const Checkpoint first = newest_of(job);
  ASSERT_EQ(first.step, 1);

  plant_loss_scale(first, {LossScale::kMost, 5});
  const Outcome overflowed = job.run({.layout = layout});
  EXPECT_THAT(overflowed.trained, testing::ElementsAre(2, 3));
  ASSERT_THAT(overflowed.notes, testing::Contains(testing::StartsWith("Step 2 overflowed fp16")));
  const Checkpoint second = newest_of(job);
  const LossScale lowered = second.loss_scale.value_or(LossScale{});
  EXPECT_LT(lowered.value, LossScale::kMost);
  EXPECT_EQ(lowered.steps_held, 1);

  discard_checkpoint(second);
  plant_loss_scale(first, {lowered.value, 0});
  const Outcome direct = job.run({.layout = layout});
  EXPECT_THAT(direct.notes, testing::Each(testing::Not(testing::StartsWith("Step 2"))));
  expect_identical(overflowed, direct);
}

TEST(Overflowing, IsRedoneByReplicasThatShareAdamW) {
  expect_overflows_to_leave_no_trace("adamw", {.replicas = 2, .shard_optimizer = true});
}

TEST(Overflowing, IsRedoneByAnOffloadedOptimizer) {
  expect_overflows_to_leave_no_trace("adamw", {.offload_optimizer = true});
}

TEST(Overflowing, IsRedoneByShardsUnderAdafactor) {
  expect_overflows_to_leave_no_trace("adafactor", {.shards = 2});
}

TEST(Overflowing, TheScaleGrowsOnTimeAcrossARestart) {
  SmallJob job;
  train_in_fp16(job);
  job.run({.stop_at = 1});
  plant_loss_scale(newest_of(job), {256, LossScale::kStepsToGrow - 1});
  job.run({.stop_at = 2});
  EXPECT_EQ(newest_of(job).loss_scale, (LossScale{512, 0}));
}

// Step 2 leaves weights of about 1,000. fp16 holds them, but not the activations that they make.
TEST(Overflowing, ThatPersistsFailsEveryRankAndKeepsTheCheckpoint) {
  SmallJob job;
  train_in_fp16(job);
  job.spec().set_learning_rate(2000);
  job.spec().set_weight_decay(0);
  job.spec().set_save_steps(2);
  EXPECT_TRUE(failed(job.run({.layout = {2, 1}}), ErrorKind::kDiverged,
                     {"at step 3", "even at a loss scale of 1;", "precision: fp32"}));
  EXPECT_THAT(job.stored(), testing::ElementsAre("checkpoint-2"));
  EXPECT_EQ(find_damage(newest_of(job)), "");

  job.task().plan.set_precision("fp32");
  EXPECT_TRUE(failed(job.run_unbroken(), ErrorKind::kDiverged, {"has grown from"}));

  job.task().plan.set_precision("fp16");
  job.task().job.set_purpose(v1::PURPOSE_EVALUATE);
  job.task().model_dir = newest_of(job).folder;
  EXPECT_TRUE(failed(job.run_unbroken(), ErrorKind::kDiverged, {"try --precision fp32"}));
}

TEST(Overflowing, WeightsNeverReplaceTheLastGoodCheckpoint) {
  SmallJob job;
  train_in_fp16(job);
  job.spec().set_learning_rate(1e30);
  job.spec().set_save_steps(1);
  job.spec().set_save_total_limit(1);
  EXPECT_TRUE(failed(job.run({.layout = {2, 1}}), ErrorKind::kDiverged,
                     {"at step 2", "too large for fp16"}));
  EXPECT_THAT(job.stored(), testing::ElementsAre("checkpoint-1"));
}

}  // namespace
}  // namespace berth
