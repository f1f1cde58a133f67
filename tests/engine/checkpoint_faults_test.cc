// A kill, a power cut or a failing disk at each point of a save.

#include <list>
#include <set>

#include "engine/train/checkpoint/state_file.h"
#include "engine/train/checkpoint/store.h"
#include "tests/engine/checkpoint_runs.h"
#include "tests/engine/disk_hook.h"

namespace berth {
namespace {

using testing::AllOf;
using testing::AnyOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// A job with checkpoints of steps 2 and 4, whose next is that of step 6.
class ThirdSave : public testing::Test {
 protected:
  ThirdSave() {
    job_.spec().set_save_steps(2);
    job_.run({.stop_at = 4});
    fs::copy(job_.checkpoints(), before_.path(), fs::copy_options::recursive);
  }

  void restore(const fs::path& copy) const {
    fs::remove_all(job_.checkpoints());
    fs::copy(copy, job_.checkpoints(), fs::copy_options::recursive);
  }

  // What is on disk before each call is what a kill there would leave.
  void expect_every_kill_to_be_survived(RunOptions options) {
    std::list<TempDir> left;
    {
      bool past_the_save = false;
      const DiskHook hook(job_.checkpoints(), [&](const DiskCall& /*call*/) {
        if (past_the_save) return false;
        fs::copy(job_.checkpoints(), left.emplace_back().path(), fs::copy_options::recursive);
        return false;
      });
      options.watch = [&](const v1::Progress& progress) {
        if (progress.has_saved()) past_the_save = true;
      };
      job_.run(options);
    }
    const Outcome unbroken = job_.run_unbroken({.snapshot = options.layout.snapshot});
    std::set<int64_t> resumed;
    for (const TempDir& state : left) {
      EXPECT_LE(std::distance(fs::directory_iterator(state.path()), {}), 4);
      restore(state.path());
      const Outcome outcome = job_.run({.layout = options.layout});
      resumed.insert(outcome.resumed);
      EXPECT_THAT(outcome.notes, IsEmpty());
      expect_identical(outcome, unbroken);
      EXPECT_THAT(job_.stored(), ElementsAre("checkpoint-6", "checkpoint-8"));
    }
    EXPECT_THAT(resumed, ElementsAre(4, 6));
  }

  SmallJob job_;
  TempDir before_;
};

TEST_F(ThirdSave, KilledAtAnyPointLeavesACheckpointToResume) {
  expect_every_kill_to_be_survived({.stop_at = 6});
}

TEST_F(ThirdSave, KilledAtAnyPointInTheBackgroundDoesToo) {
  remove_checkpoints(job_.checkpoints());
  job_.run({.layout = {.snapshot = true}, .stop_at = 4});
  expect_every_kill_to_be_survived({.layout = {.snapshot = true}});
}

// A kill leaves the page cache whole. A power cut keeps only what has been synced.
TEST_F(ThirdSave, IsSyncedBeforeItAppearsAndBeforeAnOlderOneGoes) {
  std::set<fs::path> unsynced;
  std::vector<std::string> renamed;
  const DiskHook hook(job_.checkpoints(), [&](const DiskCall& call) {
    if (call.kind == DiskCall::kWrite) unsynced.insert({call.path, call.path.parent_path()});
    if (call.kind == DiskCall::kSync) unsynced.erase(call.path);
    if (call.kind == DiskCall::kRename) {
      EXPECT_THAT(unsynced, IsEmpty()) << call.path;
      unsynced.insert(call.to.parent_path());
      renamed.push_back((renamed.empty() ? call.to : call.path).filename());
    }
    return false;
  });
  const auto expect_durable = [&](const v1::Progress& /*progress*/) {
    EXPECT_THAT(unsynced, IsEmpty());
  };
  job_.run({.stop_at = 6, .watch = expect_durable});
  EXPECT_THAT(renamed, ElementsAre("checkpoint-6", "checkpoint-2"));
}

TEST_F(ThirdSave, FailingAtAnyPointCostsOnlyThatCheckpoint) {
  const Outcome unbroken = job_.run_unbroken();
  int point = 0;
  for (;; ++point) {
    SCOPED_TRACE(point);
    restore(before_.path());
    int calls = 0;
    bool past_the_save = false;
    const DiskHook hook(job_.checkpoints(), [&](const DiskCall& /*call*/) {
      return !past_the_save && calls++ >= point;
    });
    const Outcome outcome = job_.run({.watch = [&](const v1::Progress& progress) {
      if (progress.step().step() != 7) return;
      past_the_save = true;
      EXPECT_THAT(job_.stored(), testing::Contains("checkpoint-4"));
      for (const Checkpoint& checkpoint : list_checkpoints(job_.checkpoints())) {
        EXPECT_EQ(find_damage(checkpoint), "");
      }
    }});
    if (calls <= point) break;
    EXPECT_THAT(outcome.notes, ElementsAre(HasSubstr("No space left")));
    expect_identical(outcome, unbroken);
    EXPECT_THAT(job_.stored(), ElementsAre(AnyOf("checkpoint-4", "checkpoint-6"), "checkpoint-8"));
  }
  EXPECT_GT(point, 15);
}

TEST_F(ThirdSave, FailingOnAStopFailsEveryRankAndKeepsThePreviousOne) {
  {
    const DiskHook hook(job_.checkpoints(), [](const DiskCall& call) {
      return call.path.filename() == kOptimizerFile;
    });
    const Outcome outcome = job_.run({.layout = {2, 2, true}, .stop_at = 7});
    EXPECT_THAT(outcome.notes, ElementsAre(HasSubstr("before step 4 have been removed"),
                                           AllOf(HasSubstr("Step 6"), HasSubstr("from step 4"))));
    EXPECT_TRUE(failed(outcome, ErrorKind::kSystem, {"step 7", "No space left", "from step 4"}));
  }
  EXPECT_THAT(job_.stored(), ElementsAre("checkpoint-4"));
  expect_identical(job_.run(), job_.run_unbroken());
}

TEST_F(ThirdSave, TakesTheRoomOfTheOldestOnAFullDisk) {
  for (const bool snapshot : {false, true}) {
    restore(before_.path());
    const DiskHook hook(job_.checkpoints(), [&](const DiskCall& call) {
      return call.kind == DiskCall::kWrite && fs::exists(job_.checkpoints() / "checkpoint-2");
    });
    EXPECT_THAT(job_.run({.layout = {2, 1, false, snapshot}}).saved, ElementsAre(6, 8));
  }
}

class FailingSaves : public testing::Test {
 protected:
  FailingSaves() { job_.spec().set_save_steps(1); }

