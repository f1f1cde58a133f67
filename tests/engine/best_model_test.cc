// Keeping the best model and stopping early, through stops, crashes and changes of layout.

#include "engine/train/checkpoint/store.h"
#include "tests/engine/checkpoint_runs.h"

namespace berth {
namespace {

using testing::Contains;
using testing::HasSubstr;

int64_t step_of_highest_loss(const Outcome& outcome) {
  const auto loss = [](const nlohmann::json& line) { return line.at("loss").get<double>(); };
  return std::ranges::max_element(outcome.evaluations, {}, loss)->at("step");
}

// Only a report has the details.
nlohmann::json logged_part(nlohmann::json evaluation) {
  for (const char* key : {"classes", "confusion_matrix", "commonest_errors"}) evaluation.erase(key);
  return evaluation;
}

TEST(BestModel, IsTheWeightsOfTheBestEvaluation) {
  SmallJob job;
  job.keep_best(/*greater_is_better=*/true);
  const Outcome outcome = job.run_unbroken();
  const int64_t best = step_of_highest_loss(outcome);
  ASSERT_LT(best, SmallJob::kSteps);
  EXPECT_EQ(outcome.report.at("best_step"), best);
  EXPECT_EQ(logged_part(outcome.report.at("validation")), outcome.evaluations.at(best - 1));
  EXPECT_EQ(outcome.report.at("steps"), SmallJob::kSteps);
  EXPECT_EQ(outcome.report.at("stopped_early"), false);

  job.run({.stop_at = best});
  EXPECT_TRUE(outcome.weights_file ==
              read_file(newest_checkpoint(job.checkpoints())->folder / "model.safetensors"));
}

TEST(BestModel, IsTheFirstOfEquals) {
  SmallJob job;
  job.keep_best(/*greater_is_better=*/false);
  job.spec().set_learning_rate(0);
  job.spec().set_early_stopping_patience(4);
  const Outcome outcome = job.run();
  EXPECT_EQ(outcome.report.at("best_step"), 1);
  EXPECT_EQ(outcome.report.at("steps"), 5);
  EXPECT_EQ(outcome.metrics.back().at("step"), 5);
  EXPECT_EQ(outcome.report.at("stopped_early"), true);
  EXPECT_THAT(outcome.notes, Contains(HasSubstr("Stopping early at step 5 of 9")));
}

TEST(BestModel, PatienceAloneKeepsTheLastModel) {
  SmallJob job;
  job.keep_best(/*greater_is_better=*/true);
  job.spec().set_early_stopping_patience(2);
  const Outcome best = job.run_unbroken();
  job.spec().clear_load_best_model_at_end();
  const Outcome last = job.run_unbroken();
  EXPECT_EQ(last.report.at("steps"), last.report.at("best_step").get<int>() + 2);
  EXPECT_EQ(logged_part(last.report.at("validation")), last.evaluations.back());
  EXPECT_TRUE(last.weights_file != best.weights_file);
}

TEST(BestModel, SurvivesAStopOrACrashAtEveryStep) {
  struct Crash {};
  for (const bool greater_is_better : {false, true}) {
    SmallJob job;
    job.keep_best(greater_is_better);
    job.spec().set_eval_steps(greater_is_better ? 1 : 2);
    job.spec().set_early_stopping_patience(5);
    job.spec().set_save_steps(1);
    const Outcome unbroken = job.run_unbroken();
    Outcome outcome;
    for (int64_t step = 1; outcome.end != RunEnd::kFinished; ++step) {
      const auto crash = [](const v1::Progress& progress) {
        if (progress.has_step()) throw Crash();
      };
      EXPECT_THROW(job.run({.watch = crash}), Crash);
      outcome = job.run({.stop_at = step});
      ASSERT_FALSE(outcome.error.has_value());
    }
    expect_identical(outcome, unbroken);
  }
}

TEST(BestModel, MovesBetweenLayoutsAndTakesNoMemory) {
  SmallJob job;
  const TestLayout split{2, 2, true};
  const std::vector<int64_t> exact = job.run_unbroken(split).report.at("peak_bytes");
  job.keep_best(/*greater_is_better=*/true);
  job.spec().set_early_stopping_patience(4);
  const Outcome unbroken = job.run_unbroken();
  ASSERT_EQ(unbroken.report.at("stopped_early"), true);
  const int64_t best = unbroken.report.at("best_step");

  ASSERT_EQ(job.run({.layout = {2, 1}, .stop_at = best + 1}).end, RunEnd::kStopped);
  const Outcome rest = job.run({.layout = split, .arena_bytes = exact});
  EXPECT_EQ(rest.report.at("best_step"), best);
  expect_matching(rest, unbroken);
}

// Makes the newest checkpoint one of 0.4.0's, whose best F1 was of another kind, and is unbeatable.
void outdate_best_f1(const SmallJob& job) {
  Checkpoint checkpoint = list_checkpoints(job.checkpoints()).at(0);
  auto totals = nlohmann::ordered_json::parse(checkpoint.totals);
  totals.erase("first_loss");
  totals["best"].erase("f1_average");
  totals["best"]["f1"] = 1;
  checkpoint.totals = totals.dump();
  replace_manifest(checkpoint);
}

TEST(BestModel, IsNeverChosenByAFigureOfAnotherMeaning) {
  SmallJob job;
  job.keep_best(/*greater_is_better=*/true);
  job.spec().set_metric_for_best_model("f1");
  const Outcome unbroken = job.run_unbroken();
  ASSERT_LT(unbroken.report.at("validation").at("f1"), 1);
  job.run({.stop_at = 2});
  outdate_best_f1(job);
  expect_identical(job.run(), unbroken);

  fs::remove_all(job.checkpoints());
  job.spec().clear_load_best_model_at_end();
  job.spec().set_early_stopping_patience(3);
  job.run({.stop_at = 2});
  outdate_best_f1(job);
  EXPECT_GT(job.run({.layout = {2, 1}}).report.at("best_step"), 2);
}

TEST(CheckpointDisk, CountsTheBestModelAndEachOptimizer) {
  v1::JobSpec job;
  job.set_logging_steps(10);
  v1::Plan plan;
  plan.set_steps(1);
  plan.set_parameters(kGiB);
  plan.add_devices()->set_optimizer_bytes(kGiB / 4);
  const auto gibibytes = [&] { return checkpoint_disk_bytes(job, plan) / double{kGiB}; };
  EXPECT_NEAR(gibibytes(), 12, 0.01);
  job.set_load_best_model_at_end(true);
  EXPECT_NEAR(gibibytes(), 16, 0.01);
  job.set_optim("adafactor");
  EXPECT_NEAR(gibibytes(), 8.25, 0.01);
  job.set_loss("softmax");
  for (int label = 0; label < 1000; ++label) plan.mutable_data()->add_labels("x");
  EXPECT_GT(gibibytes(), 8.25 + 4.0 * 1000 * 3 * 4096 / kGiB);
}

}  // namespace
}  // namespace berth
