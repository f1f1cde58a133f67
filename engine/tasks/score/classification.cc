#include "engine/tasks/score/classification.h"

#include <cmath>
#include <vector>

#include "engine/tasks/score/counts.h"
#include "engine/tasks/score/readouts.h"

namespace berth {
namespace {

class ClassificationScorer final : public RowScorer {
 public:
  explicit ClassificationScorer(int classes) : classes_(classes) {}

 private:
  void add_row(const Example& example, std::span<const float> readout) override {
    const std::span<const float> logits = readout.last(classes_.size());
    add_loss(cross_entropy(logits, example.class_id));
    const int32_t predicted = best_of(logits);
    classes_[example.class_id].actual += 1;
    classes_[predicted].predicted += 1;
    if (predicted == example.class_id) classes_[predicted].correct += 1;
  }

  void set_metrics(v1::Evaluation& result) override {
    auto& metrics = *result.mutable_metrics();
    metrics["accuracy"] = correct() / rows();
    metrics["f1"] = classes_.size() == 2 ? classes_[1].f1() : macro_f1();
    metrics["matthews"] = matthews();
  }

  template <typename Term>
  double sum_over_classes(const Term& term) const {
    double sum = 0;
    for (const Counts& counts : classes_) sum += term(counts);
    return sum;
  }

  double correct() const {
    return sum_over_classes([](const Counts& c) { return c.correct; });
  }

  double macro_f1() const {
    return sum_over_classes([](const Counts& c) { return c.f1(); }) /
           sum_over_classes([](const Counts& c) { return c.seen() ? 1 : 0; });
  }

  // Gorodkin's form for any number of classes. Zero when either side has only one class.
  double matthews() const {
    const double by_chance =
        sum_over_classes([](const Counts& c) { return c.actual * c.predicted; });
    const double actual_spread =
        rows() * rows() - sum_over_classes([](const Counts& c) { return c.actual * c.actual; });
    const double predicted_spread = rows() * rows() - sum_over_classes([](const Counts& c) {
                                      return c.predicted * c.predicted;
                                    });
    const double spread = actual_spread * predicted_spread;
    return spread > 0 ? (correct() * rows() - by_chance) / std::sqrt(spread) : 0;
  }

  std::vector<Counts> classes_;
};

class MultiLabelScorer final : public RowScorer {
 public:
  explicit MultiLabelScorer(int labels) : labels_(labels) {}

 private:
  void add_row(const Example& example, std::span<const float> logits) override {
    std::vector<bool> wanted(labels_.size());
    for (const int32_t label : example.annotations) wanted[label] = true;
    bool exact = true;
    for (size_t label = 0; label < labels_.size(); ++label) {
      const double against = wanted[label] ? -logits[label] : logits[label];
      add_loss(std::max(against, 0.0) + std::log1p(std::exp(-std::abs(against))));
      labels_[label].add(wanted[label], is_on(logits[label]));
      all_.add(wanted[label], is_on(logits[label]));
      exact = exact && wanted[label] == is_on(logits[label]);
    }
    if (exact) exact_rows_ += 1;
  }

  void set_metrics(v1::Evaluation& result) override {
    double f1_sum = 0;
    for (const Counts& label : labels_) f1_sum += label.f1();
    auto& metrics = *result.mutable_metrics();
    metrics["accuracy"] = exact_rows_ / rows();
    metrics["f1"] = all_.f1();
    metrics["macro_f1"] = f1_sum / static_cast<double>(labels_.size());
  }

  std::vector<Counts> labels_;
  Counts all_;
  double exact_rows_ = 0;
};

}  // namespace

std::unique_ptr<Scorer> make_multi_label_scorer(int labels) {
  return std::make_unique<MultiLabelScorer>(labels);
}

std::unique_ptr<Scorer> make_classification_scorer(int classes) {
  return std::make_unique<ClassificationScorer>(classes);
}

}  // namespace berth
