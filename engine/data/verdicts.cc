#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <string_view>

#include "engine/data/guesses.h"
#include "engine/data/json_lines.h"
#include "engine/data/scores.h"
#include "engine/data/text.h"

namespace berth {
namespace {

constexpr size_t kMostGrades = 10;
constexpr int64_t kRowsToTell = 100;

// A column, for as long as its values could be verdicts on their rows.
struct Candidate {
  size_t column = 0;
  bool is_text = false;  // Whether the job would read it, as a negative.
  bool may_be_label = false;
  bool may_be_review = true;

  std::set<std::string> some_values;
  std::string accepted;  // As the column says so, if it does.
  int64_t count = 0;
  int64_t numbers = 0;
  bool has_blanks = false;
  bool has_phrases = false;
  bool counts_up = true;
  double last_number = 0;

  bool is_open() const { return may_be_label || may_be_review; }
  bool is_numeric() const { return 2 * numbers > count; }

  void take(std::string_view cell) {
    has_blanks |= cell.empty();
    if (cell.empty()) return;
    const std::string word = fold_case(shortened(cell));
    if (some_values.size() <= kMostGrades) some_values.insert(word);
    may_be_review &= some_values.size() <= kMostGrades && split_at_blanks(word).size() == 1;
    if (word.starts_with("accept") || word.starts_with("approve")) accepted = shortened(cell);
    has_phrases |= split_at_blanks(word).size() > 2;
    const std::optional<double> number = parse_score(cell.substr(0, cell.find('%')));
    counts_up &= column_position(cell) && (count == 0 || number > last_number);
    last_number = number.value_or(0);
    numbers += number ? 1 : 0;
    ++count;
    may_be_label &= cell != kListCell && cell != kNestedCell &&
                    (count < kRowsToTell || is_numeric() || some_values.size() <= kMostGrades);
  }

  // Numbers other than the rows' own, or a few values. In a short file any column has few, so texts
  // must recur as well. A mark that only some rows have is a verdict too.
  bool is_label() const {
    const auto values = std::ssize(some_values) + (has_blanks && !is_text ? 1 : 0);
    if (!may_be_label || values < 2 || (counts_up && count > 3)) return false;
    const bool recurs = count >= 2 * std::ssize(some_values);
    return is_numeric() ||
           (some_values.size() <= kMostGrades && (recurs || !(is_text || has_phrases)));
  }

  bool rejects_some() const {
    return may_be_review && std::ranges::any_of(some_values, [&](const std::string& word) {
             return word.starts_with("reject") || (!accepted.empty() && word.starts_with("ignore"));
           });
  }
};

}  // namespace

void check_for_verdicts(const v1::JobSpec& job, const ColumnNeeds& needs, const DataFile& file,
                        RecordReader& rows, const std::vector<std::string>& names, size_t width,
                        const Columns& read) {
  if (needs.label == ColumnNeeds::Label::kIgnored) return;
  const bool takes_rows_as_matches =
      needs.texts == ColumnNeeds::Texts::kPairOrMore && read.labels.empty();
  std::vector<Candidate> candidates;
  for (size_t column = 0; column < std::min(width, kMostColumnsToInferFrom); ++column) {
    const auto text = std::ranges::find(read.texts, column);
    const bool is_text = text != read.texts.end();
    const bool is_negative = takes_rows_as_matches && is_text && text - read.texts.begin() > 1;
    const auto is_it = [&](const std::string& key) { return names_column(key, names, column); };
    if ((is_text && !is_negative) || std::ranges::count(read.labels, column) > 0 ||
        std::ranges::count(read.filters, column) > 0 ||
        (!names.empty() && is_id_name(names[column])) ||
        std::ranges::any_of(job.ignore_columns(), is_it)) {
      continue;
    }
    candidates.push_back({column, is_negative, /*may_be_label=*/takes_rows_as_matches});
  }
  for (Record record; !candidates.empty() && rows.next(record);) {
    for (Candidate& each : candidates) {
      if (each.column < record.cells.size()) each.take(trim_space(record.cells[each.column]));
    }
    std::erase_if(candidates, [](const Candidate& each) { return !each.is_open(); });
  }

  for (const Candidate& each : candidates) {
    const std::string name =
        names.empty() ? std::to_string(each.column) : excerpt(names[each.column]);
    const std::string values =
        excerpts(std::vector(each.some_values.begin(), each.some_values.end()));
    if (each.rejects_some()) {
      bad_input(
          "{0}: the column {1} has {2}, so some rows may not be examples of what they say. Set "
          "`filter: {3}` to read only those that were accepted, or `ignore_columns: {1}` to read "
          "them all",
          file.name, name, values,
          excerpt(fmt::format("{}={}", names.empty() ? name : names[each.column],
                              each.accepted.empty() ? "accept" : each.accepted)));
    }
    if (each.is_label() && needs.kind == LabelKind::kScores) {
      bad_input(
          "{0}: the column {1} may hold labels, such as {2}. If a higher one is more relevant, set "
          "`label_column: {1}`; or, if it holds no labels, `ignore_columns: {1}`",
          file.name, name, values);
    }
    if (each.is_label()) {
      bad_input(
          "{0}: the column {1} may hold labels, such as {2}, but the {3} loss takes every row as a "
          "match. Keep only the matching rows with `filter`, or set label_column and another loss; "
          "or, if it holds no labels, set `ignore_columns: {1}`",
          file.name, name, values, needs.unlabelled_loss);
    }
  }
}

void refuse_if_verdicts_on_list(const v1::JobSpec& job, const DataFile& file, int64_t line,
                                const nlohmann::json& row, size_t documents) {
  for (const auto& member : row.items()) {
    const std::string& name = member.key();
    const nlohmann::json& list = member.value();
    const auto is_it = [&](const std::string& key) { return fold_case(key) == fold_case(name); };
    if (!list.is_array() || list.size() != documents || is_id_name(name) ||
        !(list[0].is_number() || list[0].is_boolean()) ||
        std::ranges::any_of(job.ignore_columns(), is_it) ||
        std::all_of(list.begin(), list.end(), [&](auto& each) { return each == list[0]; })) {
      continue;
    }
    file.refuse(line,
                "{0} may say how relevant each document is, but every one would be taken as a "
                "match. Keep only those that are; or, for a reranker or the margin-mse loss, set "
                "`label_column: {0}`; or, if it holds no labels, `ignore_columns: {0}`",
                excerpt(name));
  }
}

}  // namespace berth
