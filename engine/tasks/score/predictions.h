#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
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

// Makes what follows "row" on a task's lines.
class Predictor {
 public:
  virtual ~Predictor() = default;

  // Gives nothing while the file's row has more to come.
  virtual std::optional<std::string> fields(const Prediction& next) = 0;
  // For a row with no text.
  virtual std::string_view blank() const = 0;
};

// For a task that makes one row of each of the file's.
std::unique_ptr<Predictor> predict_each_row(std::string (*fields)(const Prediction&),
                                            std::string_view blank);

// In ASCII.
std::string json_string(std::string_view text);

// Throws kDiverged.
void require_finite(const Example& row, std::span<const float> output);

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
  std::unique_ptr<Predictor> predictor_;
  Sink sink_;
  std::vector<std::string> labels_;  // As JSON.
  std::string lines_;
  int64_t next_row_ = 0;
};

}  // namespace berth
