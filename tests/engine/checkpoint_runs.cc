#include "tests/engine/checkpoint_runs.h"

#include <algorithm>
#include <future>
#include <latch>
#include <random>
#include <sstream>
#include <thread>

#include "common/disk.h"
#include "engine/comm/gloo.h"
#include "engine/hf/folder.h"
#include "engine/job/resolve.h"
#include "engine/step/trainer.h"
#include "engine/tasks/task.h"
#include "engine/tasks/tokenize.h"
#include "kernels/cpu/backend.h"
#include "kernels/precision.h"
#include "tests/engine/counting_backend.h"
#include "tests/engine/jobs.h"
#include "tests/engine/local_rendezvous.h"
#include "tests/engine/random_weights.h"
#include "tests/kernels/cuda_host.h"

namespace berth {
namespace {

using nlohmann::json;

constexpr int kVocabulary = 11;
constexpr int kLongest = 8;
constexpr int kBatchSize = 12;

// The stored checkpoint of format 1 was trained on what this writes, so it must not change.
// The standard fixes mt19937's own numbers, though not its distributions'.
v1::LengthStats write_rows(const fs::path& path, int rows) {
  std::mt19937 random(rows);
  TokenFileWriter writer(path);
  std::vector<int> lengths;
  for (int row = 0; row < rows; ++row) {
    std::vector<int32_t> ids(3 + random() % (kLongest - 2));
    for (int32_t& id : ids) id = static_cast<int32_t>(1 + random() % (kVocabulary - 1));
    writer.add({.ids = ids, .second_segment = 2, .class_id = ids[0] % 2});
    lengths.push_back(static_cast<int>(ids.size()));
  }
  writer.finish();
  return stats_of(lengths);
}

// Stalls once, in its first download after `stall` is requested, and tells of each backward pass.
class WatchedBackend final : public CountingBackend {
 public:
  WatchedBackend(std::unique_ptr<Backend> real, std::stop_token stall,
                 std::function<void()> on_backward)
      : CountingBackend(std::move(real), INT64_MAX),
        stall_(std::move(stall)),
        on_backward_(std::move(on_backward)) {}

  void download(void* host, Tensor from) override {
    if (stall_.stop_requested()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1050));
      stall_ = {};
    }
    real_->download(host, from);
  }

  void enter(Phase phase) override {
    if (phase == Phase::kBackward) on_backward_();
    real_->enter(phase);
  }

 private:
  std::stop_token stall_;
  std::function<void()> on_backward_;
};

void lay_out(const RunOptions& options, v1::Plan& plan) {
  const TestLayout& layout = options.layout;
  const int64_t ample = (plan.precision() == "fp32" ? 4 : 6) * kMiB;  // cuBLASLt takes 4.
  plan.set_data_parallel(layout.replicas);
  plan.set_tensor_parallel(layout.shards);
  plan.set_shard_optimizer(layout.shard_optimizer);
  plan.set_offload_optimizer(layout.offload_optimizer);
  for (int rank = 0; rank < layout.replicas * layout.shards; ++rank) {
    v1::DevicePlan& device = *plan.add_devices();
    device.set_planned_bytes(options.arena_bytes.empty() ? ample : options.arena_bytes[rank]);
    if (layout.snapshot && rank < layout.shards) device.set_snapshot_bytes(1);  // Only as a flag.
    if (layout.offload_optimizer && plan.precision() != "fp32") device.set_host_bytes(kMiB);
    device.set_micro_batch_tokens(5 * kLongest);
    device.set_micro_batch_rows(kBatchSize);
    device.set_batch_share(static_cast<int32_t>(ceil_div(kBatchSize, layout.replicas)));
  }
}

void record(const v1::Progress& progress, Outcome& outcome) {
  if (progress.has_step()) outcome.trained.push_back(progress.step().step());
  if (progress.has_evaluation()) outcome.evaluated.push_back(progress.evaluation().step());
  if (progress.has_saved()) outcome.saved.push_back(progress.saved().step());
  if (progress.has_resumed()) outcome.resumed = progress.resumed().step();
  if (progress.has_note()) outcome.notes.push_back(progress.note());
}

std::vector<json> read_log(const fs::path& path) {
  std::vector<json> lines;
  std::istringstream text(read_file(path));
  for (std::string line; std::getline(text, line);) {
    lines.push_back(json::parse(line));
    for (const char* key : {"seconds", "planned_bytes"}) lines.back().erase(key);
  }
  return lines;
}

