#include "engine/tasks/score/prediction_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/error.h"
#include "common/json_text.h"
#include "engine/data/text.h"

namespace berth {
namespace {

// Text that a spreadsheet would take for a formula gets an apostrophe before it.
std::string csv_cell(std::string_view text) {
  const std::string_view start = trim_space(text);
  const bool is_formula =
      !start.empty() && start.find_first_of("=+-@") == 0 && !parse_decimal(text);
  // A spreadsheet may part cells at semicolons or tabs instead.
  const bool needs_quotes = text.find_first_of(",;\t\"\r\n") != text.npos;
  std::string cell = fmt::format("{}{}", needs_quotes ? "\"" : "", is_formula ? "'" : "");
  for (const char byte : text) cell.append(byte == '"' ? 2 : 1, byte);
  return needs_quotes ? cell + '"' : cell;
}

std::string table_line(std::vector<std::string> cells) {
  std::ranges::transform(cells, cells.begin(), csv_cell);
  return fmt::format("{}\n", fmt::join(cells, ","));
}

std::string cell_text(const nlohmann::ordered_json& value) {
  return value.is_null() ? "" : as_text(value);
}

}  // namespace

PredictionTable::PredictionTable(std::string_view line, bool ranked) : ranked_(ranked) {
  for (const auto& [name, cell] : cells_of(line)) {
    if (!places_.emplace(name, names_.size()).second) {
      bad_input("two columns would be named {}; leave it out of keep_columns", excerpt(name));
    }
    names_.push_back(name);
  }
}

std::string PredictionTable::header() const { return table_line(names_); }

std::string PredictionTable::row(std::string_view line) const {
  std::vector<std::string> cells(names_.size());
  for (auto& [name, cell] : cells_of(line)) {
    if (const auto place = places_.find(name); place != places_.end()) {
      cells[place->second] = std::move(cell);
    } else if (!cell.empty()) {
      bad_input(
          "only some rows have {}, so the predictions make no table; set `output_format: jsonl`",
          excerpt(name));
    }
  }
  return table_line(std::move(cells));
}

PredictionTable::Cells PredictionTable::cells_of(std::string_view line) const {
  const nlohmann::ordered_json fields = nlohmann::ordered_json::parse(line);
  Cells cells;
  for (const auto& field : fields.items()) {
    if (field.key() != "scores" || !field.value().is_object()) {
      cells.emplace_back(field.key(), cell_text(field.value()));
      continue;
    }
    int place = 0;
    for (const auto& score : field.value().items()) {
      const std::string suffix = ranked_ ? std::to_string(++place) : score.key();
      if (ranked_) cells.emplace_back("label_" + suffix, score.key());
      cells.emplace_back("score_" + suffix, cell_text(score.value()));
    }
  }
  return cells;
}

}  // namespace berth
