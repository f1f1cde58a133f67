#include "tests/engine/counted_job.h"

#include <cuda_runtime.h>

#include <algorithm>
#include <future>

#include "engine/data/token_file.h"
#include "engine/hf/folder.h"
#include "engine/hf/safetensors.h"
#include "engine/nn/model.h"
#include "engine/plan/dry_run.h"
#include "engine/tasks/task.h"
#include "engine/tasks/tokenize.h"
#include "engine/train/rank.h"
#include "tests/engine/counting_backend.h"
#include "tests/engine/jobs.h"
#include "tests/engine/local_rendezvous.h"
#include "tests/engine/shim_ranks.h"
#include "tests/kernels/cuda_host.h"

namespace berth {
namespace {

int batches_of(const CountedJob& counted) {
  return static_cast<int>(ceil_div(counted.words, counted.words_in_batch));
}

v1::PreparedJob prepare_counted_job(const CountedJob& counted, const CountedLayout& layout) {
  std::vector<int> lengths;
  for (int batch = 0; batch < batches_of(counted); ++batch) {
    lengths.insert(lengths.end(), counted.lengths.begin(), counted.lengths.end());
  }
  v1::PreparedJob job = job_for(counted.config, static_cast<int>(counted.lengths.size()), lengths);
  if (counted.task != "classification") job.mutable_data()->clear_labels();
  v1::JobSpec& spec = *job.mutable_job();
  spec.set_task(counted.task);
  spec.set_dropout(counted.dropout);
  spec.set_precision("bf16");
  spec.set_shuffle(false);
  spec.set_max_steps(100);  // It is ended sooner, and so saves no model.
  spec.set_data_parallel(layout.data_parallel);
  spec.set_tensor_parallel(layout.tensor_parallel);
  spec.set_shard_optimizer(layout.shard_optimizer);
  spec.set_offload_optimizer(layout.offload_optimizer);
  spec.set_recompute(false);
  return job;
}

// The file is sparse.
void write_zero_weights(const fs::path& path, const ModelConfig& config) {
  const Parameters parameters = list_parameters(config);
  std::vector<StateTensor> tensors;
  int64_t bytes = 0;
  for (const NamedParameter& named : parameters.named()) {
    tensors.push_back({named.name, named.shape});
    bytes += named.rows() * named.cols() * size_of(DType::kF32);
  }
  write_file(path, safetensors_header(tensors));
  fs::resize_file(path, fs::file_size(path) + bytes);
}

// A batch's words are spread evenly over the data's, and those over the vocabulary.
void write_rows(const fs::path& path, const CountedJob& counted, int64_t vocabulary) {
  TokenFileWriter writer(path);
  for (int batch = 0; batch < batches_of(counted); ++batch) {
    int token = 0;
    for (const int length : counted.lengths) {
      std::vector<int32_t> ids(length);
      for (int32_t& id : ids) {
        const int word =
            (batch + token++ % counted.words_in_batch * batches_of(counted)) % counted.words;
        id = static_cast<int32_t>(word * vocabulary / counted.words);
      }
      writer.add({.ids = ids, .second_segment = length});
    }
  }
  writer.finish();
}

void run_counted_rank(const RankTask& task, ShimMode mode, Rendezvous& rendezvous,
                      const ProgressSink& progress) {
  const v1::Device& device = task.plan.devices(task.rank).device();
  const DeviceTraits traits = traits_of(device);
  shim_gpu_bytes = device.limit_bytes() + device.reserve_bytes();
  CountingBackend backend(open_cuda_host_backend(traits.compute_capability, traits.paths),
                          mode == ShimMode::kOnlyCounts ? 0 : INT64_MAX);
  const auto ranks = connect_shim_ranks(task, backend, rendezvous);
  run_rank(task, backend, *ranks, progress);
}

// What the first rank has done by the end of each of so many steps. If it `saves`, a checkpoint is
// begun after the first.
std::vector<test::GpuCounts> count_steps(const CountedJob& counted, const CountedLayout& layout,
                                         ShimMode mode, size_t steps, bool saves = false) {
  const TempDir inputs;
  const TempDir output;
  RankTask task{.job = prepare_counted_job(counted, layout),
                .model_dir = inputs.path(),
                .tokens_dir = inputs.path(),
                .output_dir = output.path()};
  if (saves) {
    task.job.mutable_job()->set_save_steps(1);
    task.checkpoint_dir = inputs.path() / "checkpoints";
  }
  std::vector<v1::Device> gpus =
      devices_of(fmt::format("{}xH100", layout.data_parallel * layout.tensor_parallel));
  for (v1::Device& gpu : gpus) gpu.add_paths_off("cudnn-attention");
  task.plan = plan_job(task.job, gpus);
  if (!task.plan.fits()) fail(ErrorKind::kInternal, "no fit: {}", task.plan.DebugString());
  write_zero_weights(inputs.path() / kWeightsFile, config_for_job(task.job));
  write_rows(inputs.path() / kTrainTokens, counted, config_for_job(task.job).vocab_size);

  struct Enough {};
  std::vector<test::GpuCounts> so_far;
  const ProgressSink note_counts = [&](const v1::Progress& progress) {
    if (progress.has_step()) so_far.push_back(test::gpu_counts());
    if (so_far.size() == steps) throw Enough();
  };
  LocalRendezvous rendezvous;
  std::vector<std::future<void>> ranks;
  for (task.rank = 0; task.rank < task.plan.devices_size(); ++task.rank) {
    ranks.push_back(std::async(
        std::launch::async, [&, task] { run_counted_rank(task, mode, rendezvous, note_counts); }));
  }
  try {
    ranks.front().get();
  } catch (const Enough&) {
    return so_far;  // The other ranks end for the loss of that one.
  }
  fail(ErrorKind::kInternal, "the job ended after {} steps", so_far.size());
}

}  // namespace

// Only after the first step do ranks vote outside the arena, where a vote survives the counting.
test::GpuCounts count_checkpoint(const CountedJob& counted, const CountedLayout& layout) {
  const auto up_to_second_step = [&](bool saves) {
    const auto so_far = count_steps(counted, layout, ShimMode::kOnlyCounts, /*steps=*/2, saves);
    return so_far.back() - so_far.front();
  };
  return up_to_second_step(/*saves=*/true) - up_to_second_step(/*saves=*/false);
}

test::GpuCounts count_steady_step(const CountedJob& counted, const CountedLayout& layout,
                                  ShimMode mode) {
  // The first step launches its ops one by one, and the second captures them.
  const size_t steps_to_settle = std::max(2, batches_of(counted));
  // An upload is cut in two where it meets the end of a segment of pinned memory. So that no figure
  // depends on where in its segment the loading left off, it is that of the step with fewest cuts.
  const size_t steps = steps_to_settle + (mode == ShimMode::kOnlyCounts ? 16 : 1);
  const std::vector<test::GpuCounts> so_far = count_steps(counted, layout, mode, steps);
  std::vector<test::GpuCounts> steady;
  for (size_t i = steps_to_settle; i < steps; ++i) steady.push_back(so_far.at(i) - so_far[i - 1]);
  return std::ranges::min(steady, {}, &test::GpuCounts::copies);
}

}  // namespace berth