void read_result(const fs::path& folder, Outcome& outcome) {
  outcome.weights_file = read_file(folder / kWeightsFile);
  outcome.metrics = read_log(folder / "metrics.jsonl");
  outcome.evaluations = read_log(folder / "evaluations.jsonl");
  outcome.report = json::parse(read_file(folder / "report.json"));
  outcome.report.erase("seconds");
  outcome.page = read_file(folder / "report.html");
}

// How a rank ended, in a form that can be compared with another's.
std::string await_rank(std::future<RunEnd>& rank, Outcome& outcome) {
  try {
    outcome.end = rank.get();
    return outcome.end == RunEnd::kStopped ? "stopped" : "finished";
  } catch (const Error& error) {
    outcome.error = error;
    outcome.disk_was_full = is_disk_full(error);
    return error.what();
  }
}

Outcome run_task(RankTask task, const RunOptions& options) {
  const TempDir output;
  task.output_dir = output.path();
  lay_out(options, task.plan);
  const int size = task.plan.devices_size();

  Outcome outcome;
  std::stop_source stop;
  if (options.stop_at == 0) stop.request_stop();
  std::stop_source stall;
  // Ranks vote within a step, and once more after a run's first.
  const auto stop_if_due = [&] {
    if (!outcome.trained.empty() && outcome.trained.back() + 1 == options.stop_at) {
      stop.request_stop();
    }
  };
  const ProgressSink sink = [&](const v1::Progress& progress) {
    record(progress, outcome);
    if (progress.has_step() && progress.step().step() == options.stop_at) {
      stop.request_stop();
      if (options.slow_evaluation) stall.request_stop();
    }
    if (options.watch) options.watch(progress);
  };

  // No rank hangs up until all have ended.
  LocalRendezvous rendezvous;
  std::latch ended(size);
  std::vector<std::future<RunEnd>> ranks;
  for (task.rank = 0; task.rank < size; ++task.rank) {
    if (task.rank > 0) task.checkpoint_dir.clear();
    if (options.stop_at) {
      task.stop = task.rank == options.asked_rank ? stop.get_token() : std::stop_token();
    }
    ranks.push_back(std::async(std::launch::async, [&, task] {
      const DType compute_dtype = strategy_of(task.plan).compute_dtype;
      WatchedBackend backend(
          compute_dtype == DType::kF32
              ? open_cpu_backend(/*threads=*/1)
              : open_cuda_host_backend(precision_of(compute_dtype).oldest_capability),
          stall.get_token(), [&] {
            if (task.rank == 0) stop_if_due();
          });
      std::unique_ptr<Communicator> group = std::make_unique<SingleRank>();
      const std::unique_ptr<std::latch, void (*)(std::latch*)> await_others(
          &ended, [](std::latch* latch) { latch->arrive_and_wait(); });
      if (size > 1) {
        group = compute_dtype == DType::kF32
                    ? connect_gloo(task.host, task.rank, size, rendezvous)
                    : connect_stand_in_nccl(backend, task.rank, size, rendezvous);
      }
      return run_rank(task, backend, *group, sink);
    }));
  }
  for (std::future<RunEnd>& rank : ranks) rank.wait();
  const std::string first = await_rank(ranks[0], outcome);
  for (int rank = 1; rank < size; ++rank) EXPECT_EQ(await_rank(ranks[rank], outcome), first);
  if (outcome.end == RunEnd::kFinished) read_result(output.path(), outcome);
  return outcome;
}

void expect_near(const json& got, const json& wanted) {
  for (const auto& field : wanted.items()) {
    if (!field.value().is_number()) {
      EXPECT_EQ(got.at(field.key()), field.value());
      continue;
    }
    const double value = field.value();
    const double tolerance = field.key() == "grad_norm" ? 1e-4 * value : 1e-5;
    EXPECT_NEAR(got.at(field.key()).get<double>(), value, tolerance)
        << field.key() << " in " << got;
  }
}

}  // namespace

