// Checkpoints that are written from a snapshot, while training goes on.

#include <condition_variable>
#include <mutex>
#include <stdexcept>
#include <thread>

#include "engine/train/checkpoint/state_file.h"
#include "engine/train/checkpoint/store.h"
#include "tests/engine/checkpoint_runs.h"
#include "tests/engine/disk_hook.h"

namespace berth {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr TestLayout kTwoWithSnapshot{.replicas = 2, .snapshot = true};
constexpr int kRowsOfSeveralRounds = 400;  // For two replicas too.

// Runs the job, and lets no checkpoint be written until it has reported that step. From then on,
// the calls fail for which `fails` is true.
Outcome run_holding_writes(const SmallJob& job, RunOptions options, int64_t until_step,
                           const std::function<bool(const DiskCall&)>& fails = {}) {
  std::mutex mutex;
  std::condition_variable changed;
  bool is_held = true;
  const DiskHook hook(job.checkpoints(), [&](const DiskCall& call) {
    std::unique_lock lock(mutex);
    if (!changed.wait_for(lock, std::chrono::minutes(1), [&] { return !is_held; })) {
      ADD_FAILURE() << "training waits for the write";
      is_held = false;
    }
    lock.unlock();
    return fails && fails(call);
  });
  options.watch = [&, also = options.watch](const v1::Progress& progress) {
    const std::lock_guard lock(mutex);
    EXPECT_FALSE(is_held && progress.has_saved());
    if (also) also(progress);
    if (progress.step().step() == until_step) is_held = false;
    changed.notify_all();
  };
  return job.run(options);
}

// Removes the checkpoints, and returns what their files and totals held, but for times.
std::map<std::string, std::string> take_checkpoints(const SmallJob& job) {
  std::map<std::string, std::string> contents;
  for (const Checkpoint& checkpoint : list_checkpoints(job.checkpoints())) {
    EXPECT_EQ(find_damage(checkpoint), "");
    const std::string name = checkpoint.folder.filename();
    for (const CheckpointFile& file : checkpoint.files) {
      const std::string text = read_file(checkpoint.folder / file.name);
      contents[name + "/" + file.name] = file.name == "metrics.jsonl"
                                             ? std::to_string(std::ranges::count(text, '\n'))
                                             : file.sha256;
    }
    const auto totals = nlohmann::json::parse(checkpoint.totals);
    contents[name] = fmt::format("{} {} {}", totals.at("last_step").dump(),
                                 totals.at("validation").dump(), totals.at("best").dump());
  }
  remove_checkpoints(job.checkpoints());
  return contents;
}

// Steps 5 to 7 change every value, and add to both logs, before step 4 is written.
void expect_as_if_streamed(SmallJob& job, TestLayout layout) {
  SCOPED_TRACE(fmt::format("{} x {}, {}", layout.replicas, layout.shards, layout.shard_optimizer));
  job.spec().set_save_steps(4);
  const Outcome streamed = job.run({.layout = layout});
  const auto expected = take_checkpoints(job);
  layout.snapshot = true;
  const Outcome outcome = run_holding_writes(job, {.layout = layout}, /*until_step=*/7);
  EXPECT_THAT(outcome.saved, ElementsAre(4, 8));
  EXPECT_TRUE(outcome.weights_file == streamed.weights_file);
  EXPECT_EQ(take_checkpoints(job), expected);
}

TEST(Snapshots, GiveTheFilesOfTheirOwnStepInEveryLayout) {
  SmallJob job;
  for (const TestLayout& layout :
       {TestLayout{}, TestLayout{2, 1}, TestLayout{3, 1, true}, TestLayout{2, 2, true}}) {
    expect_as_if_streamed(job, layout);
  }
  job.spec().set_optim("adafactor");
  for (const TestLayout& layout : {TestLayout{}, TestLayout{2, 2}}) {
    expect_as_if_streamed(job, layout);
  }
}

TEST(Snapshots, DoSoOnCards) {
  SmallJob job;
  job.task().plan.set_precision("fp16");
  expect_as_if_streamed(job, {2, 2, true});
  expect_as_if_streamed(job, {.offload_optimizer = true});
}

TEST(Snapshots, AreResumedBitForBit) {
  struct Crash {};
  SmallJob job;
  job.spec().set_save_steps(2);
  const RunOptions options{.layout = {.snapshot = true}};
  RunOptions crashing = options;
  crashing.watch = [](const v1::Progress& progress) {
    if (progress.saved().step() == 4) throw Crash();
  };
  EXPECT_THROW(job.run(crashing), Crash);
  const Outcome rest = job.run(options);
  EXPECT_EQ(rest.resumed, 4);
  expect_identical(rest, job.run_unbroken(options.layout));
}

TEST(Snapshots, KeepTheBestModelOfTheirStepThoughABetterOneFollows) {
  SmallJob job;
  job.keep_best(/*greater_is_better=*/true);
  job.spec().set_eval_steps(2);
  job.spec().set_save_steps(3);
  job.spec().set_save_total_limit(9);
  const Outcome streamed = job.run();
  ASSERT_GT(streamed.evaluations.at(1)["loss"], streamed.evaluations.at(0)["loss"]);
  const auto expected = take_checkpoints(job);
  ASSERT_TRUE(expected.contains("checkpoint-3/best.safetensors"));

  // That gives the run time to replace the file, if it is going to.
  const auto dawdle = [](const DiskCall& call) {
    if (call.path.filename() == kConfigFile)
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    return false;
  };
  run_holding_writes(job, {.layout = {.snapshot = true}}, /*until_step=*/4, dawdle);
  EXPECT_EQ(take_checkpoints(job), expected);
}

TEST(SaveInFlight, IsWaitedForByOneThatSaveStepsAsksFor) {
  SmallJob job;
  job.spec().set_save_steps(1);
  EXPECT_THAT(run_holding_writes(job, {.layout = kTwoWithSnapshot}, /*until_step=*/2).saved,
              ElementsAre(1, 2, 3, 4, 5, 6, 7, 8));
  EXPECT_THAT(job.stored(), ElementsAre("checkpoint-7", "checkpoint-8"));
}

TEST(SaveInFlight, PutsOffOneThatIsDueByTimeAndIsFinishedWithTheRun) {
  SmallJob job;
  job.spec().set_save_minutes(1e-12);
  const Outcome outcome = run_holding_writes(job, {.layout = kTwoWithSnapshot}, SmallJob::kSteps);
  EXPECT_EQ(outcome.end, RunEnd::kFinished);
  EXPECT_THAT(outcome.saved, ElementsAre(1));
}

TEST(SaveInFlight, IsReportedOnceItIsWritten) {
  SmallJob job;
  job.spec().set_max_steps(1'000'000);
  job.spec().set_eval_steps(1'000'000);
  job.spec().set_save_minutes(1e-12);
  std::stop_source stop;
  job.task().stop = stop.get_token();
  const auto stop_when_saved = [&](const v1::Progress& progress) {
    if (progress.has_saved()) stop.request_stop();
  };
  const Outcome outcome = job.run({.layout = kTwoWithSnapshot, .watch = stop_when_saved});
  EXPECT_EQ(outcome.end, RunEnd::kStopped);
  EXPECT_THAT(outcome.saved, ElementsAre(1, outcome.trained.back()));
}

// So that a write which began after the step before has all but surely ended.
void pause_after_a_step(const v1::Progress& progress) {
  if (progress.has_step()) std::this_thread::sleep_for(std::chrono::milliseconds(30));
}

TEST(SaveInFlight, IsReportedDuringAnEvaluation) {
  SmallJob job(/*width=*/8, kRowsOfSeveralRounds);
  job.spec().set_max_steps(1'000'000);
  job.spec().set_eval_steps(1);
  job.spec().set_save_steps(1);
  struct Reported {};
  bool is_evaluating = false;
  const auto watch = [&](const v1::Progress& progress) {
    pause_after_a_step(progress);
    if (progress.has_saved() && is_evaluating) throw Reported();
    if (progress.step().step() == 200) throw std::runtime_error("none was");
    is_evaluating = progress.has_step();
  };
  EXPECT_THROW(job.run({.layout = {.snapshot = true}, .watch = watch}), Reported);
}

TEST(SaveInFlight, GivesWayToThatOfAStop) {
  SmallJob job;
  job.spec().set_save_steps(4);
  std::optional<std::thread::id> writer;
  const auto slow_in_the_background = [&](const DiskCall& /*call*/) {
    if (!writer) writer = std::this_thread::get_id();
    if (writer == std::this_thread::get_id())
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
    return false;
  };
  const Outcome outcome = run_holding_writes(job, {.layout = kTwoWithSnapshot, .stop_at = 5},
                                             /*until_step=*/5, slow_in_the_background);
  EXPECT_EQ(outcome.end, RunEnd::kStopped);
  EXPECT_THAT(outcome.saved, ElementsAre(5));
  EXPECT_THAT(job.stored(), ElementsAre("checkpoint-5"));
  expect_identical(job.run({.layout = kTwoWithSnapshot}), job.run_unbroken(kTwoWithSnapshot));
}

TEST(SaveInFlight, ThatFailsCostsOnlyItself) {
  SmallJob job;
  job.spec().set_save_steps(4);
  std::atomic<bool> is_mended = false;
  const auto mend = [&](const v1::Progress& progress) {
    if (progress.has_note()) is_mended = true;
  };
  const Outcome outcome = run_holding_writes(
      job, {.layout = kTwoWithSnapshot, .watch = mend}, /*until_step=*/6,
      [&](const DiskCall& call) { return !is_mended && call.path.filename() == kOptimizerFile; });
  EXPECT_THAT(outcome.notes, ElementsAre(AllOf(HasSubstr("Step 4"), HasSubstr("No space left"))));
  EXPECT_THAT(job.stored(), ElementsAre("checkpoint-8"));
  expect_identical(outcome, job.run_unbroken(kTwoWithSnapshot));
}

TEST(SaveInFlight, ThatKeepsFailingEndsAnAttemptThatCanMove) {
  // The failures come to light between steps, or during evaluations.
  for (const int eval_steps : {100, 1}) {
    SmallJob job(/*width=*/8, kRowsOfSeveralRounds);
    job.spec().set_eval_steps(eval_steps);
    job.spec().set_save_steps(1);
    job.task().can_move = true;
    const DiskHook hook(job.checkpoints(), [](const DiskCall& /*call*/) { return true; });
    const Outcome outcome = job.run({.layout = kTwoWithSnapshot, .watch = pause_after_a_step});
    EXPECT_TRUE(failed(outcome, ErrorKind::kSystem, {"keep failing", "at step 4"}));
    EXPECT_TRUE(outcome.disk_was_full);
  }
}

// The first step of a warm-up moves nothing. The second has a finite loss, and overflows fp32.
TEST(SaveInFlight, IsNotKeptUnlessItIsFinite) {
  SmallJob job;
  job.spec().set_learning_rate(1e300);
  job.spec().set_save_steps(1);
  job.spec().set_save_total_limit(1);
  EXPECT_TRUE(failed(job.run({.layout = kTwoWithSnapshot}), ErrorKind::kDiverged, {}));
  EXPECT_THAT(job.stored(), ElementsAre("checkpoint-1"));
}

TEST(SaveInFlight, IsFinishedAndReportedIfALaterStepDiverges) {
  SmallJob job;
  job.spec().set_learning_rate(2000);
  job.spec().set_weight_decay(0);
  job.spec().set_save_steps(3);
  const Outcome outcome = job.run({.layout = kTwoWithSnapshot});
  EXPECT_TRUE(failed(outcome, ErrorKind::kDiverged, {"at step 4"}));
  EXPECT_THAT(outcome.saved, ElementsAre(3));
}

}  // namespace
}  // namespace berth
