#include "engine/tasks/task_keys.h"

#include <fmt/format.h>

#include <cmath>
#include <string>

#include "engine/tasks/values.h"

namespace berth {
namespace {

constexpr double kDefaultMlmProbability = 0.15;

std::string task_and_loss(const v1::JobSpec& job) {
  return job.has_loss() ? fmt::format("{} with the {} loss", job.task(), job.loss()) : job.task();
}

void resolve_task(v1::JobSpec& job) {
  job.set_task(choose(
      "task", job.task(),
      {.supported = {"classification", "regression", "multi-label", "token-classification",
                     "embedding", "masked-lm", "causal-lm"},
       .aliases = {{"ner", "token-classification"}, {"mlm", "masked-lm"}, {"clm", "causal-lm"}}}));
}

void refuse_other_tasks_keys(const v1::JobSpec& job) {
  const std::string& task = job.task();
  const auto only_for = [&](std::string_view key, bool given, bool applies,
                            std::string_view tasks) {
    if (given && !applies) bad_key(key, "is for {}, but task is {}", tasks, task);
  };
  const bool language = is_language_task(job);
  only_for("pooling", job.has_pooling(), task == "embedding", "embedding");
  only_for("loss", job.has_loss(), task == "embedding", "embedding");
  only_for("score_range", !job.score_range().empty(), task == "embedding", "embedding");
  only_for("mlm_probability", job.has_mlm_probability(), task == "masked-lm", "masked-lm");
  only_for("line_by_line", job.has_line_by_line(), language, "masked-lm and causal-lm");
  only_for("label_separator", job.has_label_separator(), task == "multi-label", "multi-label");
  only_for("label_column", job.has_label_column(), !language, "tasks with labels");
  if (job.format() == "fasta" && !language) {
    bad_key("format", "fasta is for masked-lm and causal-lm, but task is {}", task);
  }
  if (job.format() == "conll" && task != "token-classification") {
    bad_key("format", "conll is for token-classification, but task is {}", task);
  }
}

void resolve_embedding(v1::JobSpec& job) {
  if (job.has_pooling()) {
    job.set_pooling(
        choose("pooling", job.pooling(),
               {.supported = {"mean", "cls"},
                .planned = {"max", "lasttoken", "weightedmean", "mean_sqrt_len_tokens"}}));
  }
  if (!job.has_loss()) return;
  job.set_loss(choose("loss", job.loss(),
                      {.supported = {"cosine", "softmax", "cosent", "multiple-negatives"},
                       .planned = {"contrastive", "triplet"},
                       .aliases = {{"CosineSimilarityLoss", "cosine"},
                                   {"SoftmaxLoss", "softmax"},
                                   {"CoSENTLoss", "cosent"},
                                   {"MultipleNegativesRankingLoss", "multiple-negatives"},
                                   {"CachedMultipleNegativesRankingLoss", "multiple-negatives"}}}));
  if (job.loss() == "multiple-negatives" && job.has_label_column()) {
    bad_key("label_column",
            "cannot be used by the multiple-negatives loss, which takes every row as a "
            "match. Keep only the matching rows, or choose the cosine, cosent or softmax loss");
  }
}

void check_score_range(const v1::JobSpec& job) {
  const auto& range = job.score_range();
  if (range.empty()) return;
  if (range.size() != 2 || !std::isfinite(range[1] - range[0]) || range[0] >= range[1]) {
    bad_key("score_range", "must be the lowest score and the highest, as in [0, 5], not [{:.60}]",
            fmt::format("{}", fmt::join(range, ", ")));
  }
  if (job.loss() == "softmax" || job.loss() == "multiple-negatives") {
    bad_key("score_range", "is for scores, but the {} loss reads none", job.loss());
  }
}

void resolve_language(v1::JobSpec& job) {
  if (!job.has_line_by_line()) job.set_line_by_line(false);
  if (job.task() != "masked-lm") return;
  if (!job.has_mlm_probability()) job.set_mlm_probability(kDefaultMlmProbability);
  require_number("mlm_probability", job.mlm_probability(),
                 job.mlm_probability() > 0 && job.mlm_probability() <= 1, "above 0 and at most 1");
}

void check_columns(const v1::JobSpec& job) {
  const int texts = job.text_columns_size();
  const auto at_most = [&](int most, std::string_view row) {
    if (texts > most) bad_key("text_columns", "names {} columns, but a row is {}", texts, row);
  };
  if (is_language_task(job) || job.task() == "token-classification") {
    at_most(1, fmt::format("one text for {}", job.task()));
  } else if (job.task() != "embedding") {
    at_most(2, "one text or a pair");
  } else if (job.has_label_column() || (job.has_loss() && job.loss() != "multiple-negatives")) {
    at_most(2, "a pair when it has a label");
  } else {
    at_most(kMaxTextsPerRow, fmt::format("at most {} texts", kMaxTextsPerRow));
  }
  if (!job.labels().empty() && !has_classes(job)) {
    bad_key("labels", "names classes, but task is {}{}", task_and_loss(job),
            job.task() == "embedding" ? ", and only `loss: softmax` has any" : "");
  }
}

std::string metric_named(const v1::JobSpec& job) {
  std::string_view name = job.metric_for_best_model();
  constexpr std::string_view kPrefix = "eval_";
  if (same_word(name.substr(0, kPrefix.size()), kPrefix)) name.remove_prefix(kPrefix.size());
  if (same_word(name, "matthews_correlation")) name = "matthews";
  const std::vector<std::string_view> metrics = metric_names(job);
  for (const std::string_view metric : metrics) {
    if (same_word(name, metric)) return std::string(metric);
  }
  throw BadKey(
      "metric_for_best_model",
      fmt::format("metric_for_best_model: {:?} is not a metric of {}; choose from {}",
                  job.metric_for_best_model(), task_and_loss(job), fmt::join(metrics, ", ")));
}

void resolve_best_model(v1::JobSpec& job) {
  if (job.has_metric_for_best_model()) job.set_metric_for_best_model(metric_named(job));
  if (!job.load_best_model_at_end() && !job.has_early_stopping_patience()) {
    // A flag may turn load_best_model_at_end off in a file that names a metric.
    if (job.has_load_best_model_at_end()) {
      job.clear_load_best_model_at_end();
      job.clear_metric_for_best_model();
      job.clear_greater_is_better();
    }
    if (!job.has_metric_for_best_model() && !job.has_greater_is_better()) return;
    bad_key(job.has_metric_for_best_model() ? "metric_for_best_model" : "greater_is_better",
            "has no effect without load_best_model_at_end or early_stopping_patience");
  }
  // A job with no data at all can still be planned.
  if (job.has_train_file() && !job.has_validation_file() && !job.has_validation_split()) {
    bad_key(job.load_best_model_at_end() ? "load_best_model_at_end" : "early_stopping_patience",
            "needs a validation_file or validation_split to judge the model by");
  }
  if (!job.has_metric_for_best_model()) job.set_metric_for_best_model("loss");
  if (!job.has_greater_is_better()) {
    const std::string& metric = job.metric_for_best_model();
    job.set_greater_is_better(metric != "loss" && metric != "perplexity");
  }
}

}  // namespace

bool is_language_task(const v1::JobSpec& job) {
  return job.task() == "masked-lm" || job.task() == "causal-lm";
}

bool has_classes(const v1::JobSpec& job) {
  if (job.task() == "embedding") return job.loss() == "softmax";
  return job.task() != "regression" && !is_language_task(job);
}

std::vector<std::string_view> metric_names(const v1::JobSpec& job) {
  const std::string& task = job.task();
  if (task == "classification") return {"loss", "accuracy", "f1", "matthews"};
  if (task == "multi-label") return {"loss", "f1", "macro_f1", "accuracy"};
  if (task == "token-classification") return {"loss", "precision", "recall", "f1", "accuracy"};
  if (is_language_task(job)) return {"loss", "perplexity"};
  if (task == "embedding" && !job.has_loss()) return {"loss", "pearson", "spearman", "accuracy"};
  if (job.loss() == "softmax" || job.loss() == "multiple-negatives") return {"loss", "accuracy"};
  return {"loss", "pearson", "spearman"};
}

void resolve_task_keys(v1::JobSpec& job) {
  resolve_task(job);
  refuse_other_tasks_keys(job);
  if (job.task() == "embedding") resolve_embedding(job);
  if (is_language_task(job)) resolve_language(job);
  if (job.task() == "multi-label" && !job.has_label_separator()) job.set_label_separator(",");
  check_score_range(job);
  check_columns(job);
  resolve_best_model(job);
}

}  // namespace berth
