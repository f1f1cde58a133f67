#include "engine/tasks/class_weights.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "engine/tasks/task.h"
#include "engine/tasks/values.h"

namespace berth {
namespace {

constexpr std::string_view kBalanced = "balanced";
constexpr double kLeastWeight = 1e-6, kMostWeight = 1e6;

bool is_named_weight(const std::string& item) { return item.find('=') != std::string::npos; }

double weight_in(const std::string& item) {
  const double weight = parse_decimal(trim_space(item.substr(item.rfind('=') + 1))).value_or(0);
  if (weight >= kLeastWeight && weight <= kMostWeight) return weight;
  bad_key("class_weights",
          "must be balanced, a number for each class or items such as spam=5, with numbers from {} "
          "to {}, but has {}",
          kLeastWeight, kMostWeight, excerpt(item));
}

// scikit-learn's for one class in a row. For several, a label's rows count as much as its others.
std::vector<float> balanced_weights(const v1::PreparedJob& job) {
  const auto& counts = job.data().train_label_counts();
  const auto total = static_cast<double>(std::accumulate(counts.begin(), counts.end(), int64_t{0}));
  const auto present = static_cast<double>(counts.size() - std::ranges::count(counts, 0));
  const auto rows = static_cast<double>(job.data().train_rows());
  const bool has_lists = &task_of(job.job()) == &kMultiLabelTask;
  std::vector<float> weights(job.data().labels_size(), 1);
  for (int id = 0; id < counts.size(); ++id) {
    const auto count = static_cast<double>(counts[id]);
    if (count == 0 || (has_lists && count == rows)) continue;
    weights[id] =
        static_cast<float>(has_lists ? (rows - count) / count : total / (present * count));
  }
  return weights;
}

// Empty if the job has none.
std::vector<float> class_weights_of(const v1::PreparedJob& job) {
  const auto& items = job.job().class_weights();
  if (items.empty()) return {};
  const std::vector<std::string> names = label_names(job.data());
  // With no data there is only a plan to make, for which any will do.
  const bool is_assumed = job.data().train_rows() == 0 && job.data().train_lengths().rows() > 0;
  if (items[0] == kBalanced || is_assumed) return balanced_weights(job);
  if (!is_named_weight(items[0]) && items.size() != std::ssize(names)) {
    bad_key("class_weights", "has {} numbers, but there are {} classes: {}", items.size(),
            names.size(), excerpts(names));
  }
  const Classes classes(names, "the job's");
  std::vector<float> weights(names.size(), 1);
  std::vector<bool> is_set(names.size());
  for (int i = 0; i < items.size(); ++i) {
    const std::string name(trim_space(items[i].substr(0, items[i].rfind('='))));
    const std::optional<int32_t> id = is_named_weight(items[i]) ? classes.find(name) : i;
    if (!id)
      bad_key("class_weights", "has {}, but the classes are {}", excerpt(name), excerpts(names));
    if (is_set[*id]) bad_key("class_weights", "has {} twice", excerpt(name));
    is_set[*id] = true;
    weights[*id] = static_cast<float>(weight_in(items[i]));
  }
  return weights;
}

}  // namespace

void resolve_class_keys(v1::JobSpec& job) {
  for (const double threshold : job.threshold()) {
    require_number("threshold", threshold, threshold >= 0 && threshold <= 1, "from 0 to 1");
  }
  if (job.label_smoothing_factor() == 0) job.clear_label_smoothing_factor();
  auto& items = *job.mutable_class_weights();
  // As a flag gives them. A name may have commas of its own.
  if (items.size() == 1) {
    const std::vector<std::string> parts = split_at(items[0], ",");
    if (!is_named_weight(items[0]) || std::ranges::all_of(parts, is_named_weight)) {
      items.Assign(parts.begin(), parts.end());
    }
  }
  if (items.size() == 1 && same_word(items[0], "none")) return items.Clear();
  if (items.size() == 1 && same_word(items[0], kBalanced)) {
    items[0] = kBalanced;
    return;
  }
  for (const std::string& item : items) {
    weight_in(item);
    if (is_named_weight(item) == is_named_weight(items[0])) continue;
    bad_key("class_weights", "must name the class of every weight, or of none");
  }
}

void settle_class_weights(v1::PreparedJob& job) {
  constexpr size_t kMostShown = 20;
  const std::vector<float> weights = class_weights_of(job);
  if (weights.empty() || job.data().train_rows() == 0) return;
  std::vector<std::string> shown;
  for (int id = 0; id < std::ssize(weights) && shown.size() < kMostShown; ++id) {
    shown.push_back(fmt::format("{} {:.3g}", excerpt(job.data().labels(id)), weights[id]));
  }
  job.add_notes(fmt::format(
      "The training loss weighs the classes: {}{}.", fmt::join(shown, ", "),
      weights.size() > kMostShown ? fmt::format(" and {} more", weights.size() - kMostShown) : ""));
}

WeightedObjective::WeightedObjective(const v1::PreparedJob& job)
    : weights_(class_weights_of(job)),
      smoothing_(static_cast<float>(job.job().label_smoothing_factor())) {}

double WeightedObjective::loss_limit(const TokenFile& rows, int64_t classes) const {
  float least = 1, most = 1;
  for (const float weight : weights_) {
    least = std::min(least, weight);
    most = std::max(most, weight);
  }
  return Objective::loss_limit(rows, classes) + std::log(most / least);
}

Tensor WeightedObjective::upload_weights(Device& device) const {
  if (weights_.empty()) return {};
  return upload_vector(device, DType::kF32, std::ssize(weights_), weights_);
}

Op WeightedObjective::cross_entropy_op(Device& device, const Operands& with, Tensor classes) const {
  return CrossEntropy{with.loss,  with.d_logits,          with.logits, classes,
                      with.scale, upload_weights(device), smoothing_};
}

}  // namespace berth