SmallJob::SmallJob(int width, int validation_rows) {
  v1::JobSpec job;
  job.set_model("model");
  job.set_batch_size(kBatchSize);
  job.set_learning_rate(0.02);
  job.set_warmup_steps(2);
  job.set_weight_decay(0.1);
  job.set_dropout(0.1);
  job.set_logging_steps(2);
  spec() = resolve_job(job);
  task_.job.set_model_config(fmt::format(
      R"({{"model_type": "bert", "vocab_size": {}, "max_position_embeddings": {},
          "num_hidden_layers": 1, "num_attention_heads": 2, "hidden_size": {},
          "intermediate_size": {}, "initializer_range": 0.3}})",
      kVocabulary, kLongest, width, width));
  v1::DataSummary& data = *task_.job.mutable_data();
  data.add_labels("even");
  data.add_labels("odd");
  data.set_train_rows(29);
  data.set_validation_rows(validation_rows);
  task_.input_hashes = {{"train_file", std::string(64, 'a')}};
  task_.plan.set_precision("fp32");

  task_.model_dir = task_.tokens_dir = fs::canonical(dir_.path());
  task_.checkpoint_dir = task_.model_dir / "out" / "checkpoints";
  *data.mutable_train_lengths() = write_rows(task_.tokens_dir / kTrainTokens, 29);
  *data.mutable_validation_lengths() =
      write_rows(task_.tokens_dir / kValidationTokens, validation_rows);
  write_random_weights(task_.model_dir / kWeightsFile, config_for_job(task_.job));
}

void SmallJob::keep_best(bool greater_is_better) {
  spec().set_eval_steps(1);
  spec().set_load_best_model_at_end(true);
  spec().set_metric_for_best_model("loss");
  spec().set_greater_is_better(greater_is_better);
}

std::vector<std::string> SmallJob::stored() const {
  std::vector<std::string> names;
  if (!fs::exists(checkpoints())) return names;
  for (const auto& entry : fs::directory_iterator(checkpoints())) {
    names.push_back(entry.path().filename());
  }
  std::sort(names.begin(), names.end());
  return names;
}

Outcome SmallJob::run(const RunOptions& options) const { return run_task(task_, options); }

Outcome SmallJob::run_unbroken(const TestLayout& layout) const {
  RankTask task = task_;
  task.checkpoint_dir.clear();
  return run_task(task, {.layout = layout});
}

void replace_manifest(const Checkpoint& checkpoint) {
  fs::remove(checkpoint.folder / kManifestFile);
  fs::remove(checkpoint.folder / kManifestHashFile);
  write_manifest(checkpoint);
}

testing::AssertionResult failed(const Outcome& outcome, ErrorKind kind,
                                const std::vector<std::string>& phrases) {
  if (!outcome.error) return testing::AssertionFailure() << "the run did not fail";
  const std::string message = outcome.error->what();
  bool as_wanted = outcome.error->kind() == kind;
  for (const std::string& phrase : phrases) as_wanted &= message.find(phrase) != std::string::npos;
  return testing::AssertionResult(as_wanted) << message;
}

void expect_identical(const Outcome& outcome, const Outcome& unbroken) {
  ASSERT_EQ(outcome.end, RunEnd::kFinished) << (outcome.error ? outcome.error->what() : "");
  EXPECT_TRUE(outcome.weights_file == unbroken.weights_file);
  EXPECT_EQ(outcome.metrics, unbroken.metrics);
  EXPECT_EQ(outcome.evaluations, unbroken.evaluations);
  EXPECT_EQ(outcome.report.dump(), unbroken.report.dump());
}

void expect_matching(const Outcome& outcome, const Outcome& unbroken) {
  ASSERT_EQ(outcome.end, RunEnd::kFinished) << (outcome.error ? outcome.error->what() : "");
  ASSERT_EQ(outcome.metrics.size(), unbroken.metrics.size());
  for (size_t i = 0; i < outcome.metrics.size(); ++i) {
    json whatever_the_plan = unbroken.metrics[i];
    whatever_the_plan.erase("peak_bytes");
    expect_near(outcome.metrics[i], whatever_the_plan);
  }
  ASSERT_EQ(outcome.evaluations.size(), unbroken.evaluations.size());
  for (size_t i = 0; i < outcome.evaluations.size(); ++i) {
    expect_near(outcome.evaluations[i], unbroken.evaluations[i]);
  }
  for (const char* key : {"steps", "tokens", "train_loss"}) {
    expect_near(outcome.report, {{key, unbroken.report.at(key)}});
  }
}

}  // namespace berth
