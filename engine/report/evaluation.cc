#include "engine/report/evaluation.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/report/chart.h"
#include "engine/tasks/score/class_results.h"
#include "engine/tasks/score/ranking.h"

namespace berth {
namespace {

using nlohmann::ordered_json;

constexpr size_t kErrorsListed = 20;
constexpr size_t kMissedClassesNamed = 10;

ordered_json number_or_null(double value) {
  return std::isfinite(value) ? ordered_json(value) : ordered_json();
}

ordered_json class_to_json(const v1::ClassResult& result) {
  const Counts counts{.actual = static_cast<double>(result.support()),
                      .predicted = static_cast<double>(result.predicted()),
                      .correct = static_cast<double>(result.correct())};
  ordered_json fields = {{"label", result.label()},
                         {"precision", number_or_null(counts.precision())},
                         {"recall", number_or_null(counts.recall())},
                         {"f1", number_or_null(counts.f1())},
                         {"support", result.support()},
                         {"predicted", result.predicted()}};
  for (const char* name : {kRocAuc, kAveragePrecision, "best_threshold", "best_f1"}) {
    if (result.metrics().count(name) > 0) fields[name] = number_or_null(result.metrics().at(name));
  }
  return fields;
}

// For lists of labels, one of two by two for each, as scikit-learn has them.
ordered_json confusion_matrix_of(const v1::Evaluation& evaluation) {
  const int size = evaluation.matrix_size();
  std::vector<std::vector<int64_t>> counts(size, std::vector<int64_t>(size));
  for (const v1::Confusion& cell : evaluation.confusions()) {
    counts[cell.actual()][cell.predicted()] = cell.count();
  }
  if (size > 0) return counts;
  ordered_json each = ordered_json::array();
  for (const v1::ClassResult& label : evaluation.classes()) {
    const int64_t wrong = label.predicted() - label.correct();
    each.push_back({{evaluation.rows() - label.support() - wrong, wrong},
                    {label.support() - label.correct(), label.correct()}});
  }
  return each;
}

ordered_json commonest_errors(const v1::Evaluation& evaluation) {
  std::vector<const v1::Confusion*> errors;
  for (const v1::Confusion& cell : evaluation.confusions()) {
    if (cell.actual() != cell.predicted()) errors.push_back(&cell);
  }
  std::ranges::stable_sort(errors, std::greater(), &v1::Confusion::count);
  errors.resize(std::min(errors.size(), kErrorsListed));
  const auto name = [&](int place) {
    return place < evaluation.classes_size() ? ordered_json(evaluation.classes(place).label())
                                             : ordered_json();
  };
  ordered_json listed = ordered_json::array();
  for (const v1::Confusion* cell : errors) {
    listed.push_back({{"actual", name(cell->actual())},
                      {"predicted", name(cell->predicted())},
                      {"count", cell->count()}});
  }
  return listed;
}

std::string describe_baseline(const ordered_json& evaluation) {
  if (!evaluation.contains("matthews") || !evaluation.contains("classes")) return "";
  const ordered_json& classes = evaluation["classes"];
  const ordered_json& commonest =
      *std::max_element(classes.begin(), classes.end(),
                        [](auto& a, auto& b) { return a.at("support") < b.at("support"); });
  const double rows = evaluation.at("rows");
  return fmt::format(
      "The model is right on {} of {} rows. Always answering {:?} would be right on {}.",
      format_figure(std::round(evaluation.at("accuracy").get<double>() * rows)),
      format_figure(rows), commonest.at("label").get<std::string>(),
      format_figure(commonest.at("support")));
}

std::string describe_threshold(const ordered_json& evaluation) {
  constexpr double kWorthHaving = 0.005;
  const ordered_json best = evaluation.value("best_f1", ordered_json());
  const ordered_json f1 = evaluation.value("f1", ordered_json());
  if (!best.is_number() || !f1.is_number() ||
      best.get<double>() < f1.get<double>() + kWorthHaving) {
    return "";
  }
  return fmt::format(
      "A threshold of {} would take f1 from {} to {} on these rows, and by less on others.",
      evaluation.at("best_threshold").dump(), score_as_text(f1), score_as_text(best));
}

}  // namespace

ordered_json evaluation_to_json(const v1::Evaluation& evaluation) {
  ordered_json fields = {{"step", evaluation.step()},
                         {"rows", evaluation.rows()},
                         {"loss", number_or_null(evaluation.loss())}};
  if (evaluation.metrics().count(kNdcg) > 0) fields["queries"] = evaluation.queries();
  if (evaluation.documents() > 0) fields["documents"] = evaluation.documents();
  for (const auto& [name, value] :
       std::map<std::string, double>(evaluation.metrics().begin(), evaluation.metrics().end())) {
    fields[name] = number_or_null(value);
  }
  if (!evaluation.f1_average().empty()) fields["f1_average"] = evaluation.f1_average();
  if (evaluation.f1_average() == "binary") fields["positive_label"] = evaluation.positive_label();
  return fields;
}

v1::Evaluation evaluation_from_json(const ordered_json& fields) {
  v1::Evaluation evaluation;
  evaluation.set_step(fields.value("step", int64_t{0}));
  evaluation.set_rows(fields.value("rows", int64_t{0}));
  evaluation.set_queries(fields.value("queries", int64_t{0}));
  evaluation.set_documents(fields.value("documents", int64_t{0}));
  evaluation.set_f1_average(fields.value("f1_average", ""));
  evaluation.set_positive_label(fields.value("positive_label", ""));
  for (const auto& entry : fields.items()) {
    if (!is_score(entry.key(), entry.value())) continue;
    const double value = entry.value().is_null() ? kNoScore : entry.value().get<double>();
    if (entry.key() == "loss") {
      evaluation.set_loss(value);
    } else {
      (*evaluation.mutable_metrics())[entry.key()] = value;
    }
  }
  return evaluation;
}

ordered_json details_to_json(const v1::Evaluation& evaluation) {
  ordered_json fields = ordered_json::object();
  if (evaluation.classes().empty()) return fields;
  if (evaluation.has_best_threshold()) {
    fields["best_threshold"] = number_or_null(evaluation.best_threshold());
    fields["best_f1"] = number_or_null(evaluation.best_f1());
  }
  for (const v1::ClassResult& each : evaluation.classes()) {
    fields["classes"].push_back(class_to_json(each));
  }
  if (evaluation.matrix_size() > 0) fields["commonest_errors"] = commonest_errors(evaluation);
  if (evaluation.matrix_size() == 0 || evaluation.classes_size() <= kMostClassesInMatrix) {
    fields["confusion_matrix"] = confusion_matrix_of(evaluation);
  }
  return fields;
}

v1::Evaluation without_details(v1::Evaluation evaluation) {
  evaluation.clear_classes();
  evaluation.clear_confusions();
  evaluation.clear_matrix_size();
  evaluation.clear_best_threshold();
  evaluation.clear_best_f1();
  return evaluation;
}

bool is_score(const std::string& key, const ordered_json& value) {
  return (value.is_number() || value.is_null()) && key != "step" && key != "rows" &&
         key != "queries" && key != "documents" && !key.starts_with("best_");
}

std::string main_metric(const ordered_json& evaluation, const std::string& of_job) {
  if (evaluation.contains(of_job)) return of_job;
  for (const char* name : {kNdcg, "f1", "spearman", "accuracy", "perplexity"}) {
    if (evaluation.contains(name)) return name;
  }
  return "loss";
}

std::string score_title(const std::string& key, const ordered_json& evaluation) {
  if (key == "loss") return "validation loss";
  if (key != "f1" || !evaluation.contains("f1_average")) return key;
  return evaluation.contains("positive_label")
             ? fmt::format("f1 (of {})", evaluation.value("positive_label", ""))
             : fmt::format("f1 ({})", evaluation.value("f1_average", ""));
}

std::string score_as_text(const ordered_json& value) {
  if (!value.is_number()) return "undefined";
  const double number = value;
  const bool suits_decimals = number == 0 || (std::abs(number) >= 1e-4 && std::abs(number) < 1000);
  return suits_decimals ? fmt::format("{:.4f}", number) : format_figure(number);
}

std::vector<ordered_json> weakest_classes(const ordered_json& evaluation) {
  std::vector<ordered_json> classes;
  for (const ordered_json& each : evaluation.value("classes", ordered_json::array())) {
    if (each.at("f1").is_number()) classes.push_back(each);
  }
  std::ranges::stable_sort(classes, {}, [](const ordered_json& each) {
    return std::pair(each["f1"].get<double>(), -each["support"].get<int64_t>());
  });
  return classes;
}

std::string describe_missed_classes(const ordered_json& evaluation) {
  std::vector<std::string> names;
  size_t missed = 0, occurring = 0;
  for (const ordered_json& each : weakest_classes(evaluation)) {
    if (each["support"] == 0) continue;
    ++occurring;
    if (each["f1"] == 0 && ++missed <= kMissedClassesNamed) names.push_back(each["label"]);
  }
  if (missed == 0) return "";
  return fmt::format(
      "{} of the {} classes in these rows {} never found: {:?}{}.", format_figure(missed),
      format_figure(occurring), missed == 1 ? "is" : "are", fmt::join(names, ", "),
      missed > names.size() ? fmt::format(" and {} more", missed - names.size()) : "");
}

std::vector<std::string> describe_results(const ordered_json& evaluation) {
  std::vector<std::string> sentences = {describe_baseline(evaluation),
                                        describe_missed_classes(evaluation),
                                        describe_threshold(evaluation)};
  std::erase(sentences, "");
  return sentences;
}

}  // namespace berth
