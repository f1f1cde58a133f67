#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "berth/v1/job.pb.h"
#include "engine/tasks/objective.h"

namespace berth {

struct Prediction {
  const Example& example;
  std::span<const float> values;
  std::span<const std::string> labels;  // As JSON.

  // An object with a member for each label. `probability` is given its logit.
  std::string scores(const std::function<double(double)>& probability) const;
};

// What follows "row" on a task's lines.
struct PredictionForm {
  std::string (*fields)(const Prediction&) = nullptr;
  std::string_view blank;  // For a row with no text.
};

// In ASCII.
std::string json_string(std::string_view text);

// Writes one line of JSON, in ASCII, for each row of a data file. docs/cli.md describes them.
class PredictionWriter {
 public:
  // Gets whole lines, with their line breaks.
  using Sink = std::function<void(std::string_view)>;

  // The job must outlive the writer.
  PredictionWriter(const v1::PreparedJob& job, Sink sink);

  // The next rows that have text. Throws kDiverged if an output is not finite.
  void add(std::span<const BatchRow> rows, std::span<const RowOutput> outputs);
  void finish();

 private:
  void add_line(std::string_view fields);
  void add_blank_rows_before(int64_t row);
  void flush();

  const v1::PreparedJob& job_;
  const PredictionForm& form_;
  Sink sink_;
  std::vector<std::string> labels_;  // As JSON.
  std::string lines_;
  int64_t next_row_ = 0;
};

}  // namespace berth
