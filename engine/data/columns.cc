#include "engine/data/columns.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <span>

#include "engine/data/json_lines.h"
#include "engine/data/json_paths.h"
#include "engine/data/row_filter.h"
#include "engine/data/text.h"

namespace berth {
namespace {

constexpr std::string_view kIfRowsAreMatches =
    ", or `loss: multiple-negatives` if the rows are queries and their documents";

class ColumnChooser {
  using Texts = ColumnNeeds::Texts;
  using Label = ColumnNeeds::Label;

 public:
  ColumnChooser(const ColumnNeeds& needs, const DataFile& file,
                const std::vector<std::string>& names, size_t width, const Record& sample)
      : needs_(needs), file_(file), names_(names), width_(width), sample_(sample) {}

  Columns choose(const v1::JobSpec& job) {
    if (!job.has_header() && job.format() != "jsonl" && needs_.texts != Texts::kWords &&
        !looks_like_header(names_)) {
      header_hint_ = ". If those are not column names, remove any title above the header, or set " +
                     advice_without_header();
    }
    for (const std::string& key : job.text_columns()) texts_.push_back(find("text_columns", key));
    for (const std::string& key : job.ignore_columns()) {
      const std::vector<size_t> found = matches(key);
      if (found.empty() && !needs_.follows_another_file) {
        refuse(fmt::format("ignore_columns has {}, but there is no such column", excerpt(key)));
      }
      ignored_.insert(ignored_.end(), found.begin(), found.end());
    }
    for (const ColumnFilter& filter : parse_filter(job.filter())) {
      filters_.push_back(find_any("filter", filter.column));
    }
    // A column that picks the matching rows has served its purpose.
    if (needs_.label == Label::kRefused)
      ignored_.insert(ignored_.end(), filters_.begin(), filters_.end());
    group_ = job.has_group_column() ? find("group_column", job.group_column()) : infer_group();
    const bool has_indicators = !job.label_columns().empty() && needs_.label != Label::kIgnored;
    if (has_indicators) {
      for (const std::string& key : job.label_columns())
        label_.push_back(find("label_columns", key));
    } else {
      find_named_label(job);
    }
    // Scores go with the documents in order, whichever way round their columns were named.
    if (needs_.kind == LabelKind::kScores && !names_.empty()) {
      std::ranges::stable_partition(label_, [&](size_t c) { return !is_of_negatives(names_[c]); });
    }
    if (texts_.empty()) texts_ = infer_texts();
    if (texts_.empty())
      refuse(fmt::format("it is not plain which {}; set text_columns{}", texts_wanted(),
                         needs_.texts == Texts::kPair && label_.empty() ? kIfRowsAreMatches : ""));
    if (!has_indicators) settle_label();
    check_text_count();
    return {.texts = texts_,
            .labels = label_,
            .filters = filters_,
            .group = group_,
            .document = infer_document()};
  }

  size_t find_any(std::string_view key, const std::string& wanted) const {
    const std::vector<size_t> found = matches(wanted);
    if (found.size() == 1) return found[0];
    refuse(
        fmt::format("{} has {}, but {}", key, excerpt(wanted),
                    found.empty() ? "there is no such column" : "several columns have that name"));
  }

 private:
  std::optional<size_t> infer_group() const {
    if (needs_.texts != Texts::kWords) return std::nullopt;
    const std::vector<size_t> ids =
        columns_where([&](size_t c) { return is_free(c) && is_sentence_id_name(names_[c]); });
    const std::vector<size_t> words = texts_.empty() ? free_columns_named(kWordsNames) : texts_;
    if (ids.size() != 1 || words.size() != 1 || words[0] >= sample_.cells.size()) return {};
    const std::string_view word = trim_space(sample_.cells[words[0]]);
    // A word may have a space in it, but its tag has none.
    const std::vector<size_t> tags = free_columns_named(kTagsNames);
    const size_t telling = tags.size() == 1 && tags[0] < sample_.cells.size() ? tags[0] : words[0];
    const bool is_one = split_at_blanks(sample_.cells[telling]).size() == 1 && !word.empty() &&
                        !is_printed_list(word);
    return is_one && !is_one_of(name_of(words[0]), kTextNames) ? std::optional(ids[0])
                                                               : std::nullopt;
  }

  std::optional<size_t> infer_document() const {
    const std::vector<size_t> found = free_columns_named(kDocumentIdNames);
    return group_ && !found.empty() ? std::optional(found[0]) : std::nullopt;
  }

