#include "engine/tasks/score/predictions.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "common/error.h"
#include "common/units.h"
#include "engine/tasks/task.h"

namespace berth {
namespace {

class RowPredictor final : public Predictor {
 public:
  RowPredictor(std::string (*fields)(const Prediction&), std::string_view blank)
      : fields_(fields), blank_(blank) {}

  std::optional<std::string> fields(const Prediction& next) override { return fields_(next); }
  std::string_view blank() const override { return blank_; }

 private:
  std::string (*fields_)(const Prediction&);
  std::string_view blank_;
};

}  // namespace

std::unique_ptr<Predictor> predict_each_row(std::string (*fields)(const Prediction&),
                                            std::string_view blank) {
  return std::make_unique<RowPredictor>(fields, blank);
}

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/true,
                                   nlohmann::json::error_handler_t::replace);
}

void require_finite(const Example& row, std::span<const float> output) {
  if (all_finite(output)) return;
  fail(ErrorKind::kDiverged,
       "the model's output for row {} is not finite; its weights may be damaged", row.input_row);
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
    : job_(job), predictor_(task_of(job.job()).predictor(job)), sink_(std::move(sink)) {
  for (const std::string& label : job.data().labels()) labels_.push_back(json_string(label));
}

void PredictionWriter::add(std::span<const BatchRow> rows, std::span<const RowOutput> outputs) {
  for (size_t i = 0; i < rows.size(); ++i) {
    const Example& example = rows[i].example;
    require_finite(example, outputs[i]);
    add_blank_rows_before(example.input_row);
    if (const auto fields = predictor_->fields({example, outputs[i], labels_})) add_line(*fields);
  }
  flush();
}

void PredictionWriter::finish() {
  const v1::DataSummary& data = job_.data();
  add_blank_rows_before(data.validation_rows() - data.continued_rows() + data.skipped_rows());
  flush();
}

void PredictionWriter::add_line(std::string_view fields) {
  lines_ += fmt::format("{{\"row\":{},{}}}\n", next_row_++, fields);
  if (std::ssize(lines_) > 64 * kKiB) flush();
}

void PredictionWriter::add_blank_rows_before(int64_t row) {
  while (next_row_ < row) add_line(predictor_->blank());
}

void PredictionWriter::flush() {
  if (!lines_.empty()) sink_(lines_);
  lines_.clear();
}

}  // namespace berth
