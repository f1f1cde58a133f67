#include "engine/tasks/score/classes.h"

#include <optional>
#include <string>
#include <vector>

#include "engine/data/text.h"
#include "engine/models/config.h"
#include "engine/tasks/labels.h"
#include "engine/tasks/score/numbering.h"
#include "engine/tasks/values.h"

namespace berth {
namespace {

std::optional<int32_t> class_named(const v1::DataSummary& data, const std::string& name) {
  return Classes({data.labels().begin(), data.labels().end()}, "the job's").find(name);
}

// Of two classes, the one that the data gives as that digit.
std::optional<int32_t> class_numbered(const v1::PreparedJob& job, int digit) {
  const v1::DataSummary& data = job.data();
  if (data.labels_by_position()) {
    return job.job().labels_size() == 2 ? class_named(data, job.job().labels(digit)).value_or(digit)
                                        : digit;
  }
  const std::optional<int32_t> plain = class_named(data, std::to_string(digit));
  return plain ? plain : class_named(data, placeholder_label(digit));
}

// The class whose F1 is reported, unless that is the macro average.
std::optional<int32_t> positive_class(const v1::PreparedJob& job) {
  if (job.data().labels_size() != 2) return std::nullopt;
  if (!job.job().has_positive_label()) {
    return class_numbered(job, 0) ? class_numbered(job, 1) : std::nullopt;
  }
  const std::string& name = job.job().positive_label();
  const std::optional<int32_t> named = class_named(job.data(), name);
  if (named || (name != "0" && name != "1")) return named;
  return class_numbered(job, name == "1" ? 1 : 0);
}

class ClassScorer final : public RowScorer {
 public:
  explicit ClassScorer(const v1::PreparedJob& job)
      : job_(job), classes_(job.data().labels_size()), numbering_(job) {}

 private:
  void add_row(const Example& example, std::span<const float> output) override {
    const std::span<const float> logits = output.last(classes_.size());
    add_loss(cross_entropy(logits, example.class_id));
    const int32_t predicted = best_of(logits);
    classes_[example.class_id].actual += 1;
    classes_[predicted].predicted += 1;
    if (predicted == example.class_id) classes_[predicted].correct += 1;
    numbering_.add(example.class_id, predicted);
  }

  void set_metrics(v1::Evaluation& result) override {
    numbering_.finish();
    double correct = 0;
    for (const Counts& each : classes_) correct += each.correct;
    auto& metrics = *result.mutable_metrics();
    metrics["accuracy"] = correct / rows();
    metrics["matthews"] = matthews(correct);

    const std::optional<int32_t> positive = positive_class(job_);
    metrics["f1"] = positive ? classes_[*positive].f1() : macro_f1(classes_);
    result.set_f1_average(positive ? "binary" : "macro");
    if (positive) result.set_positive_label(job_.data().labels(*positive));
  }

  // Gorodkin's form, for any number of classes. Rows of one class have nothing to correlate with,
  // whereas a model that gives one class to all is just as good as chance.
  double matthews(double correct) const {
    double by_chance = 0;
    double actual_spread = rows() * rows(), predicted_spread = rows() * rows();
    for (const Counts& each : classes_) {
      by_chance += each.actual * each.predicted;
      actual_spread -= each.actual * each.actual;
      predicted_spread -= each.predicted * each.predicted;
    }
    if (actual_spread <= 0) return kNoScore;
    if (predicted_spread <= 0) return 0;
    return (correct * rows() - by_chance) / std::sqrt(actual_spread * predicted_spread);
  }

  const v1::PreparedJob& job_;
  std::vector<Counts> classes_;
  NumberingCheck numbering_;
};

}  // namespace

std::unique_ptr<Scorer> make_class_scorer(const Scoring& scoring) {
  return std::make_unique<ClassScorer>(scoring.job);
}

void check_positive_label(const v1::PreparedJob& job) {
  const v1::DataSummary& data = job.data();
  const std::vector<std::string> names(data.labels().begin(), data.labels().end());
  const std::optional<int32_t> positive = positive_class(job);
  if (job.job().has_positive_label() && !positive) {
    if (names.size() != 2) {
      bad_key("positive_label",
              "is for two classes, but there are {}, and their F1 is the macro average; remove it",
              names.size());
    }
    bad_key("positive_label", "is {}, but the classes are {}", excerpt(job.job().positive_label()),
            excerpts(names));
  }
  if (positive && job.job().metric_for_best_model() == "f1" && data.validation_rows() > 0 &&
      data.validation_label_counts(*positive) == 0) {
    bad_key("metric_for_best_model",
            "is f1, which is that of the class {}, but no validation row has it. Choose loss, or "
            "validate on other rows",
            excerpt(names[*positive]));
  }
}

}  // namespace berth