  void find_named_label(const v1::JobSpec& job) {
    const std::string& key = job.label_column();
    // A file to predict on need not have the column that the job trained on.
    if (job.has_label_column() && (needs_.label != Label::kIgnored || matches(key).size() == 1)) {
      label_ = {find("label_column", key)};
    } else if (needs_.texts == Texts::kWords) {
      label_ = free_columns_named(kTagsNames);
      const std::vector<size_t> spans = free_columns_named(kSpansNames);
      if (label_.empty() ||
          (!texts_.empty() && is_one_of(name_of(texts_[0]), kTextNames) && !spans.empty())) {
        label_ = spans;
      } else if (texts_.empty() && !spans.empty() && !free_columns_named(kTextNames).empty() &&
                 !free_columns_named(kWordsNames).empty() && needs_.label != Label::kIgnored) {
        refuse(
            "it has both words with tags and a text with spans, which may disagree; set "
            "text_columns to the one to read");
      }
    } else if (needs_.kind == LabelKind::kAnswers) {
      label_ = free_columns_named(kAnswerNames);
    } else if (needs_.kind == LabelKind::kScores) {
      label_ = free_columns_named(kLabelNames);
      if (label_.empty()) label_ = free_columns_named(kRelevanceNames);
      if (label_.empty() && needs_.label == Label::kRequired) label_ = scores_apart();
    } else if (needs_.label == Label::kRefused) {
      label_ = free_columns_named(kVerdictNames);
    } else {
      label_ = free_columns_named(kLabelNames);
      if (label_.empty()) label_ = free_columns_named(kLikelyLabelNames);
    }
  }

  // As `berth mine` and FlagEmbedding have them. Empty unless there are both kinds.
  std::vector<size_t> scores_apart() const {
    const auto scores_of = [&](std::string_view kind) {
      return columns_where([&](size_t c) {
        return is_free(c) && is_scores_name(names_[c]) && fold_case(names_[c]).starts_with(kind);
      });
    };
    const std::vector<size_t> positive = scores_of("pos"), negative = scores_of("neg");
    if (positive.size() != 1 || negative.size() != 1) return {};
    return {positive[0], negative[0]};
  }

  std::string_view name_of(size_t column) const {
    return names_.empty() ? std::string_view() : names_[column];
  }

  void settle_label() {
    if (needs_.label == Label::kIgnored) return label_.clear();
    if (needs_.label == Label::kRefused) {
      if (label_.empty()) return;
      refuse(fmt::format(
          "{} is a label column, but the {} loss takes every row as a match. Keep "
          "only the matching rows, with a `filter` on that column, or choose another loss",
          excerpt(names_[label_[0]]), needs_.unlabelled_loss));
    }
    if (needs_.kind == LabelKind::kScores) {
      const bool are_apart = label_.size() == 2 && is_of_negatives(name_of(label_[1]));
      const bool is_whole = label_.size() == 1 && !(is_of_negatives(name_of(label_[0])) &&
                                                    is_scores_name(name_of(label_[0])));
      if (are_apart || is_whole || (label_.empty() && needs_.label == Label::kOptional)) return;
      refuse(
          "it is not plain which column holds the scores; set label_column, or label_columns if "
          "the positives' and the negatives' are apart");
    }
    if (needs_.label == Label::kOptional) {
      const bool nothing_left = names_.empty() ? width_ == texts_.size() : free_columns().empty();
      if (texts_.size() > 2) label_ = free_columns_named(kVerdictNames);
      if (label_.empty() && (texts_.size() > 2 || nothing_left)) return;
    }
    // Beside a question and its answer, one more column is as likely a title or a year.
    const bool are_matches = needs_.label == Label::kOptional && !names_.empty() &&
                             is_one_of(names_[texts_[0]], kAnchorNames);
    if (label_.empty() && !are_matches && needs_.kind != LabelKind::kAnswers) {
      label_ = free_columns();
    }
    if (label_.size() != 1) {
      refuse(
          "it is not plain which column holds the label; set label_column" +
          (needs_.label == Label::kOptional
               ? fmt::format(
                     ", or `loss: {}` if none does, or `loss: margin-mse` for a teacher's scores",
                     needs_.unlabelled_loss)
           : needs_.texts == Texts::kPair ? std::string(kIfRowsAreMatches)
           : needs_.kind == LabelKind::kClassList
               ? ", or label_columns if each label has a column of 0 and 1"
               : ""));
    }
  }

  std::string_view texts_wanted() const {
    if (needs_.texts == Texts::kWords) return "column holds the words";
    if (needs_.texts == Texts::kPair) return "two columns hold the texts";
    if (needs_.texts == Texts::kQuestion) return "columns hold the question and its context";
    return needs_.texts == Texts::kPairOrMore ? "columns hold the texts" : "column holds the text";
  }

