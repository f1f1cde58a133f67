#include "engine/data/labels.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <tuple>

#include "engine/data/text.h"

namespace berth {
namespace {

// One missing value makes pandas write a column of integers as 1.0, so that is the class 1. Other
// spellings of one number stay apart: 01 and 1, or 1.1 and 1.10, may well be different codes.
std::string class_name(std::string_view label) {
  const size_t point = label.find('.');
  if (point == std::string_view::npos) return compose(label);
  const std::string_view whole = label.substr(0, point);
  const bool is_integer = label.find_first_not_of('0', point + 1) == std::string_view::npos &&
                          parse_decimal(whole) && parse_decimal(label);
  return compose(is_integer ? whole : label);
}

// Numbers by value, then other names by code point.
std::tuple<bool, double, std::string_view> class_order(const std::string& name) {
  const std::optional<double> number = parse_decimal(name);
  return {!number.has_value(), number.value_or(0), name};
}

std::vector<std::string> sorted_classes(const ExampleFile& train) {
  std::set<std::string> found;
  train.read([&](const TextExample& example) {
    const std::string name = class_name(example.label);
    if (found.contains(name)) return;
    if (name.size() > kMaxLabelBytes) {
      train.file().refuse(example.line,
                          "the label {} is over {} bytes long; is label_column right?",
                          excerpt(name), kMaxLabelBytes);
    }
    if (found.size() == kMaxClasses) {
      train.file().refuse(example.line,
                          "{} has over {} different labels; check label_column, or set `task: "
                          "regression` for scores",
                          excerpt(train.label_column()), kMaxClasses);
    }
    found.emplace(name);
  });
  std::vector<std::string> names(found.begin(), found.end());
  std::ranges::sort(names, {}, class_order);
  return names;
}

}  // namespace

Classes::Classes(const v1::JobSpec& job, const ExampleFile& train)
    : listed_(!job.labels().empty()) {
  std::vector<std::string> found = sorted_classes(train);
  if (found.size() == 1 && !listed_) {
    bad_input("{}: every row has the label {} in {}, but classification needs two classes or more",
              train.file().name, excerpt(found[0]), excerpt(train.label_column()));
  }
  if (listed_) {
    take_listed(job, found);
    return;
  }
  names_ = std::move(found);
  for (const std::string& name : names_) ids_.emplace(name, ids_.size());
  note_oddities();
}

void Classes::take_listed(const v1::JobSpec& job, const std::vector<std::string>& found) {
  if (static_cast<size_t>(job.labels_size()) > kMaxClasses) {
    bad_input("labels lists {} classes, and the limit is {}", job.labels_size(), kMaxClasses);
  }
  for (const std::string& label : job.labels()) {
    const std::string& name = names_.emplace_back(class_name(trim_space(label)));
    if (name.empty()) bad_input("labels has an empty name");
    if (!ids_.emplace(name, ids_.size()).second) bad_input("labels lists {} twice", excerpt(name));
  }

  bool data_holds_ids = found.size() == names_.size();
  for (size_t id = 0; data_holds_ids && id < found.size(); ++id) {
    data_holds_ids = found[id] == std::to_string(id) && !parse_decimal(names_[id]);
  }
  if (data_holds_ids) {
    for (size_t id = 0; id < found.size(); ++id) ids_.emplace(found[id], id);
    notes_.push_back(fmt::format("The data's labels 0 to {} are named {}, in that order.",
                                 found.size() - 1, excerpts(names_)));
    return;
  }
  std::vector<std::string> unused = names_;
  const std::set<std::string> used(found.begin(), found.end());
  std::erase_if(unused, [&](const std::string& name) { return used.contains(name); });
  if (!unused.empty()) {
    notes_.push_back(fmt::format("No training row has the label {}.", excerpts(unused)));
  }
}

void Classes::note_oddities() {
  std::map<std::string, std::vector<std::string>> alike;
  std::vector<std::string> words;
  bool fractions = false;
  for (const std::string& name : names_) {
    const std::optional<double> number = parse_decimal(name);
    const std::string stem = name.substr(0, name.find_last_not_of(".,;'\"") + 1);
    alike[number ? fmt::format("{}", *number) : fold_case(stem)].push_back(name);
    if (!number) words.push_back(name);
    fractions |= number && *number != std::floor(*number);
  }
  std::vector<std::string> confusable;
  for (const auto& [key, names] : alike) {
    if (names.size() > 1) confusable.insert(confusable.end(), names.begin(), names.end());
  }
  if (!confusable.empty()) {
    notes_.push_back(fmt::format("These labels look alike, but are separate classes: {}.",
                                 excerpts(confusable)));
  }
  if (!words.empty() && words.size() < names_.size()) {
    notes_.push_back(fmt::format("The labels are numbers, except for the class{} {}.",
                                 words.size() == 1 ? "" : "es", excerpts(words)));
  }
  if (fractions) {
    notes_.push_back(
        fmt::format("The {} classes include fractions; if they are scores, set `task: regression`.",
                    names_.size()));
  }
}

int32_t Classes::id_of(const DataFile& file, const TextExample& example) const {
  const auto found = ids_.find(class_name(example.label));
  if (found == ids_.end()) {
    file.refuse(example.line, "the label {} is not among {}: {}", excerpt(example.label),
                listed_ ? "the job's labels" : "those of the training file", excerpts(names_));
  }
  return found->second;
}

float score_of(const DataFile& file, const TextExample& example) {
  const double score = parse_decimal(example.label).value_or(INFINITY);
  if (std::abs(score) > std::numeric_limits<float>::max()) {
    file.refuse(example.line, "the label {} is not a score; regression needs a number such as 3.5",
                excerpt(example.label));
  }
  return static_cast<float>(score);
}

}  // namespace berth
