#include "engine/job/job_file.h"
#include "engine/job/resolve.h"
#include "tests/input/refusal.h"

namespace berth {
namespace {

v1::JobSpec job_of(const char* task, JobFlags flags = {}) {
  flags.insert(flags.begin(), {{"model", "m"}, {"task", task}, {"train_file", "t"}});
  if (std::ranges::count(flags, "validation_file", &JobFlags::value_type::first) == 0) {
    flags.emplace_back("validation_file", "v");
  }
  return read_job({}, flags);
}

testing::AssertionResult job_refused(const char* task, const JobFlags& flags,
                                     std::initializer_list<std::string_view> phrases) {
  return refuses([&] { job_of(task, flags); }, phrases);
}

constexpr const char* kEveryTask[] = {
    "classification", "regression", "multi-label", "token-classification",
    "embedding",      "masked-lm",  "causal-lm"};

TEST(TaskKeys, HaveDefaultsOnlyWhereTheyAreUsed) {
  for (const std::string_view task : kEveryTask) {
    const v1::JobSpec job = job_of(std::string(task).c_str());
    EXPECT_EQ(job.has_line_by_line(), task == "causal-lm") << task;  // Else the model decides.
    EXPECT_EQ(job.mlm_probability(), task == "masked-lm" ? 0.15 : 0) << task;
    EXPECT_EQ(job.label_separator(), task == "multi-label" ? "," : "") << task;
    EXPECT_FALSE(job.has_pooling() || job.has_loss() || job.has_metric_for_best_model()) << task;
    EXPECT_EQ(resolve_job(job).DebugString(), job.DebugString());
  }
}

TEST(TaskKeys, AreRefusedByEveryOtherTask) {
  const std::tuple<const char*, const char*, std::string_view> kUses[] = {
      {"pooling", "cls", "embedding"},
      {"loss", "cosent", "embedding"},
      {"mlm_probability", "0.2", "masked-lm"},
      {"line_by_line", "false", "-lm"},
      {"label_separator", "|", "multi-label"},
      {"format", "fasta", "-lm"},
      {"format", "conll", "token-classification"}};
  for (const auto& [key, value, user] : kUses) {
    for (const char* task : kEveryTask) {
      if (std::string_view(task).ends_with(user)) {
        EXPECT_EQ(job_of(task, {{key, value}}).task(), task);
      } else {
        EXPECT_TRUE(job_refused(task, {{key, value}}, {key, task}));
      }
    }
  }
}

TEST(TaskKeys, RefuseColumnsAndLabelsThatTheTaskCannotUse) {
  const JobFlags labels = {{"labels", "a"}, {"labels", "b"}};
  EXPECT_TRUE(job_refused("causal-lm", labels, {"labels", "causal-lm"}));
  EXPECT_TRUE(job_refused("embedding", labels, {"labels", "softmax"}));
  EXPECT_TRUE(job_refused("masked-lm", {{"label_column", "a"}}, {"label_column"}));
  EXPECT_TRUE(job_refused("masked-lm", {{"mlm_probability", "15"}}, {"mlm_probability"}));
  EXPECT_TRUE(
      job_refused("causal-lm", {{"text_columns", "a"}, {"text_columns", "b"}}, {"2 columns"}));
  EXPECT_TRUE(
      job_refused("causal-lm", {{"format", "text"}, {"text_columns", "a"}}, {"no columns"}));
  EXPECT_TRUE(job_refused("embedding", {{"loss", "multiple_negatives"}, {"label_column", "a"}},
                          {"label_column", "multiple-negatives"}));
  EXPECT_TRUE(job_refused("embedding", {{"pooling", "min"}}, {"not a known value"}));
}

TEST(TaskKeys, SettleWhichModelIsBest) {
  const auto best = [](const char* task, const char* metric, JobFlags flags = {}) {
    flags.insert(flags.end(),
                 {{"load_best_model_at_end", "true"}, {"metric_for_best_model", metric}});
    const v1::JobSpec job = resolve_job(job_of(task, flags));
    return job.metric_for_best_model() + (job.greater_is_better() ? " up" : " down");
  };
  EXPECT_EQ(best("classification", ""), "loss down");
  EXPECT_EQ(best("classification", "eval_matthews_correlation"), "matthews up");
  EXPECT_EQ(best("multi-label", "Macro-F1"), "macro_f1 up");
  EXPECT_EQ(best("causal-lm", "eval_perplexity"), "perplexity down");
  EXPECT_EQ(best("regression", "eval_loss", {{"greater_is_better", "true"}}), "loss up");
  EXPECT_EQ(best("embedding", "accuracy", {{"loss", "softmax"}}), "accuracy up");
  EXPECT_TRUE(refuses([&] { best("embedding", "accuracy", {{"loss", "cosent"}}); },
                      {"cosent", "loss, pearson, spearman"}));
  EXPECT_TRUE(refuses([&] { best("regression", "f1"); }, {"metric_for_best_model", "\"f1\""}));
  EXPECT_EQ(job_of("regression", {{"early_stopping_patience", "2"}}).metric_for_best_model(),
            "loss");
}

TEST(TaskKeys, RefuseABestModelThatCannotBeChosen) {
  EXPECT_TRUE(job_refused("regression", {{"early_stopping_patience", "2"}, {"validation_file", ""}},
                          {"early_stopping_patience", "validation_file"}));
  EXPECT_TRUE(job_refused("regression", {{"early_stopping_patience", "0"}}, {"from 1"}));
  EXPECT_TRUE(job_refused("regression", {{"metric_for_best_model", "loss"}}, {"no effect"}));
  EXPECT_EQ(
      job_of("regression", {{"metric_for_best_model", "loss"}, {"load_best_model_at_end", "no"}})
          .DebugString(),
      job_of("regression").DebugString());
}

TEST(TaskKeys, RefuseWhatAdafactorCannotUse) {
  EXPECT_EQ(resolve_job(job_of("causal-lm", {{"optim", "Adafactor"}})).optim(), "adafactor");
  EXPECT_TRUE(job_refused("causal-lm", {{"optim", "adafactor"}, {"shard_optimizer", "true"}},
                          {"shard_optimizer", "gradient whole"}));
  EXPECT_TRUE(job_refused("causal-lm", {{"optim", "adafactor"}, {"offload_optimizer", "true"}},
                          {"offload_optimizer", "whole tensors"}));
  EXPECT_TRUE(
      job_refused("causal-lm", {{"optim", "adafactor"}, {"adam_beta2", "0.9"}}, {"adam_beta2"}));
}

}  // namespace
}  // namespace berth
