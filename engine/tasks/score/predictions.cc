#include "engine/tasks/score/predictions.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "common/error.h"
#include "common/units.h"
#include "engine/tasks/score/readouts.h"

namespace berth {
namespace {

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/true,
                                   nlohmann::json::error_handler_t::replace);
}

struct Prediction {
  const Example& example;
  std::span<const float> values;
  std::span<const std::string> labels;  // As JSON.
};

template <typename Probability>
std::string scores_by_label(const Prediction& row, const Probability& probability) {
  std::vector<std::string> members;
  members.reserve(row.labels.size());
  for (size_t i = 0; i < row.labels.size(); ++i) {
    members.push_back(
        fmt::format("{}:{}", row.labels[i], static_cast<float>(probability(row.values[i]))));
  }
  return fmt::format("{{{}}}", fmt::join(members, ","));
}

std::string class_fields(const Prediction& row) {
  const double total = log_sum_exp(row.values);
  return fmt::format(R"("label":{},"scores":{})", row.labels[best_of(row.values)],
                     scores_by_label(row, [&](double logit) { return std::exp(logit - total); }));
}

std::string multi_label_fields(const Prediction& row) {
  std::vector<std::string_view> chosen;
  for (size_t i = 0; i < row.labels.size(); ++i) {
    if (is_on(row.values[i])) chosen.emplace_back(row.labels[i]);
  }
  return fmt::format(R"("labels":[{}],"scores":{})", fmt::join(chosen, ","),
                     scores_by_label(row, sigmoid));
}

std::string tag_fields(const Prediction& row) {
  const size_t width = row.labels.size();
  std::vector<std::string> words;
  std::vector<std::string_view> tags;
  for (const Word& word : row.example.words) {
    words.push_back(json_string(row.example.text_of(word)));
    if (word.token == kNoTarget) {
      tags.emplace_back("null");
    } else {
      tags.emplace_back(row.labels[best_of(row.values.subspan(word.token * width, width))]);
    }
  }
  return fmt::format(R"("words":[{}],"tags":[{}])", fmt::join(words, ","), fmt::join(tags, ","));
}

std::string score_field(const Prediction& row) {
  return fmt::format(R"("score":{})", row.values[0]);
}

std::string embedding_field(const Prediction& row) {
  return fmt::format(R"("embedding":[{}])", fmt::join(row.values, ","));
}

// What follows "row" on a task's lines.
struct LineForm {
  std::string_view task;
  std::string (*fields)(const Prediction&);
  std::string_view blank;  // For a row with no text.
};

const LineForm& line_form(const v1::PreparedJob& job) {
  static constexpr LineForm kForms[] = {
      {"classification", class_fields, R"("label":null,"scores":null)"},
      {"multi-label", multi_label_fields, R"("labels":null,"scores":null)"},
      {"token-classification", tag_fields, R"("words":null,"tags":null)"},
      {"regression", score_field, R"("score":null)"},
      {"embedding", embedding_field, R"("embedding":null)"}};
  for (const LineForm& form : kForms) {
    if (form.task == job.job().task()) return form;
  }
  fail(ErrorKind::kInternal, "{} has no predictions", job.job().task());
}

}  // namespace

PredictionWriter::PredictionWriter(const v1::PreparedJob& job, Sink sink)
    : job_(job), sink_(std::move(sink)) {
  for (const std::string& label : job.data().labels()) labels_.push_back(json_string(label));
}

void PredictionWriter::add(std::span<const BatchRow> rows, std::span<const Readout> readouts) {
  for (size_t i = 0; i < rows.size(); ++i) {
    const Example& example = rows[i].example;
    if (!std::ranges::all_of(readouts[i], [](float value) { return std::isfinite(value); })) {
      fail(ErrorKind::kDiverged,
           "the model's output for row {} is not finite; its weights may be damaged",
           example.input_row);
    }
    add_blank_rows_before(example.input_row);
    add_line(line_form(job_).fields({example, readouts[i], labels_}));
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
  while (next_row_ < row) add_line(line_form(job_).blank);
}

void PredictionWriter::flush() {
  if (!lines_.empty()) sink_(lines_);
  lines_.clear();
}

}  // namespace berth