  void check_text_count() const {
    const size_t count = texts_.size();
    if (needs_.texts == Texts::kOne && count > 1) {
      refuse("one text is embedded at a time, so text_columns must name one column");
    }
    if (!needs_.compares_texts()) return;
    if (needs_.texts == Texts::kQuestion || needs_.kind == LabelKind::kScores) {
      if (count < 2) refuse("a row needs a second text; set text_columns");
    } else if (count < 2 || count > (label_.empty() ? kMaxTextsPerRow : 2)) {
      refuse(fmt::format(
          "a row is two texts and a label, or from 2 to {} texts and no label, but this has {}; "
          "set text_columns{}",
          kMaxTextsPerRow, count,
          count > 2 && !label_.empty() ? ", or `loss: margin-mse` for a teacher's scores" : ""));
    }
  }

  [[noreturn]] void refuse(std::string_view problem) const {
    const std::vector<std::string>& cells = sample_.cells;
    const std::string sample = cells.empty() ? "" : ", and its first row is " + excerpts(cells);
    if (names_.empty()) {
      bad_input("{}: {}. It is read as having no header, so its columns are 0 to {}{}", file_.name,
                problem, width_ - 1, sample);
    }
    std::string hint = header_hint_;
    // A table has no object, though its cell may be spelt like one.
    if (!sample_.object.empty() && std::ranges::count(cells, kNestedCell) > 0) {
      hint = fmt::format(". What is nested is named by its path: {:?}",
                         fmt::join(some_nested_paths(), ", "));
    }
    bad_input("{}: {}. Its columns are {}{}{}", file_.name, problem, excerpts(names_), sample,
              hint);
  }

  // Whole, so that they can be copied.
  std::vector<std::string> some_nested_paths() const {
    constexpr size_t kMostPaths = 30, kLongestPath = 200;
    std::vector<std::string> paths = nested_paths(sample_.object);
    std::erase_if(paths, [](const std::string& path) { return path.size() > kLongestPath; });
    paths.resize(std::min(paths.size(), kMostPaths));
    return paths;
  }

  // A first row that is data shows which keys would read it.
  std::string advice_without_header() const {
    if (needs_.label != Label::kRequired || needs_.texts != Texts::kOneOrPair || width_ != 2 ||
        names_.size() != 2 || is_phrase(names_[0]) == is_phrase(names_[1])) {
      return "`header: false` and give positions from 0";
    }
    const int text = is_phrase(names_[0]) ? 0 : 1;
    return fmt::format("`header: false`, `text_columns: {}` and `label_column: {}`", text,
                       1 - text);
  }

  bool is_taken(size_t column) const {
    return std::ranges::count(texts_, column) + std::ranges::count(label_, column) > 0;
  }

  template <typename Test>
  std::vector<size_t> columns_where(Test test) const {
    std::vector<size_t> columns;
    for (size_t column = 0; column < names_.size(); ++column) {
      if (test(column)) columns.push_back(column);
    }
    return columns;
  }

  bool is_free(size_t column) const {
    return !is_taken(column) && std::ranges::count(ignored_, column) == 0 && column != group_;
  }

  // Those that could still be a text or a label.
  std::vector<size_t> free_columns() const {
    return columns_where([&](size_t c) {
      return is_free(c) && !is_id_name(names_[c]) && std::ranges::count(filters_, c) == 0;
    });
  }

  std::vector<size_t> free_columns_named(std::span<const std::string_view> names) const {
    return columns_where([&](size_t c) { return is_free(c) && is_one_of(names_[c], names); });
  }

  std::vector<size_t> matches(const std::string& wanted) const {
    std::vector<size_t> found = columns_where([&](size_t c) { return names_[c] == wanted; });
    if (found.empty()) {
      const std::string folded = fold_case(trim_space(wanted));
      found = columns_where([&](size_t c) { return fold_case(trim_space(names_[c])) == folded; });
    }
    const size_t position = column_position(wanted).value_or(width_);
    if (found.empty() && position < width_) found = {position};
    return found;
  }

  size_t find(std::string_view key, const std::string& wanted) const {
    const size_t found = find_any(key, wanted);
    if (is_taken(found)) refuse(fmt::format("the column {} is used twice", excerpt(wanted)));
    return found;
  }

