#include "engine/tasks/score/predictions.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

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

std::string Prediction::scores_by_label(std::span<const float> scores) const {
  std::vector<size_t> shown(labels.size());
  std::iota(shown.begin(), shown.end(), 0);
  if (job.job().has_top_k()) {
    std::ranges::stable_sort(shown, std::greater(), [&](size_t id) { return values[id]; });
    shown.resize(std::min<size_t>(shown.size(), job.job().top_k()));
  }
  std::vector<std::string> members;
  members.reserve(shown.size());
  for (const size_t id : shown) members.push_back(fmt::format("{}:{}", labels[id], scores[id]));
  return fmt::format("{{{}}}", fmt::join(members, ","));
}

int64_t predictions_disk_bytes(const v1::PreparedJob& job, int64_t embedding_size) {
  // JSON escapes a byte in up to three, and a score takes up to 16 characters.
  constexpr int64_t kEscaped = 3, kNumber = 16, kTokenBytes = 64;
  const v1::DataSummary& data = job.data();
  const bool writes = job.purpose() == v1::PURPOSE_TRAIN ? job.job().save_predictions()
                                                         : job.purpose() != v1::PURPOSE_EVALUATE;
  if (!writes) return 0;
  int64_t each = 128 + kNumber * embedding_size;
  for (const std::string& name : data.kept_columns()) each += kNumber + kEscaped * std::ssize(name);
  const Head head = task_of(job.job()).head;
  int64_t longest = 0;
  for (const std::string& label : data.labels()) {
    longest = std::max(longest, std::ssize(json_string(label)) + kNumber);
  }
  if (head == Head::kSequence) {
    const int shown = job.job().has_top_k() ? job.job().top_k() : data.labels_size();
    each += longest * (std::min(shown, data.labels_size()) + 2);
  }
  const bool has_words = head == Head::kToken || job.purpose() == v1::PURPOSE_MINE;
  // Each query repeats its negatives, which may be the longest documents.
  const int64_t mined = (data.validation_rows() - data.corpus_documents()) *
                        job.mining().num_negatives() * data.validation_lengths().longest();
  return each * (data.validation_rows() + data.skipped_rows()) + kEscaped * data.kept_bytes() +
         kNumber * mined + (has_words ? kTokenBytes * data.validation_lengths().tokens() : 0);
}

PredictionWriter::PredictionWriter(const v1::PreparedJob& job, const fs::path& tokens_dir,
                                   Sink sink)
    : job_(job),
      predictor_(task_of(job.job()).predictor(job)),
      sink_(std::move(sink)),
      kept_(tokens_dir / kKeptColumnsFile) {
  for (const std::string& label : job.data().labels()) labels_.push_back(json_string(label));
}

void PredictionWriter::add(std::span<const BatchRow> rows, std::span<const RowOutput> outputs) {
  for (size_t i = 0; i < rows.size(); ++i) {
    const Example& example = rows[i].example;
    require_finite(example, outputs[i]);
    const auto fields = predictor_->fields({example, outputs[i], labels_, job_});
    if (!fields) continue;
    if (!std::exchange(has_begun_, true)) begin(*fields);
    add_blank_rows_before(example.input_row);
    add_line(*fields);
  }
  flush();
}

void PredictionWriter::finish() {
  const v1::DataSummary& data = job_.data();
  add_blank_rows_before(data.validation_rows() - data.continued_rows() + data.skipped_rows());
  flush();
}

// A kept column gives way to a field of the same name.
void PredictionWriter::begin(std::string_view first_fields) {
  nlohmann::json taken = nlohmann::json::parse(line_of("", first_fields));
  for (std::string name : job_.data().kept_columns()) {
    while (taken.contains(name)) name.insert(0, "input_");
    taken[name] = nullptr;
    kept_names_.push_back(json_string(name));
  }
  if (!job_.job().has_output_format()) return;
  lines_ = table_.emplace(line_of("", first_fields), job_.job().has_top_k()).header();
}

std::string PredictionWriter::line_of(std::string_view kept, std::string_view fields) const {
  std::string line = fmt::format(R"({{"row":{},)", next_row_);
  const auto cells = kept.empty() ? nlohmann::ordered_json() : nlohmann::ordered_json::parse(kept);
  for (size_t i = 0; i < kept_names_.size(); ++i) {
    const std::string cell =
        i < cells.size() ? cells[i].dump(-1, ' ', /*ensure_ascii=*/true) : "null";
    line += fmt::format("{}:{},", kept_names_[i], cell);
  }
  return line.append(fields).append("}\n");
}

void PredictionWriter::add_line(std::string_view fields) {
  if (const std::string& kept = kept_.line_of(next_row_); kept != "null") {
    lines_ += table_ ? table_->row(line_of(kept, fields)) : line_of(kept, fields);
  }
  ++next_row_;
  if (std::ssize(lines_) > 64 * kKiB) flush();
}

void PredictionWriter::add_blank_rows_before(int64_t row) {
  if (job_.purpose() == v1::PURPOSE_TRAIN) next_row_ = row;
  while (next_row_ < row) add_line(predictor_->blank());
}

void PredictionWriter::flush() {
  if (!lines_.empty()) sink_(lines_);
  lines_.clear();
}

}  // namespace berth
