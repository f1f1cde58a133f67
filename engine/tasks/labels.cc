#include "engine/tasks/labels.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "engine/data/columns.h"
#include "engine/data/text.h"
#include "engine/models/config.h"

namespace berth {
namespace {

constexpr std::string_view kFromTrainingFile = "those of the training file";

std::vector<std::string> listed_classes(const v1::JobSpec& job) {
  if (static_cast<size_t>(job.labels_size()) > kMaxClasses) {
    bad_input("labels lists {} classes, and the limit is {}", job.labels_size(), kMaxClasses);
  }
  std::vector<std::string> names;
  std::set<std::string> seen;
  for (const std::string& label : job.labels()) {
    const std::string& name = names.emplace_back(canonical_label(trim_space(label)));
    if (name.empty()) bad_input("labels has an empty name");
    if (!seen.insert(name).second) bad_input("labels lists {} twice", excerpt(name));
  }
  return names;
}

// ignore_labels may have a declared class's name, or its number.
std::vector<std::string> without_ignored(const v1::JobSpec& job,
                                         const std::vector<std::string>& declared) {
  std::vector<std::string> names = declared;
  for (const std::string& label : job.ignore_labels()) {
    const std::string name = canonical_label(trim_space(label));
    const size_t number = column_position(name).value_or(declared.size());
    const bool is_by_number = number < declared.size() && std::ranges::count(declared, name) == 0;
    std::erase(names, is_by_number ? declared[number] : name);
  }
  return names;
}

bool is_number(const std::string& name) { return parse_decimal(name).has_value(); }

std::vector<std::string> numbers_below(size_t count) {
  std::vector<std::string> numbers(count);
  for (size_t i = 0; i < count; ++i) numbers[i] = std::to_string(i);
  return numbers;
}

}  // namespace

Classes::Classes(std::vector<std::string> names, std::string_view origin)
    : names_(std::move(names)), origin_(origin) {
  for (int32_t id = 0; id < std::ssize(names_); ++id) {
    ids_.emplace(canonical_label(names_[id]), id);
    const auto [alike, is_new] = alike_.emplace(likeness_of(names_[id]), id);
    if (!is_new) alike->second.reset();
  }
}

Classes Classes::of_training_file(const v1::JobSpec& job, LabelKind kind, const DataUse& use,
                                  const ExampleSource& train) {
  const LabelCensus census(train);
  const std::string& file = train.file().name;
  if (kind == LabelKind::kTags && census.has("-100")) {
    bad_input(
        "{}: a tag is -100, which marks tokens that are already aligned. Give whole words and "
        "their own tags; berth aligns them",
        file);
  }
  if (!job.labels().empty()) {
    Classes classes(listed_classes(job), "the job's labels");
    if (job.literal_labels()) classes.alike_.clear();
    classes.match_by_place(train.declared_labels());
    classes.take_declared(train.declared_labels());
    if (classes.may_be_numbered(census)) {
      if (!census.has("0")) {
        train.file().refuse(
            census.entries[0].line,
            "labels names the numbers from 0, but the file has only {}, and so may count from 1. "
            "Number its classes from 0, or leave labels out",
            excerpts(census.names()));
      }
      classes.number_as(classes.names_);
    }
    classes.require_all_of(census);
    classes.note_unused(census);
    return classes;
  }

  const std::vector<std::string>& declared = train.declared_labels();
  const std::vector<std::string> found =
      train.labels_of_columns().empty() ? census.names() : train.labels_of_columns();
  if (declared.size() > kMaxClasses) {
    bad_input("{} names {} classes, and the limit is {}", file, declared.size(), kMaxClasses);
  }
  if (found.size() < 2 && train.labels_of_columns().empty()) {
    bad_input("{}: {}, but {} needs two classes or more", file,
              found.empty() ? "no row has a label" : "the only label is " + excerpt(found[0]),
              job.task());
  }
  Classes own(declared.empty() ? found : without_ignored(job, declared), kFromTrainingFile);
  own.alike_.clear();
  own.take_declared(declared);
  own.note_unused(census);
  // Without the rest of its classes, a head that is kept would forget them.
  const bool keeps = job.head() == "keep";
  const bool is_unnamed = keeps && are_placeholders(use.model_labels);
  Classes models(is_unnamed ? numbers_below(use.model_labels.size()) : use.model_labels,
                 "the model's");
  if (models.covers(census)) {
    census.refuse_lone_indicator(job, kind);
    // choose_head gives such data a new head.
    const bool is_binary = !keeps && found == numbers_below(2);
    if (own.names_.size() >= models.names_.size() || census.names_every_label || is_binary) {
      return own;
    }
    models.take_declared(declared);
    models.note_unused(census);
    return models;
  }
  if (declared.empty()) census.refuse_doubtful(job, kind);
  if (keeps && models.may_be_numbered(census) && census.has("0")) {
    models.number_as(models.names_);
    models.require_all_of(census);
    models.note_unused(census);
    return models;
  }
  // With as many classes as the head has, those that differ are taken to be renamed.
  if (keeps && own.names_.size() != models.names_.size() && !census.names_every_label) {
    if (std::optional<Classes> both = models.extended_by(own.names_)) {
      both->take_declared(declared);
      both->note_unused(census);
      return *both;
    }
  }
  return own;
}

std::optional<Classes> Classes::extended_by(const std::vector<std::string>& found) const {
  std::vector<std::string> names = names_;
  std::ranges::copy_if(found, std::back_inserter(names), [&](auto& name) { return !find(name); });
  if (names.size() == names_.size() + found.size()) return std::nullopt;
  return Classes(std::move(names), "the model's and the training file's");
}

bool Classes::match_by_place(const std::vector<std::string>& declared) {
  const auto is_known = [&](const std::string& name) { return find(name).has_value(); };
  if (declared.size() != names_.size() || std::ranges::all_of(declared, is_known)) return false;
  for (int32_t id = 0; id < std::ssize(declared); ++id) {
    if (find(declared[id]).value_or(id) != id) return false;
  }
  for (int32_t id = 0; id < std::ssize(declared); ++id) ids_.emplace(declared[id], id);
  notes_.push_back(fmt::format("The data's classes {} are taken for {}, in that order.",
                               excerpts(declared), excerpts(names_)));
  return true;
}

void Classes::take_declared(const std::vector<std::string>& declared) {
  if (declared.empty() || std::ranges::any_of(names_, is_number)) return;
  are_declared_ = true;
  for (size_t i = 0; i < declared.size(); ++i) {
    if (const std::optional<int32_t> id = find(declared[i])) ids_.emplace(std::to_string(i), *id);
  }
}

Classes Classes::of_model(const v1::JobSpec& job, LabelKind kind, const DataUse& use,
                          const ExampleSource& source) {
  const std::vector<std::string> listed = listed_classes(job);
  const bool is_unnamed = are_placeholders(use.model_labels);
  const bool renames = is_unnamed && listed.size() == use.model_labels.size();
  Classes classes(renames ? listed : use.model_labels, "the model's");
  const bool evaluates = use.purpose == v1::PURPOSE_EVALUATE;
  if (!std::ranges::all_of(listed,
                           [&](const auto& name) { return classes.find(name).has_value(); }) ||
      (!evaluates && !listed.empty() && listed != classes.names_)) {
    bad_input("labels must be left out or be the model's own, {}which are {}",
              evaluates ? "in the order of the file's numbers, " : "", excerpts(classes.names_));
  }
  if (!evaluates) return classes;

  const LabelCensus census(source);
  const std::vector<std::string>& declared = source.declared_labels();
  if (!declared.empty()) {
    // Names that the model does not have stand for its classes as their numbers would.
    Classes in_order(listed.empty() ? classes.names_ : listed, "");
    if (!std::ranges::all_of(census.names(),
                             [&](auto& name) { return classes.find(name).has_value(); }) &&
        in_order.match_by_place(declared)) {
      for (size_t i = 0; i < declared.size(); ++i) {
        classes.ids_.emplace(declared[i], classes.find(in_order.names_[i]).value());
      }
      classes.notes_ = in_order.notes_;
      classes.numbers_ = declared.size();
    }
    classes.take_declared(declared);
    return classes;
  }
  if (listed.empty()) census.refuse_lone_indicator(job, kind);
  if (classes.may_be_numbered(census)) {
    if (listed.empty() && !is_unnamed && !census.has("0")) {
      source.file().refuse(census.entries[0].line,
                           "the file has only {}, and so may count from 1, but the model's classes "
                           "count from 0: {}. Give them by name or, if the file does count from 0, "
                           "list them in that order with --labels",
                           excerpts(census.names()), excerpts(classes.names_));
    }
    classes.number_as(listed.empty() ? classes.names_ : listed);
  }
  classes.require_all_of(census);
  return classes;
}

bool Classes::covers(const LabelCensus& census) const {
  std::set<std::optional<int32_t>> ids;
  for (const LabelCensus::Entry& label : census.entries) ids.insert(find(label.name));
  return ids.size() == census.entries.size() && !ids.contains(std::nullopt);
}

// One label that is no such number does not tell against it, so that it gets the blame.
bool Classes::may_be_numbered(const LabelCensus& census) const {
  const auto is_position = [&](const LabelCensus::Entry& label) {
    return column_position(label.name).value_or(names_.size()) < names_.size();
  };
  const auto is_class = [&](const LabelCensus::Entry& label) {
    return find(label.name).has_value();
  };
  return std::ranges::none_of(names_, is_number) &&
         std::ranges::none_of(census.entries, is_class) &&
         std::ranges::any_of(census.entries, is_position);
}

void Classes::number_as(const std::vector<std::string>& order) {
  numbers_ = order.size();
  for (size_t i = 0; i < order.size(); ++i) {
    if (const std::optional<int32_t> id = find(order[i])) ids_.emplace(std::to_string(i), *id);
  }
  notes_.push_back(fmt::format("The data's labels 0 to {} are named {}, in that order.",
                               order.size() - 1, excerpts(order)));
}

// A label that a row has no place for would be taken as one that does not apply.
void Classes::require_all_of(const LabelCensus& census) const {
  if (!census.names_every_label) return;
  for (const LabelCensus::Entry& label : census.entries)
    id_of(census.source.file(), label.line, label.name);
  if (census.entries.size() == names_.size()) return;
  bad_input("{} has a 0 or a 1 for {} labels, but {} are {}: {}", census.source.file().name,
            census.entries.size(), origin_, names_.size(), excerpts(names_));
}

void Classes::note_unused(const LabelCensus& census) {
  std::set<std::optional<int32_t>> used;
  for (const LabelCensus::Entry& label : census.entries) {
    if (label.count > 0) used.insert(find(label.name));
  }
  std::vector<std::string> unused;
  for (int32_t id = 0; id < std::ssize(names_); ++id) {
    if (!used.contains(id)) unused.push_back(names_[id]);
  }
  if (!unused.empty()) {
    notes_.push_back(fmt::format("No training row has the label {}.", excerpts(unused)));
  }
}

std::optional<int32_t> Classes::find(std::string_view label) const {
  if (const auto same = ids_.find(label); same != ids_.end()) return same->second;
  const std::string name = canonical_label(label);
  if (const auto same = ids_.find(name); same != ids_.end()) return same->second;
  const auto alike = alike_.find(likeness_of(name));
  return alike == alike_.end() ? std::nullopt : alike->second;
}

int32_t Classes::id_of(const DataFile& file, int64_t line, std::string_view label) const {
  const std::optional<int32_t> id = find(label);
  if (!id) {
    file.refuse(line,
                "the label {0} is not among {1}: {2}. {3}{4}To leave such rows out, set "
                "`ignore_labels: {0}`",
                excerpt(label), origin_, excerpts(names_),
                numbers_ == 0 ? ""
                              : fmt::format("As numbers those are 0 to {}, so a file that counts "
                                            "from another must be renumbered. ",
                                            numbers_ - 1),
                are_placeholders(names_)
                    ? "To name the model's outputs, list them in order in `labels`. "
                : origin_ == kFromTrainingFile ? "To keep it, list all the labels in `labels`. "
                                               : "");
  }
  return *id;
}

void Classes::describe(v1::DataSummary& summary) const {
  summary.mutable_labels()->Add(names_.begin(), names_.end());
  summary.mutable_notes()->Add(notes_.begin(), notes_.end());
  summary.set_labels_by_position(numbers_ > 0);
  summary.set_labels_are_declared(are_declared_);
}

}  // namespace berth
