#include "engine/tasks/labels.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

#include "engine/data/columns.h"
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

std::vector<std::string> sorted_classes(const ExampleSource& source) {
  std::set<std::string> found;
  source.read([&](const TextExample& example) {
    for (const std::string& label : example.labels) {
      const std::string name = class_name(label);
      if (found.contains(name)) continue;
      if (name.size() > kMaxLabelBytes) {
        source.file().refuse(example.line,
                             "the label {} is over {} bytes long; is label_column right?",
                             excerpt(name), kMaxLabelBytes);
      }
      if (found.size() == kMaxClasses) {
        source.file().refuse(example.line,
                             "there are over {} different labels; check label_column, or set "
                             "`task: regression` for scores",
                             kMaxClasses);
      }
      found.emplace(name);
    }
  });
  std::vector<std::string> names(found.begin(), found.end());
  std::ranges::sort(names, {}, class_order);
  return names;
}

std::vector<std::string> listed_classes(const v1::JobSpec& job) {
  if (static_cast<size_t>(job.labels_size()) > kMaxClasses) {
    bad_input("labels lists {} classes, and the limit is {}", job.labels_size(), kMaxClasses);
  }
  std::vector<std::string> names;
  std::set<std::string> seen;
  for (const std::string& label : job.labels()) {
    const std::string& name = names.emplace_back(class_name(trim_space(label)));
    if (name.empty()) bad_input("labels has an empty name");
    if (!seen.insert(name).second) bad_input("labels lists {} twice", excerpt(name));
  }
  return names;
}

bool is_number(const std::string& name) { return parse_decimal(name).has_value(); }

// As R, Excel, pandas and SQL write a value that is missing.
bool may_mean_missing(const std::string& name) {
  constexpr std::string_view kMarks[] = {"na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"};
  return std::ranges::count(kMarks, fold_case(name)) > 0;
}

}  // namespace

Classes::Classes(std::vector<std::string> names, std::string_view origin)
    : names_(std::move(names)), origin_(origin) {
  for (int32_t id = 0; id < std::ssize(names_); ++id) ids_.emplace(class_name(names_[id]), id);
}

Classes Classes::of_training_file(const v1::JobSpec& job, LabelKind kind,
                                  const ExampleSource& train) {
  const std::vector<std::string> found = sorted_classes(train);
  if (kind == LabelKind::kTags && std::ranges::count(found, "-100") > 0) {
    bad_input(
        "{}: a tag is -100, which marks tokens that are already aligned. Give whole words and "
        "their own tags; berth aligns them",
        train.file().name);
  }
  if (!job.labels().empty()) {
    Classes classes(listed_classes(job), "the job's labels");
    // Classes that are not all there may well count from 1. Tags and lists often lack a rare one,
    // and for them it is enough that 0 is there.
    const bool may_be_positions = kind == LabelKind::kClass ? found.size() == classes.names_.size()
                                                            : std::ranges::count(found, "0") > 0;
    if (!may_be_positions || !classes.accept_positions(found)) classes.note_unused(found);
    return classes;
  }
  if (found.size() < 2) {
    bad_input("{}: {}, but {} needs two classes or more", train.file().name,
              found.empty() ? "no row has a label" : "the only label is " + excerpt(found[0]),
              job.task());
  }
  Classes classes(found, "those of the training file");
  classes.note_oddities(job, kind);
  return classes;
}

Classes Classes::of_model(const DataUse& use, const ExampleSource& source) {
  Classes classes(use.model_labels, "the model's");
  if (use.purpose == v1::PURPOSE_EVALUATE) classes.accept_positions(sorted_classes(source));
  return classes;
}

bool Classes::accept_positions(const std::vector<std::string>& found) {
  const auto is_position = [&](const std::string& label) {
    const size_t position = column_position(label).value_or(names_.size());
    return position < names_.size() && label == std::to_string(position);
  };
  if (found.empty() || !std::ranges::all_of(found, is_position) ||
      std::ranges::any_of(names_, is_number)) {
    return false;
  }
  for (int32_t id = 0; id < std::ssize(names_); ++id) ids_.emplace(std::to_string(id), id);
  notes_.push_back(fmt::format("The data's labels 0 to {} are named {}, in that order.",
                               names_.size() - 1, excerpts(names_)));
  by_position_ = true;
  return true;
}

void Classes::note_unused(const std::vector<std::string>& found) {
  std::vector<std::string> unused = names_;
  const std::set<std::string> used(found.begin(), found.end());
  std::erase_if(unused, [&](const std::string& name) { return used.contains(name); });
  if (!unused.empty()) {
    notes_.push_back(fmt::format("No training row has the label {}.", excerpts(unused)));
  }
}

void Classes::note_oddities(const v1::JobSpec& job, LabelKind kind) {
  std::map<std::string, std::vector<std::string>> alike;
  std::vector<std::string> words;
  bool fractions = false;
  for (const std::string& name : names_) {
    const std::optional<double> number = parse_decimal(name);
    std::string stem = fold_case(name.substr(0, name.find_last_not_of(".,;'\"") + 1));
    std::erase_if(stem, [](char c) { return c == ' ' || c == '\t' || c == '\n'; });
    alike[number ? fmt::format("{}", *number) : stem].push_back(name);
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
  } else if (const auto mark = std::ranges::find_if(words, may_mean_missing); mark != words.end()) {
    notes_.push_back(
        fmt::format("{} is read as a class. If it marks rows that have no label, remove them.",
                    excerpt(*mark)));
  }
  if (kind == LabelKind::kTags && words.empty()) {
    notes_.emplace_back(
        "The tags are numbers, which do not show where entities start and end. List their names "
        "in `labels`.");
  }
  const auto joined = std::ranges::find_if(names_, [](const std::string& name) {
    return name.find_first_of(",;|") != std::string::npos ||
           std::ranges::count_if(split_at_blanks(name), is_number) > 1;
  });
  if (job.has_label_separator() && joined != names_.end()) {
    notes_.push_back(fmt::format("{} is read as one label, since label_separator is {:?}.",
                                 excerpt(*joined), job.label_separator()));
  }
  if (fractions) {
    notes_.push_back(
        fmt::format("The {} classes include fractions; if they are scores, set `task: regression`.",
                    names_.size()));
  }
}

int32_t Classes::id_of(const DataFile& file, int64_t line, std::string_view label) const {
  const auto found = ids_.find(class_name(label));
  if (found == ids_.end()) {
    file.refuse(line, "the label {} is not among {}: {}", excerpt(label), origin_,
                excerpts(names_));
  }
  return found->second;
}

}  // namespace berth
