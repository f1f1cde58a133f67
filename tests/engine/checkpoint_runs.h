#pragma once

// A tiny job that runs through the real engine, ranks as threads, and can be stopped at will.
// In fp32 its devices are CPUs, and otherwise the oldest GPUs that would do, on the host shim.

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "common/error.h"
#include "common/units.h"
#include "engine/train/checkpoint/manifest.h"
#include "engine/train/rank.h"

namespace berth {

struct TestLayout {
  int replicas = 1;
  int shards = 1;
  bool shard_optimizer = false;
  bool snapshot = false;
  bool offload_optimizer = false;
};

struct RunOptions {
  TestLayout layout;
  // One rank is asked to stop during this step or, if it is 0, from the start.
  std::optional<int64_t> stop_at;
  int asked_rank = 0;
  // Makes the first batch to be evaluated after that step take over a second.
  bool slow_evaluation = false;
  // Sees each event after any stop has been asked for.
  ProgressSink watch;
  // Each rank's arena. By default it is ample.
  std::vector<int64_t> arena_bytes;
};

// What a run did, and what it left in its output folder.
// NOLINTNEXTLINE(bugprone-exception-escape): json's own constructor trips this check.
struct Outcome {
  std::optional<RunEnd> end;  // Every rank's, unless they all threw `error`.
  std::optional<Error> error;
  bool disk_was_full = false;
  int64_t resumed = 0;
  std::vector<int64_t> trained;
  std::vector<int64_t> evaluated;
  std::vector<int64_t> saved;
  std::vector<std::string> notes;

  // The rest is set if it finished. The logs and the report lack their times, and the logs
  // the arena's size.
  std::string weights_file;
  std::vector<nlohmann::json> metrics;
  std::vector<nlohmann::json> evaluations;
  nlohmann::json report;
  std::string page;
};

// Three epochs of three steps, with batches of 12, 12 and 5, dropout, a warm-up and weight decay.
// Every other step is logged, and each epoch is evaluated in two batches.
class SmallJob {
 public:
  static constexpr int64_t kSteps = 9;

  explicit SmallJob(int width = 8, int validation_rows = 13);

  v1::JobSpec& spec() { return *task_.job.mutable_job(); }
  RankTask& task() { return task_; }
  // Evaluates every step, and keeps the best model by its loss. That falls on the whole, so asking
  // for the highest makes an early step the best.
  void keep_best(bool greater_is_better);
  const fs::path& checkpoints() const { return task_.checkpoint_dir; }
  // The names in that folder, hidden ones too, sorted.
  std::vector<std::string> stored() const;

  Outcome run(const RunOptions& options = {}) const;
  // On the same job, but keeping no checkpoints.
  Outcome run_unbroken(const TestLayout& layout = {}) const;

 private:
  TempDir dir_;
  RankTask task_;
};

// Makes the checkpoint's folder say what the struct does.
void replace_manifest(const Checkpoint& checkpoint);

// Whether the run failed in that way, with all those phrases in its message.
testing::AssertionResult failed(const Outcome& outcome, ErrorKind kind,
                                const std::vector<std::string>& phrases);

// The same weights bit for bit, and the same logs and report.
void expect_identical(const Outcome& outcome, const Outcome& unbroken);
// The same steps on the same rows, and the same numbers but for rounding.
void expect_matching(const Outcome& outcome, const Outcome& unbroken);

}  // namespace berth
