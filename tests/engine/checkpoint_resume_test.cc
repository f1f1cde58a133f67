// When a run saves and stops, and what it comes to after resuming.

#include <random>
#include <thread>

#include "engine/train/checkpoint/store.h"
#include "tests/engine/checkpoint_runs.h"

namespace berth {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST(Resuming, AfterAnyStepIsBitIdentical) {
  SmallJob job;
  const Outcome unbroken = job.run_unbroken();
  ASSERT_LT(unbroken.evaluations.back()["loss"], unbroken.evaluations.front()["loss"]);
  for (int64_t step = 1; step < SmallJob::kSteps; ++step) {
    SCOPED_TRACE(step);
    const Outcome stopped = job.run({.stop_at = step});
    EXPECT_EQ(stopped.end, RunEnd::kStopped);
    EXPECT_THAT(stopped.saved, ElementsAre(step));

    const Outcome rest = job.run();
    EXPECT_EQ(rest.resumed, step);
    EXPECT_EQ(std::ssize(rest.trained), SmallJob::kSteps - step);
    expect_identical(rest, unbroken);
    remove_checkpoints(job.checkpoints());
  }
}

TEST(Resuming, AfterStopsAndCrashesLogsEachLineOnce) {
  struct Crash {};
  for (unsigned seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    SmallJob job;
    job.spec().set_logging_steps(1 + random() % 4);
    job.spec().set_eval_steps(1 + random() % 4);
    job.spec().set_save_steps(1 + random() % 4);
    Outcome outcome;
    for (int64_t step = 1; outcome.end != RunEnd::kFinished; step += 1 + random() % 3) {
      const bool crashes = random() % 2 == 0;
      const auto crash = [&](const v1::Progress& progress) {
        if (crashes && progress.step().step() == step) throw Crash();
      };
      try {
        outcome = job.run({.stop_at = step, .watch = crash});
      } catch (const Crash&) {
        continue;
      }
      ASSERT_FALSE(outcome.error.has_value());
    }
    expect_identical(outcome, job.run_unbroken());
  }
}

TEST(Resuming, OnTheSameLayoutIsBitIdenticalAndNeedsNoMoreMemory) {
  for (const TestLayout& layout : {TestLayout{2, 1}, TestLayout{2, 2, true}}) {
    SCOPED_TRACE(layout.shards);
    const SmallJob job;
    Outcome unbroken = job.run_unbroken(layout);
    const std::vector<int64_t> exact = unbroken.report.at("peak_bytes");
    for (const int64_t step : {3, 5}) {
      EXPECT_EQ(job.run({.layout = layout, .stop_at = step, .arena_bytes = exact}).end,
                RunEnd::kStopped);
    }
    Outcome rest = job.run({.layout = layout, .arena_bytes = exact});
    EXPECT_EQ(rest.resumed, 5);
    rest.report.erase("plan");
    unbroken.report.erase("plan");
    expect_identical(rest, unbroken);
  }
}

TEST(Resuming, FromTwoReplicasOnOtherLayoutsMatches) {
  const SmallJob job;
  const Outcome unbroken = job.run_unbroken();
  ASSERT_EQ(job.run({.layout = {2, 1}, .stop_at = 4}).end, RunEnd::kStopped);
  for (const TestLayout& layout :
       {TestLayout{3, 1}, TestLayout{1, 1}, TestLayout{1, 2}, TestLayout{3, 1, true}}) {
    SCOPED_TRACE(
        fmt::format("{} x {}, {}", layout.replicas, layout.shards, layout.shard_optimizer));
    const Outcome rest = job.run({.layout = layout});
    EXPECT_THAT(rest.trained, ElementsAre(5, 6, 7, 8, 9));
    expect_matching(rest, unbroken);
  }
}

TEST(Resuming, FromSplitLayoutsMatches) {
  const SmallJob job;
  ASSERT_EQ(job.run({.layout = {1, 2}, .stop_at = 2}).end, RunEnd::kStopped);
  ASSERT_EQ(job.run({.layout = {3, 1, true}, .stop_at = 4}).resumed, 2);
  ASSERT_EQ(job.run({.layout = {2, 2, true}, .stop_at = 6}).resumed, 4);
  const Outcome rest = job.run();
  EXPECT_EQ(rest.resumed, 6);
  expect_matching(rest, job.run_unbroken());
}

// The CUDA back end runs on the host shim here. It rehearses first, and keeps narrow weights too.
TEST(Resuming, InBf16IsBitIdenticalAndKeepsThePrecision) {
  SmallJob job;
  job.spec().set_max_steps(4);
  job.task().plan.set_precision("bf16");
  RunOptions options{.arena_bytes = {40 * kMiB}};
  const Outcome unbroken = job.run(options);
  options.stop_at = 2;
  ASSERT_EQ(job.run(options).end, RunEnd::kStopped);
  options.stop_at.reset();
  const Outcome rest = job.run(options);
  EXPECT_EQ(rest.resumed, 2);
  expect_identical(rest, unbroken);

  job.task().plan.set_precision("fp32");
  EXPECT_TRUE(failed(job.run(), ErrorKind::kBadInput, {"precision was bf16 and is now fp32"}));
}

// Each way, with the best model's weights put back at the end.
TEST(Resuming, BetweenOffloadedAndResidentOptimizersIsBitIdentical) {
  for (TestLayout layout : {TestLayout{}, TestLayout{2, 2, true}}) {
    SCOPED_TRACE(layout.replicas);
    SmallJob job(/*width=*/16, /*validation_rows=*/2);
    job.spec().set_max_steps(4);
    job.spec().set_weight_decay(0);
    job.keep_best(/*greater_is_better=*/layout.replicas == 1);
    job.task().plan.set_precision("bf16");
    const Outcome unbroken = job.run_unbroken(layout);
    Outcome rest;
    for (const int64_t step : {1, 2, 3, 5}) {
      layout.offload_optimizer = step % 2 == 1;
      rest = job.run({.layout = layout, .stop_at = step});
    }
    ASSERT_EQ(rest.end, RunEnd::kFinished);
    EXPECT_EQ(rest.resumed, 3);
    EXPECT_TRUE(rest.weights_file == unbroken.weights_file);
    EXPECT_EQ(rest.evaluations, unbroken.evaluations);
  }
}

TEST(Resuming, RefusesAnotherJobOnEveryRank) {
  SmallJob job;
  job.run({.stop_at = 2});
  const RankTask saved = job.task();
  const auto refused = [&](const std::string& phrase) {
    const Outcome outcome = job.run({.layout = {2, 1}});
    job.task() = saved;
    return failed(outcome, ErrorKind::kBadInput, {"checkpoint-2", "another job", phrase});
  };
  job.spec().set_seed(7);
  EXPECT_TRUE(refused("seed was 42 and is now 7"));
  job.task().input_hashes["train_file"] = std::string(64, 'b');
  EXPECT_TRUE(refused("train_file has other contents"));

  job.spec().set_precision("fp32");
  job.spec().set_model("moved");
  job.spec().set_save_steps(4);
  job.spec().set_save_total_limit(1);
  job.spec().set_recompute(true);
  EXPECT_EQ(job.run().resumed, 2);
}

TEST(Saving, FollowsSaveStepsButSkipsTheLastStep) {
  SmallJob job;
  EXPECT_THAT(job.run().saved, IsEmpty());
  EXPECT_FALSE(fs::exists(job.checkpoints()));

  job.spec().set_save_steps(0.3);
  const Outcome outcome = job.run();
  EXPECT_THAT(outcome.saved, ElementsAre(3, 6));
  expect_identical(outcome, job.run_unbroken());
}

TEST(Saving, FollowsTheFirstRanksClock) {
  SmallJob job;
  job.spec().set_save_minutes(0.005);
  const auto dawdle = [](const v1::Progress& progress) {
    if (progress.step().step() == 4) std::this_thread::sleep_for(std::chrono::milliseconds(310));
  };
  EXPECT_THAT(job.run({.watch = dawdle}).saved, testing::Contains(4));
  remove_checkpoints(job.checkpoints());
  // Several ranks have voted by the time that a step is reported.
  EXPECT_THAT(job.run({.layout = {2, 1}, .watch = dawdle}).saved,
              testing::Contains(testing::AnyOf(4, 5)));
}

TEST(Saving, KeepsTheNewestFew) {
  SmallJob job;
  job.spec().set_save_steps(1);
  job.run({.stop_at = 4});
  EXPECT_THAT(job.stored(), ElementsAre("checkpoint-3", "checkpoint-4"));
  job.spec().set_save_total_limit(3);
  job.run({.stop_at = 7});
  EXPECT_THAT(job.stored(), ElementsAre("checkpoint-5", "checkpoint-6", "checkpoint-7"));
  job.spec().set_save_total_limit(1);
  job.run();
  EXPECT_THAT(job.stored(), ElementsAre("checkpoint-8"));
}

TEST(Saving, NeverKeepsWhatIsNotFinite) {
  // The first step of a warm-up moves nothing. The second has a finite loss, and overflows fp32.
  SmallJob job;
  job.spec().set_learning_rate(1e300);
  job.spec().set_save_steps(1);
  job.spec().set_save_total_limit(1);
  const Outcome outcome = job.run({.layout = {2, 1}});
  EXPECT_TRUE(failed(outcome, ErrorKind::kDiverged, {"step 2", "is not finite"}));
  EXPECT_THAT(job.stored(), ElementsAre("checkpoint-1"));
}

TEST(Stopping, BeforeAnyNewStepWritesNothing) {
  const SmallJob job;
  EXPECT_EQ(job.run({.stop_at = 0}).end, RunEnd::kStopped);
  EXPECT_THAT(job.stored(), IsEmpty());

  job.run({.stop_at = 2});
  const Outcome again = job.run({.layout = {2, 1}, .stop_at = 0, .asked_rank = 1});
  EXPECT_EQ(again.end, RunEnd::kStopped);
  EXPECT_THAT(again.trained, IsEmpty());
  EXPECT_THAT(again.saved, IsEmpty());
  EXPECT_EQ(list_checkpoints(job.checkpoints()).at(0).plan.data_parallel(), 1);
}

TEST(Stopping, OneRankStopsThemAll) {
  const SmallJob job;
  const Outcome outcome = job.run({.layout = {3, 1}, .stop_at = 4, .asked_rank = 2});
  EXPECT_EQ(outcome.end, RunEnd::kStopped);
  // That rank may have voted on step 4 by the time that the first asks it.
  EXPECT_THAT(outcome.trained.back(), testing::AnyOf(4, 5));
  EXPECT_THAT(outcome.saved, ElementsAre(outcome.trained.back()));
}

TEST(Stopping, DuringASaveTakesNoFurtherStep) {
  SmallJob job;
  std::stop_source stop;
  job.task().stop = stop.get_token();
  job.spec().set_save_steps(2);
  const Outcome outcome = job.run({.watch = [&](const v1::Progress& progress) {
    if (progress.has_saved()) stop.request_stop();
  }});
  EXPECT_EQ(outcome.end, RunEnd::kStopped);
  EXPECT_THAT(outcome.trained, ElementsAre(1, 2));
  EXPECT_THAT(outcome.saved, ElementsAre(2));
}

TEST(Stopping, AtTheLastStepFinishes) {
  const SmallJob job;
  expect_identical(job.run({.stop_at = SmallJob::kSteps}), job.run_unbroken());
  EXPECT_THAT(job.stored(), IsEmpty());
}

TEST(Stopping, NeedsNoCheckpointFolder) {
  SmallJob job;
  job.task().checkpoint_dir.clear();
  const Outcome outcome = job.run({.layout = {2, 1}, .stop_at = 2});
  EXPECT_EQ(outcome.end, RunEnd::kStopped);
  EXPECT_THAT(outcome.trained, ElementsAre(1, 2));
}

TEST(Stopping, CutsALongEvaluationShortAndResumingMakesItUp) {
  const SmallJob job(/*width=*/8, /*validation_rows=*/250);  // More than one round.
  const Outcome unbroken = job.run_unbroken();
  const Outcome first = job.run({.stop_at = 3, .slow_evaluation = true});
  EXPECT_THAT(first.evaluated, IsEmpty());
  EXPECT_THAT(first.saved, ElementsAre(3));

  const Outcome second = job.run({.stop_at = 9, .slow_evaluation = true});
  EXPECT_THAT(second.evaluated, ElementsAre(3, 6));
  EXPECT_THAT(second.saved, ElementsAre(9));

  const Outcome last = job.run();
  EXPECT_THAT(last.trained, IsEmpty());
  EXPECT_THAT(last.evaluated, ElementsAre(9));
  expect_identical(last, unbroken);
}

}  // namespace
}  // namespace berth
