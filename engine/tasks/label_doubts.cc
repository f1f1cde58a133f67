// The ways in which a file's labels may be other than its classes.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "engine/data/scores.h"
#include "engine/data/tag_scheme.h"
#include "engine/data/text.h"
#include "engine/tasks/label_census.h"

namespace berth {
namespace {

using Entry = LabelCensus::Entry;

// Up to this many numbers are a scale's steps, which people do train on as classes.
constexpr size_t kMostSteps = 11;
constexpr int64_t kManyRows = 10;

// As R, Excel, pandas, Python and SQL write a value that is missing, and as people do.
bool is_called_missing(const Entry& label) {
  constexpr std::string_view kMarks[] = {"na",    "nan",       "nil",       "null",
                                         "blank", "unlabeled", "unlabelled"};
  std::string letters = fold_case(label.name);
  std::erase_if(letters, [](char c) {
    return std::string_view("#/<>()._ ").find(c) != std::string_view::npos;
  });
  const bool is_error =
      label.name.starts_with('#') && (label.name.ends_with('!') || label.name.ends_with('?'));
  return std::ranges::count(kMarks, letters) > 0 || is_error || label.name == "None" ||
         label.name == "\\N";
}

bool has_unclosed_bracket(std::string_view name) {
  return std::ranges::any_of(std::array{"()", "[]", "{}"}, [&](const char* pair) {
    return std::ranges::count(name, pair[0]) != std::ranges::count(name, pair[1]);
  });
}

// As in 0.5, 40% and $0.99.
std::optional<double> figure_in(std::string name) {
  for (const std::string_view unit : {"%", "$", "€", "£"}) {
    if (const size_t at = name.find(unit); at != name.npos) name.erase(at, unit.size());
  }
  return parse_score(trim_space(name));
}

// 0 or 1, as it is written by people and programs.
std::optional<bool> truth_of(const Entry& label) {
  constexpr std::string_view kPairs[] = {"0", "1", "false", "true", "no", "yes", "n", "y"};
  const auto* found = std::ranges::find(kPairs, fold_case(label.name));
  if (found == std::end(kPairs)) return std::nullopt;
  return (found - kPairs) % 2 == 1;
}

// Each check finds one way in which the labels may be other than classes, and refuses it.
class Doubts {
 public:
  Doubts(const LabelCensus& census, const v1::JobSpec& job, LabelKind kind)
      : census_(census), labels_(census.entries), job_(job), kind_(kind) {
    for (const Entry& label : labels_) {
      if (const std::optional<double> number = parse_decimal(label.name))
        numbers_.push_back(*number);
    }
  }

  void check() const {
    check_lists();
    check_fractions();
    check_joined();
    check_spellings();
    if (kind_ == LabelKind::kTags) return check_tag_forms();
    check_markers();
    if (kind_ != LabelKind::kClass) return;
    check_spread();
    check_strays();
  }

 private:
  template <typename... Args>
  [[noreturn]] void refuse(const Entry& label, fmt::format_string<Args...> doubt,
                           Args&&... args) const {
    census_.source.file().refuse(
        label.line,
        "the label {} {}. If each label is a class as it is written, set `literal_labels: true`",
        excerpt(label.name), fmt::format(doubt, std::forward<Args>(args)...));
  }

  std::string_view for_scores() const {
    if (job_.has_loss()) return "For scores, set `loss: cosent`";
    return kind_ == LabelKind::kClass ? "For scores, written with no unit, set `task: regression`"
                                      : "Scores cannot be used here";
  }

  std::string for_several(std::string_view separator) const {
    if (kind_ == LabelKind::kTags) return "A word takes one tag";
    const bool is_usual = separator == "," && kind_ == LabelKind::kClass;
    return fmt::format("For several labels in a row, set {}{}{}",
                       kind_ == LabelKind::kClass ? "`task: multi-label`" : "",
                       kind_ == LabelKind::kClass && !is_usual ? " and " : "",
                       is_usual ? "" : fmt::format("`label_separator: {:?}`", separator));
  }

  void check_lists() const {
    for (const Entry& label : labels_) {
      if (kind_ == LabelKind::kClass && is_printed_list(label.name))
        refuse(label, "looks like a list. {}", for_several(","));
      if (kind_ == LabelKind::kClassList && has_unclosed_bracket(label.name)) {
        refuse(
            label,
            "looks like a piece of something. Write a list as in [a, b], or set label_separator");
      }
    }
  }