  // From step 3 on, until that of `mended_at`.
  Outcome run(int64_t mended_at = SmallJob::kSteps) {
    int64_t step = 0;
    const DiskHook hook(job_.checkpoints(), [&](const DiskCall& call) {
      return call.kind == DiskCall::kWrite && step >= 3 && step < mended_at;
    });
    return job_.run({.layout = {2, 1}, .watch = [&](const v1::Progress& progress) {
                       if (progress.has_step()) step = progress.step().step();
                     }});
  }

  SmallJob job_;
};

TEST_F(FailingSaves, EndAnAttemptThatCanMoveAsTheMachinesFault) {
  job_.task().can_move = true;
  const Outcome outcome = run();
  EXPECT_TRUE(failed(outcome, ErrorKind::kSystem, {"keep failing", "at step 5", "from step 2"}));
  EXPECT_TRUE(outcome.disk_was_full);
  expect_identical(job_.run({.layout = {2, 1}}), job_.run_unbroken({2, 1}));
}

TEST_F(FailingSaves, CostNothingIfTheDiskMends) {
  job_.task().can_move = true;
  EXPECT_THAT(run(/*mended_at=*/5).saved, ElementsAre(1, 2, 5, 6, 7, 8));
}

TEST_F(FailingSaves, AreOnlyNotesIfTheJobSaysSo) {
  job_.task().can_move = true;
  job_.spec().set_require_checkpoints(false);
  expect_identical(run(), job_.run_unbroken({2, 1}));
}

// Fails the writing of the best model after the evaluation of that step.
Outcome run_losing_best(const SmallJob& job, int64_t step, const TestLayout& layout) {
  int64_t evaluated = 0;
  const auto is_best = [&](const DiskCall& call) {
    return evaluated == step && call.path.filename() == kBestWeightsFile;
  };
  std::optional<DiskHook> hook;
  const auto watch = [&](const v1::Progress& progress) {
    if (!progress.has_evaluation()) return;
    evaluated = progress.evaluation().step();
    if (evaluated == step) hook.emplace(fs::temp_directory_path(), is_best);
  };
  return job.run({.layout = layout, .watch = watch});
}

TEST(UnsavedBestModel, CostsNothingIfABetterOneFollows) {
  SmallJob job;
  job.keep_best(/*greater_is_better=*/false);
  const Outcome outcome = run_losing_best(job, 1, {1, 2});
  ASSERT_GT(outcome.report.at("best_step"), 1);
  EXPECT_THAT(outcome.notes, testing::Contains(HasSubstr("of step 1, could not be saved")));
  EXPECT_TRUE(outcome.weights_file == job.run_unbroken({1, 2}).weights_file);
}

TEST(UnsavedBestModel, FailsEveryRankOnceItIsNeededAndSpoilsNoCheckpoint) {
  for (const int save_steps : {1, 2, 100}) {
    SmallJob job;
    job.keep_best(/*greater_is_better=*/true);
    job.spec().set_save_steps(save_steps);
    const Outcome unbroken = job.run_unbroken({2, 1});
    EXPECT_TRUE(failed(run_losing_best(job, unbroken.report.at("best_step"), {2, 1}),
                       ErrorKind::kSystem, {"the best model", "No space left"}));
    expect_identical(job.run({.layout = {2, 1}}), unbroken);
  }
}

}  // namespace
}  // namespace berth
