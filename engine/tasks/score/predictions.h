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
#include "engine/data/kept_columns.h"
#include "engine/tasks/objective.h"
#include "engine/tasks/score/prediction_table.h"

namespace berth {

struct Prediction {
  const Example& example;
  std::span<const float> values;
  std::span<const std::string> labels;  // As JSON.
  const v1::PreparedJob& job;

  // Whether the row is one of a training job's, and so is to show its own label too.
  bool has_truth() const { return job.purpose() == v1::PURPOSE_TRAIN; }
  // An object with a member for each label, or for the job's top_k.
  std::string scores_by_label(std::span<const float> scores) const;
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

// About the most that a file of them takes. 0 for a job that writes none.
int64_t predictions_disk_bytes(const v1::PreparedJob& job, int64_t embedding_size);

// Writes a line of JSON, in ASCII, or a row of CSV for each row of a data file. In a training job
// those are only the validation rows. docs/cli.md describes them.
class PredictionWriter {
 public:
  // Gets whole lines, with their line breaks.
  using Sink = std::function<void(std::string_view)>;

  // The job must outlive the writer.
  PredictionWriter(const v1::PreparedJob& job, const fs::path& tokens_dir, Sink sink);

  // The next rows that have text. Throws kDiverged if an output is not finite.
  void add(std::span<const BatchRow> rows, std::span<const RowOutput> outputs);
  void finish();

 private:
  void begin(std::string_view first_fields);
  std::string line_of(std::string_view kept, std::string_view fields) const;
  void add_line(std::string_view fields);
  void add_blank_rows_before(int64_t row);
  void flush();

  const v1::PreparedJob& job_;
  std::unique_ptr<Predictor> predictor_;
  Sink sink_;
  KeptColumnsReader kept_;
  // These two are as JSON.
  std::vector<std::string> labels_;
  std::vector<std::string> kept_names_;
  bool has_begun_ = false;
  std::optional<PredictionTable> table_;
  std::string lines_;
  int64_t next_row_ = 0;
};

}  // namespace berth