  void check_fractions() const {
    const auto count = std::ranges::count_if(
        labels_, [](auto& label) { return figure_in(label.name).has_value(); });
    if (2 * count <= std::ssize(labels_)) return;
    const bool are_many_with_units = numbers_.empty() && labels_.size() > kMostSteps;
    for (const Entry& label : labels_) {
      const double number = figure_in(label.name).value_or(0);
      if (number == std::floor(number) && !are_many_with_units) continue;
      if (label.name.find(',') == std::string::npos)
        refuse(label, "looks like a score. {}", for_scores());
      refuse(label, "looks like a score, or like two labels. {}. {}", for_scores(),
             for_several(","));
    }
  }

  // One label may hold a comma or a slash. Labels that were joined give themselves away by parts
  // that come in some others too: any part, or all of them if the mark is one that names often
  // have. Tags have every mark but a space in their names.
  void check_joined() const {
    constexpr std::string_view kSeparators = ",;|/+&# ";
    constexpr size_t kRareInNames = 3;
    for (size_t i = kind_ == LabelKind::kTags ? kSeparators.size() - 1 : 0; i < kSeparators.size();
         ++i) {
      const std::string_view separator = kSeparators.substr(i, 1);
      std::map<std::string, size_t> labels_with;
      const auto parts_of = [&](const Entry& label) {
        std::vector<std::string> parts = split_at(label.name, separator);
        std::erase(parts, "");
        return std::ranges::any_of(parts, has_unclosed_bracket) ? std::vector{label.name} : parts;
      };
      for (const Entry& label : labels_) {
        for (const std::string& part : parts_of(label)) ++labels_with[part];
      }
      const auto recurs = [&](const std::string& part) {
        if (census_.has(part)) return true;
        return i < kRareInNames ? labels_with[part] > 1 && labels_with[part] < labels_.size()
                                : parse_decimal(part).has_value();
      };
      for (const Entry& label : labels_) {
        const std::vector<std::string> parts = parts_of(label);
        const bool is_joined = i < kRareInNames ? std::ranges::any_of(parts, recurs)
                                                : std::ranges::all_of(parts, recurs);
        if (parts.size() > 1 && is_joined)
          refuse(label, "looks like several. {}", for_several(separator));
      }
    }
  }

  void check_spellings() const {
    std::map<std::string, const Entry*> seen;
    for (const Entry& label : labels_) {
      const auto [other, is_new] = seen.emplace(likeness_of(label.name), &label);
      if (is_new) continue;
      refuse(label,
             "may be another spelling of {}. To make them one, list the classes in `labels`, with "
             "one spelling of each",
             excerpt(other->second->name));
    }
    if (labels_.size() > 2 && kind_ == LabelKind::kClass &&
        std::ranges::all_of(labels_,
                            [](const Entry& label) { return truth_of(label).has_value(); })) {
      refuse(labels_.back(), "is one of {} ways to write true and false. Use one of each",
             labels_.size());
    }
  }

  void check_markers() const {
    const auto refuse_marker = [&](const Entry& label) {
      refuse(label, "may mark a row that has none. Set `ignore_labels: {}` to leave such rows out",
             excerpt(label.name));
    };
    // Numbers are sorted first.
    if (const std::optional<double> marker = likely_marker(numbers_)) {
      refuse_marker(labels_[std::ranges::find(numbers_, *marker) - numbers_.begin()]);
    }
    if (numbers_.size() == 1 && numbers_[0] < 0) refuse_marker(labels_[0]);
    const bool are_numbers = numbers_.size() > 1 && 2 * numbers_.size() > labels_.size();
    if (are_numbers && numbers_.size() < labels_.size()) refuse_marker(labels_[numbers_.size()]);
    const bool are_words = std::ranges::count_if(labels_, has_letter_or_digit, &Entry::name) + 1 ==
                           std::ssize(labels_);
    for (const Entry& label : labels_) {
      if (is_called_missing(label) || (are_words && !has_letter_or_digit(label.name)))
        refuse_marker(label);
    }
  }

