#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "berth/v1/progress.pb.h"
#include "common/files.h"
#include "engine/report/evaluation.h"
#include "engine/train/checkpoint/manifest.h"
#include "engine/train/log_file.h"
#include "engine/train/rank.h"

namespace berth {

// Where a run's evaluations have got to. A step is 0 while there is none.
struct BestMetricState {
  int64_t evaluated_step = 0;
  // Only for a job with a metric_for_best_model: the first evaluation that no other has beaten, and
  // how many have come after it. For as long as the metric has been null, the last is the best.
  int64_t best_step = 0;
  int64_t since_best = 0;
  bool best_is_null = false;
};

// The record of a run in its output folder: metrics.jsonl and evaluations.jsonl as it goes, and
// report.json and report.html at its end. docs/output.md describes them.
class RunLog {
 public:
  struct Sums {
    int64_t steps = 0;
    int64_t tokens = 0;
    double seconds = 0;
    double loss = 0;

    void add(const v1::StepProgress& step);
  };

  // The task must outlive the log.
  explicit RunLog(const RankTask& task);

  // Call for every step, logged or not.
  void add(const v1::StepProgress& step);
  // That of step 0 is only for the report: it is in no log, and is never the best.
  void add(const v1::Evaluation& evaluation);
  // The most that each rank's arena has held since the ranks started.
  void add_peaks(const std::vector<int64_t>& peak_bytes);
  // The same of pinned memory, for a plan that has any.
  void set_host_peaks(std::vector<int64_t> bytes) { host_peak_bytes_ = std::move(bytes); }

  BestMetricState best_metric() const;
  // These four are for once the result is settled, and only if there are validation rows. A
  // checkpoint has no evaluation's details, so after a resume they may have to be found again.
  bool lacks_details() const;
  void set_details(const v1::Evaluation& of_result);
  v1::Evaluation result() const { return evaluation_from_json(evaluation_of_result()); }
  // A sentence each, on what training did to the main score and on classes that are never found.
  std::vector<std::string> describe_result() const;
  // The first step's. Call it once there is one.
  double first_loss() const { return first_loss_; }

  // Whether the best evaluation is from a checkpoint of 0.4.0, some of whose scores meant something
  // else. If so, one of the other two must be called before the next evaluation is added.
  bool best_is_outdated() const { return best_is_outdated_; }
  // With the same weights' evaluation.
  void replace_best(const v1::Evaluation& evaluation);
  // For want of those weights. Patience then starts again, unless the metric is as it was.
  void doubt_best();

  // A checkpoint takes the logs as files, and all else that is known so far as its `totals`.
  std::vector<std::pair<std::string, LogFile::Prefix>> logs_by_name() const;
  std::string totals() const;
  // Makes a log that is still empty what it was when the checkpoint was saved.
  void restore(const Checkpoint& checkpoint);

  // Of both logs, without the lines that wait for room.
  int64_t written_bytes() const;
  // After the last step. If it throws DiskFull, it may be called again, or else trim_logs().
  void complete_logs();
  void trim_logs();
  // Once the model and the logs are saved: writes the page, the model card and a draft of the
  // report.
  void draft_report(bool stopped_early) const;
  // A folder with a report is a finished result, so this comes last.
  void publish_report() const;

 private:
  // Gives the last step its line, unless it has one. An early stop may fall on any step.
  void log_last_step();
  const nlohmann::ordered_json& evaluation_of_result() const;
  nlohmann::ordered_json detailed_result() const;
  LogFile& evaluations();

  const RankTask& task_;
  LogFile metrics_;
  std::optional<LogFile> evaluations_;
  // As the logs and a checkpoint's totals have them. Each is null while there is none.
  nlohmann::ordered_json last_step_;
  nlohmann::ordered_json first_evaluation_;  // Before training.
  nlohmann::ordered_json last_evaluation_;
  nlohmann::ordered_json best_evaluation_;
  // The latest evaluation that could be the result's, whole, if this process made it.
  std::optional<v1::Evaluation> detailed_;
  int64_t since_best_ = 0;
  bool best_is_outdated_ = false;
  double first_loss_ = 0;
  Sums since_last_line_;
  Sums whole_run_;
  std::vector<int64_t> peak_bytes_;
  std::vector<int64_t> host_peak_bytes_;
};

}  // namespace berth