  // Empty unless the choice is plain.
  std::vector<size_t> infer_texts() const {
    std::vector<size_t> free = free_columns();
    if (needs_.label == Label::kIgnored && width_ == 1) return {0};
    if (free.size() == 1 && (!label_.empty() || needs_.label == Label::kIgnored)) return free;
    if (needs_.texts == Texts::kOne || needs_.texts == Texts::kWords) {
      const bool has_spans = label_.size() == 1 && is_one_of(name_of(label_[0]), kSpansNames);
      std::vector<size_t> named = free_columns_named(kTextNames);
      if (const std::vector<size_t> words = free_columns_named(kWordsNames);
          needs_.texts == Texts::kWords && !words.empty() && (!has_spans || named.empty())) {
        named = words;
      }
      return named.size() == 1 ? named : std::vector<size_t>();
    }
    if (needs_.texts == Texts::kQuestion) {
      const std::vector<size_t> question = free_columns_named(kQuestionNames);
      const std::vector<size_t> context = free_columns_named(kContextNames);
      if (question.size() != 1 || context.size() != 1) return {};
      return {question[0], context[0]};
    }
    if (needs_.texts == Texts::kPairOrMore) {
      if (std::vector<size_t> ranked = infer_ranked_texts(); !ranked.empty()) return ranked;
    }
    if (needs_.texts != Texts::kOneOrPair && free.size() == 2 && !label_.empty()) {
      return is_pair(names_[free[1]], names_[free[0]]) ? std::vector{free[1], free[0]} : free;
    }
    if (free.size() > kMostColumnsToInferFrom) return {};
    std::vector<size_t> paired;
    for (const size_t first : free) {
      for (const size_t second : free) {
        if (is_pair(names_[first], names_[second])) paired.insert(paired.end(), {first, second});
      }
    }
    // sentence1_parse is made from sentence1.
    std::erase_if(paired, [this, all = paired](size_t column) {
      return std::ranges::any_of(all, [&](size_t other) {
        return names_[column].starts_with(names_[other] + "_") &&
               !is_pair(names_[other], names_[column]);
      });
    });
    const std::vector<size_t> named = free_columns_named(kTextNames);
    if (paired.empty()) return named.size() == 1 ? named : paired;
    const auto is_paired = [&](size_t c) { return std::ranges::count(paired, c) > 0; };
    // Beside a query, answer1 and answer2 are its documents, and not a pair of their own.
    if (needs_.texts == Texts::kPairOrMore && label_.empty() &&
        !std::ranges::all_of(free_columns_named(kAnchorNames), is_paired)) {
      return {};
    }
    if (paired.size() == 2 && std::ranges::all_of(named, is_paired)) return paired;
    return {};
  }

  // By their names, whatever their order in the file.
  std::vector<size_t> infer_ranked_texts() const {
    std::vector<size_t> texts = free_columns_named(kAnchorNames);
    std::vector<size_t> positives = free_columns_named(kPositiveNames);
    if (positives.empty()) positives = free_columns_named(kDocumentListNames);
    if (positives.empty()) positives = free_columns_named(kDocumentNames);
    if (texts.size() != 1 || positives.size() != 1) return {};
    texts.push_back(positives[0]);
    for (const size_t column : free_columns()) {
      if (is_negative_name(names_[column])) texts.push_back(column);
    }
    return texts;
  }

  const ColumnNeeds& needs_;
  const DataFile& file_;
  const std::vector<std::string>& names_;
  size_t width_;
  const Record& sample_;
  std::string header_hint_;
  std::vector<size_t> texts_;
  std::vector<size_t> label_;  // The candidates.
  std::vector<size_t> ignored_;
  std::vector<size_t> filters_;
  std::optional<size_t> group_;
};

}  // namespace

Columns choose_columns(const v1::JobSpec& job, const ColumnNeeds& needs, const DataFile& file,
                       const std::vector<std::string>& names, size_t width, const Record& sample) {
  return ColumnChooser(needs, file, names, width, sample).choose(job);
}

std::vector<size_t> find_columns(std::string_view key, const std::vector<std::string>& wanted,
                                 const DataFile& file, const std::vector<std::string>& names,
                                 size_t width) {
  const ColumnNeeds any;
  const Record no_sample;
  const ColumnChooser chooser(any, file, names, width, no_sample);
  std::vector<size_t> columns;
  columns.reserve(wanted.size());
  for (const std::string& name : wanted) columns.push_back(chooser.find_any(key, name));
  return columns;
}

std::vector<std::string> paths_named_by(const v1::JobSpec& job) {
  std::set<std::string> named = {job.label_column(), job.group_column()};
  for (const auto* list : {&job.text_columns(), &job.label_columns(), &job.keep_columns()}) {
    named.insert(list->begin(), list->end());
  }
  for (const ColumnFilter& filter : parse_filter(job.filter())) named.insert(filter.column);
  std::vector<std::string> paths;
  std::ranges::copy_if(named, std::back_inserter(paths), is_json_path);
  return paths;
}

}  // namespace berth