  // Classes are few beside their rows, and where they are numbers, the numbers have no gaps.
  void check_spread() const {
    if (labels_.size() <= kMostSteps) return;
    const bool are_numbers = numbers_.size() == labels_.size();
    const std::string& column = census_.source.label_column();
    const auto is_named = [&](const char* part) {
      return fold_case(column).find(part) != std::string::npos;
    };
    const bool are_ids =
        are_numbers && numbers_.front() >= 0 && numbers_.front() <= 1 &&
        numbers_.back() - numbers_.front() < 1.1 * static_cast<double>(numbers_.size());
    if (are_numbers && (!are_ids || is_named("score") || is_named("rating")) &&
        !is_named("class") && !is_named("_id")) {
      refuse(labels_.back(), "is one of {} numbers from {} up, which look like scores. {}",
             labels_.size(), numbers_.front(), for_scores());
    }
    const auto alone = std::ranges::count(labels_, 1, &Entry::count);
    if (2 * alone > census_.rows) {
      refuse(*std::ranges::find(labels_, 1, &Entry::count),
             "is in no other row, and so it is for {} of the {} rows: is {} the right "
             "label_column? If so, each class needs more rows",
             alone, census_.rows, excerpt(column));
    }
  }

  // A second file's header, or a row whose columns have changed places, makes a class of one row.
  void check_strays() const {
    const auto is_sentence = [](const Entry& label) {
      return split_at_blanks(label.name).size() > 3;
    };
    const Entry& commonest = *std::ranges::max_element(labels_, {}, &Entry::count);
    if (commonest.count < kManyRows || is_sentence(commonest)) return;
    for (const Entry& label : labels_) {
      if (label.count > 1 || !(is_sentence(label) || is_usual_column_name(label.name) ||
                               is_likely_label_name(label.name)))
        continue;
      refuse(label,
             "is in no other row, and looks like a text or a header. Mend the row, or remove it");
    }
  }

  // Among tags with positions, one without is a slip, such as 0 for O. So are numbers among names.
  void check_tag_forms() const {
    if (numbers_.size() > 1 && numbers_.size() + (census_.has("O") ? 1 : 0) < labels_.size()) {
      refuse(labels_.front(),
             "is a number among tags that are names. Remove its line if that is no word's");
    }
    const auto blank = std::ranges::find(labels_, "_", &Entry::name);
    if (blank != labels_.end() && std::ranges::none_of(labels_, has_position, &Entry::name)) {
      refuse(*blank,
             "may mark a word that has no tag. Set `ignore_labels: _` to leave its sentences out, "
             "or write O if it is in no entity");
    }
    const auto is_odd = [](const Entry& tag) { return !is_entity_tag(tag.name); };
    const auto odd = std::ranges::count_if(labels_, is_odd);
    // One may be the tag for words outside any entity.
    const auto allowed = census_.has("O") ? 0 : 1;
    const auto with_positions = std::ssize(labels_) - odd - (1 - allowed);
    if (odd > allowed && with_positions >= odd) {
      refuse(*std::ranges::min_element(
                 labels_, {}, [&](const Entry& tag) { return std::pair(!is_odd(tag), tag.count); }),
             "is unlike the other tags, which say where in an entity a word is. Mend it, or list "
             "it in ignore_labels to leave its sentences out");
    }
  }

  const LabelCensus& census_;
  const std::vector<Entry>& labels_;
  const v1::JobSpec& job_;
  LabelKind kind_;
  std::vector<double> numbers_;
};

}  // namespace

void LabelCensus::refuse_doubtful(const v1::JobSpec& job, LabelKind kind) const {
  if (job.literal_labels() || names_every_label) return;
  refuse_lone_indicator(job, kind);
  Doubts(*this, job, kind).check();
}

void LabelCensus::refuse_lone_indicator(const v1::JobSpec& job, LabelKind kind) const {
  if (job.literal_labels() || kind != LabelKind::kClassList || names_every_label || has_lists ||
      entries.size() < 2)
    return;
  // As 0 and 1 are, or 010 and 110.
  const auto is_indicator = [&](const Entry& label) {
    const bool are_bits = label.name.find_first_not_of("01") == std::string::npos &&
                          label.name.size() == entries[0].name.size();
    return are_bits || truth_of(label).has_value();
  };
  if (!std::ranges::all_of(entries, is_indicator)) return;
  bad_input(
      "{0}: {1} has only {2}, as if it said whether one label applies. List it in `label_columns`, "
      "with any other such columns, in place of label_column. If those are two labels' names, set "
      "`literal_labels: true`",
      source.file().name, excerpt(source.label_column()), excerpts(names()));
}

}  // namespace berth
