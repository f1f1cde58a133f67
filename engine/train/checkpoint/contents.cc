#include "engine/train/checkpoint/contents.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "common/artifact_store.h"
#include "engine/job/record.h"
#include "engine/tasks/score/scorer.h"
#include "engine/tasks/task.h"
#include "engine/train/adapter_files.h"
#include "engine/train/checkpoint/state_file.h"
#include "engine/train/checkpoint/store.h"
#include "engine/train/model_saver.h"

namespace berth {
namespace {

constexpr float kLargestFp16 = 65504;

// A step's loss is from before its update, so nothing has yet vouched for what the update left.
void require_finite(int64_t step, const std::string& name, std::span<const float> piece) {
  if (all_finite(piece)) return;
  fail(ErrorKind::kDiverged,
       "training diverged at step {}: {} is not finite; try a lower learning_rate", step, name);
}

// No step could follow such weights, so they must not take the place of an earlier checkpoint.
void require_fp16_range(int64_t step, const std::string& name, std::span<const float> piece) {
  if (std::ranges::all_of(piece, [](float x) { return std::abs(x) <= kLargestFp16; })) return;
  fail(ErrorKind::kDiverged,
       "training diverged at step {}: {} is too large for fp16; try a lower learning_rate", step,
       name);
}

// Links the files of `from` that are not its `own` and that `to` lacks, the job's settings last.
void link_furnishings(const fs::path& from, const fs::path& to, const std::set<std::string>& own) {
  std::vector<std::string> names = artifact_names_in(from);
  std::ranges::stable_partition(names, [](auto& name) { return !name.ends_with("_job.json"); });
  for (const std::string& name : names) {
    if (own.contains(name) || fs::exists(to / name)) continue;
    std::error_code no_links;
    fs::create_hard_link(from / name, make_place_for(to, name), no_links);
    if (no_links) copy_contents(from / name, to / name);
    File::open(to / name).sync();
  }
}

// Gives a checkpoint the tokenizer, any frozen weights and the job's settings, which make a model
// of it. They are written once, and later checkpoints share them. Training can carry on without
// them, so no failure here is the checkpoint's.
void furnish_checkpoint(const RankTask& task, const fs::path& folder) {
  const std::vector<std::string> before = artifact_names_in(folder);
  try {
    const std::optional<Checkpoint> last = newest_checkpoint(task.checkpoint_dir);
    if (last && fs::exists(last->folder / job_settings_file(last->folder))) {
      std::set<std::string> own = {kManifestFile, kManifestHashFile};
      for (const CheckpointFile& file : last->files) own.insert(file.name);
      return link_furnishings(last->folder, folder, own);
    }
    const TempDir description(folder.parent_path(), "description-");
    describe_unfinished_model(task, description.path());
    link_furnishings(description.path(), folder, {});
  } catch (const std::exception&) {
    for (const std::string& name : artifact_names_in(folder)) {
      if (std::ranges::count(before, name) == 0) fs::remove(folder / name);
    }
  }
}

}  // namespace

std::optional<WorkFailure> write_checkpoint(const RankTask& task, const Trainer& trainer,
                                            const CheckpointContents& contents,
                                            const StateExport& tensors) {
  using Best = CheckpointContents::Best;
  std::optional<CheckpointWriter> writer;
  FirstRankWork on_disk(trainer.groups().all);
  on_disk([&] { writer.emplace(task.checkpoint_dir); });
  const std::array always = state_files(trainer);
  std::vector<StateFile> files(always.begin(), always.end());
  if (contents.best == Best::kTrainer) files.push_back({StatePart::kWeights, kBestWeightsFile});
  for (const StateFile& file : files) {
    on_disk([&] {
      writer->begin_file(file.name);
      writer->write(safetensors_header(list_stored_state(trainer, file.part)));
    });
    tensors(file.part, [&](const std::string& name, std::span<const float> piece) {
      on_disk([&] {
        require_finite(contents.step, name, piece);
        if (contents.loss_scale && file.part == StatePart::kWeights)
          require_fp16_range(contents.step, name, piece);
        writer->write({reinterpret_cast<const char*>(piece.data()), piece.size_bytes()});
      });
    });
  }
  on_disk([&] {
    const bool is_adapter = trainer.model().config().lora.has_value();
    if (is_adapter) {
      writer->begin_file(kAdapterFile);
      writer->write(adapter_config_json(task.job, TiedDecoder::kLeftOut));
    }
    writer->begin_file(is_adapter ? kTrainedConfigFile : kConfigFile);
    writer->write(finetuned_config_json(task.job));
    for (const auto& [name, log] : contents.logs) {
      writer->begin_file(name);
      log.read([&](std::string_view piece) { writer->write(piece); });
    }
    if (contents.best == Best::kOutputFolder) writer->copy_file(task.output_dir / kBestWeightsFile);
    if (task.furnishes_checkpoints) furnish_checkpoint(task, writer->folder());
    writer->publish({.step = contents.step,
                     .total_steps = contents.total_steps,
                     .job = job_record(task.job.job(), task.input_hashes, task.began_in),
                     .plan = publishable_plan(task.plan, task.job),
                     .loss_scale = contents.loss_scale,
                     .totals = contents.totals});
  });
  return on_disk.failure();
}

}  // namespace berth
