#ifndef BERTH_ENGINE_RUN_LOG_H_
#define BERTH_ENGINE_RUN_LOG_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "berth/v1/progress.pb.h"
#include "common/files.h"
#include "engine/rank.h"

namespace berth {

// The record of a run in its output folder: metrics.jsonl and evaluations.jsonl as it goes, and
// report.json at its end. docs/output.md describes them.
class RunLog {
 public:
  // The task must outlive the log.
  explicit RunLog(const RankTask& task);

  // Call for every step, logged or not.
  void add(const v1::StepProgress& step);
  void add(const v1::Evaluation& evaluation);

  // `peak_bytes` has one value for each rank.
  void write_report(const std::vector<int64_t>& peak_bytes) const;

 private:
  struct Totals {
    int64_t steps = 0;
    int64_t tokens = 0;
    double seconds = 0;
    double loss = 0;

    void add(const v1::StepProgress& step);
  };

  const RankTask& task_;
  File metrics_;
  std::optional<File> evaluations_;
  std::optional<v1::Evaluation> last_evaluation_;
  Totals since_last_line_;
  Totals whole_run_;
};

}  // namespace berth

#endif  // BERTH_ENGINE_RUN_LOG_H_
