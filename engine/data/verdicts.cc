#include <algorithm>
#include <cmath>
#include <string>
#include <string_view>

#include "engine/data/guesses.h"
#include "engine/data/scores.h"
#include "engine/data/text.h"

namespace berth {
namespace {

constexpr std::string_view kVerdicts[] = {"true",
                                          "false",
                                          "yes",
                                          "no",
                                          "y",
                                          "n",
                                          "positive",
                                          "negative",
                                          "pos",
                                          "neg",
                                          "entailment",
                                          "neutral",
                                          "-",
                                          "same",
                                          "contradiction",
                                          "different",
                                          "relevant",
                                          "irrelevant",
                                          "match",
                                          "mismatch",
                                          "not_entailment",
                                          "duplicate",
                                          "not_duplicate"};

struct Candidate {
  size_t column = 0;
  std::string first_value;
  bool varies = false;
  bool has_other_numbers = false;

  // Returns false for a text.
  bool take(std::string_view cell) {
    if (cell.empty()) return true;
    const std::optional<double> number = parse_score(cell);
    if (!number && std::ranges::count(kVerdicts, fold_case(cell)) == 0) return false;
    has_other_numbers |= number && *number != 0 && std::abs(*number) != 1;
    if (first_value.empty()) first_value = cell;
    varies |= cell != first_value;
    return true;
  }
};

// Those of the columns that hold no text, and at least two different values.
std::vector<Candidate> label_like(RecordReader& rows, std::vector<Candidate> left) {
  for (Record record; !left.empty() && rows.next(record);) {
    for (auto at = left.begin(); at != left.end();) {
      const bool stays =
          at->column >= record.cells.size() || at->take(trim_space(record.cells[at->column]));
      at = stays ? at + 1 : left.erase(at);
    }
  }
  std::erase_if(left, [](const Candidate& each) { return !each.varies; });
  return left;
}

}  // namespace

void check_for_unnamed_labels(const v1::JobSpec& job, const ColumnNeeds& needs,
                              const DataFile& file, RecordReader& rows,
                              const std::vector<std::string>& names, size_t width,
                              const std::vector<size_t>& texts, std::vector<std::string>& notes) {
  std::vector<Candidate> candidates;
  for (size_t column = 0; column < std::min(width, kMostColumnsToInferFrom); ++column) {
    const bool is_id = !names.empty() && is_id_name(names[column]);
    if (column != texts[0] && column != texts[1] && !is_id)
      candidates.push_back({.column = column});
  }
  // Among many columns that the job has passed over by choice, a flag may mean anything.
  const bool verdicts_are_labels =
      job.text_columns().empty() || candidates.size() + 2 <= texts.size() + 1;
  for (const Candidate& each : label_like(rows, candidates)) {
    const std::string finding = fmt::format(
        "{}: the column {} may hold labels, such as {}, but the {} loss takes every row as a match",
        file.name, names.empty() ? std::to_string(each.column) : excerpt(names[each.column]),
        excerpt(each.first_value), needs.unlabelled_loss);
    const bool is_negative = std::ranges::count(texts, each.column) > 0;
    if (!each.has_other_numbers && (is_negative || verdicts_are_labels)) {
      bad_input("{}. Keep only the matching rows, or set label_column and another loss", finding);
    }
    notes.push_back(finding + ".");
  }
}

}  // namespace berth
