#include "engine/tasks/score/predictions.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "common/error.h"
#include "common/units.h"
#include "engine/tasks/task.h"

namespace berth {

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/true,
                                   nlohmann::json::error_handler_t::replace);
}

std::string Prediction::scores(const std::function<double(double)>& probability) const {
  std::vector<std::string> members;
  members.reserve(labels.size());
  for (size_t i = 0; i < labels.size(); ++i) {
    members.push_back(fmt::format("{}:{}", labels[i], static_cast<float>(probability(values[i]))));
  }
  return fmt::format("{{{}}}", fmt::join(members, ","));
}

PredictionWriter::PredictionWriter(const v1::PreparedJob& job, Sink sink)
    : job_(job), form_(task_of(job.job()).prediction), sink_(std::move(sink)) {
  for (const std::string& label : job.data().labels()) labels_.push_back(json_string(label));
}

void PredictionWriter::add(std::span<const BatchRow> rows, std::span<const RowOutput> outputs) {
  for (size_t i = 0; i < rows.size(); ++i) {
    const Example& example = rows[i].example;
    if (!all_finite(outputs[i])) {
      fail(ErrorKind::kDiverged,
           "the model's output for row {} is not finite; its weights may be damaged",
           example.input_row);
    }
    add_blank_rows_before(example.input_row);
    add_line(form_.fields({example, outputs[i], labels_}));
  }
  flush();
}

void PredictionWriter::finish() {
  add_blank_rows_before(job_.data().validation_rows() + job_.data().skipped_rows());
  flush();
}

void PredictionWriter::add_line(std::string_view fields) {
  lines_ += fmt::format("{{\"row\":{},{}}}\n", next_row_++, fields);
  if (std::ssize(lines_) > 64 * kKiB) flush();
}

void PredictionWriter::add_blank_rows_before(int64_t row) {
  while (next_row_ < row) add_line(form_.blank);
}

void PredictionWriter::flush() {
  if (!lines_.empty()) sink_(lines_);
  lines_.clear();
}

}  // namespace berth
