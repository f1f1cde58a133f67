// The folder of checkpoints: what is in it, damage to it, and its versions.

#include "engine/hf/folder.h"
#include "engine/nn/model.h"
#include "engine/tasks/task.h"
#include "engine/train/checkpoint/store.h"
#include "tests/engine/checkpoint_runs.h"

namespace berth {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

void flip_bit(const fs::path& file, size_t byte, int bit = 0) {
  std::string bytes = read_file(file);
  bytes.at(byte) = static_cast<char>(bytes.at(byte) ^ (1 << bit));
  write_file(file, bytes);
}

// A job that was stopped after saving steps 3 and 4.
class CheckpointStore : public testing::Test {
 protected:
  CheckpointStore() {
    job_.spec().set_save_steps(3);
    job_.run({.stop_at = 4});
  }

  fs::path folder(int step) const {
    return job_.checkpoints() / fmt::format("checkpoint-{}", step);
  }

  SmallJob job_;
};

TEST_F(CheckpointStore, DescribesTheJobAsItsReportDoes) {
  const Checkpoint newest = newest_checkpoint(job_.checkpoints()).value();
  EXPECT_EQ(newest.folder, folder(4));
  EXPECT_EQ(newest.step, 4);
  EXPECT_EQ(newest.total_steps, SmallJob::kSteps);
  EXPECT_EQ(nlohmann::json::parse(newest.job), job_.run_unbroken().report.at("job"));
  EXPECT_EQ(newest.plan.precision(), "fp32");
  EXPECT_EQ(newest.plan.devices(0).planned_bytes(), 4 * kMiB);
  EXPECT_FALSE(newest_checkpoint(job_.checkpoints() / "absent").has_value());
}

TEST_F(CheckpointStore, HoldsAModelThatCanBeTrainedFrom) {
  job_.task().model_dir = folder(4);
  job_.task().job.set_model_config(read_file(folder(4) / kConfigFile));
  job_.task().job.add_head_rows(0);
  job_.task().job.add_head_rows(1);
  job_.spec().set_learning_rate(0);
  EXPECT_TRUE(job_.run_unbroken().weights_file == read_file(folder(4) / kWeightsFile));
}

TEST_F(CheckpointStore, FallsBackFromEachKindOfDamageToEachFile) {
  const std::map<std::string, void (*)(const fs::path&)> harms = {
      {"missing", [](const fs::path& file) { fs::remove(file); }},
      {"emptied", [](const fs::path& file) { fs::resize_file(file, 0); }},
      {"truncated", [](const fs::path& file) { fs::resize_file(file, fs::file_size(file) - 1); }},
      {"flipped", [](const fs::path& file) { flip_bit(file, fs::file_size(file) * 3 / 4); }}};
  const Outcome unbroken = job_.run_unbroken();
  const TempDir sound;
  fs::copy(job_.checkpoints(), sound.path(), fs::copy_options::recursive);
  ASSERT_EQ(std::distance(fs::directory_iterator(folder(4)), {}), 7);

  for (const auto& entry : fs::directory_iterator(sound.path() / "checkpoint-4")) {
    for (const auto& harm : harms) {
      const std::string name = entry.path().filename();
      SCOPED_TRACE(name + " " + harm.first);
      fs::remove_all(job_.checkpoints());
      fs::copy(sound.path(), job_.checkpoints(), fs::copy_options::recursive);
      harm.second(folder(4) / name);

      const Outcome outcome = job_.run();
      EXPECT_THAT(outcome.notes, ElementsAre(AllOf(HasSubstr("checkpoint-4"), HasSubstr(name))));
      EXPECT_EQ(outcome.resumed, 3);
      expect_identical(outcome, unbroken);
      EXPECT_THAT(job_.stored(), ElementsAre("checkpoint-3", "checkpoint-6"));
    }
  }
}

TEST_F(CheckpointStore, NoticesAFlippedBitAnywhereInAManifest) {
  const fs::path manifest = folder(4) / kManifestFile;
  for (size_t byte = 0; byte < fs::file_size(manifest); byte += 29) {
    flip_bit(manifest, byte, static_cast<int>(byte % 8));
    EXPECT_NE(read_manifest(folder(4), 4).damage, "") << "byte " << byte;
    flip_bit(manifest, byte, static_cast<int>(byte % 8));
  }
  EXPECT_EQ(find_damage(read_manifest(folder(4), 4)), "");
}

TEST_F(CheckpointStore, DoesNotTrustAFoldersName) {
  fs::rename(folder(3), folder(8));
  const Outcome outcome = job_.run();
  EXPECT_THAT(outcome.notes, ElementsAre(HasSubstr("checkpoint-8 (it holds step 3)")));
  EXPECT_EQ(outcome.resumed, 4);
}

TEST_F(CheckpointStore, KeepsEverythingWhenAllAreDamaged) {
  fs::remove(folder(3) / kManifestFile);
  flip_bit(folder(4) / kOptimizerFile, 9000);
  EXPECT_TRUE(failed(job_.run({.layout = {2, 1}}), ErrorKind::kBadInput,
                     {"checkpoint-3 (manifest.json is missing)",
                      "checkpoint-4 (optimizer.safetensors does not match", "--overwrite"}));
  EXPECT_THAT(job_.stored(), ElementsAre("checkpoint-3", "checkpoint-4"));
}

TEST_F(CheckpointStore, NeitherPassesOverNorRemovesANewerFormat) {
  write_file(folder(4) / kManifestFile, R"({"format_version": 2, "laid_out": "otherwise"})");
  fs::remove(folder(4) / kManifestHashFile);
  EXPECT_TRUE(failed(job_.run(), ErrorKind::kBadInput, {"checkpoint-4", "format 2", "upgrade"}));
  EXPECT_THROW(newest_checkpoint(job_.checkpoints()), Error);
  EXPECT_THROW(remove_checkpoints(job_.checkpoints()), Error);
  EXPECT_THAT(job_.stored(), ElementsAre("checkpoint-3", "checkpoint-4"));
}

TEST_F(CheckpointStore, RemovesOnlyWhatIsBerths) {
  fs::create_directory(folder(500));
  write_file(folder(500) / kWeightsFile, "Trainer's");
  write_file(job_.checkpoints() / "notes.txt", "mine");
  fs::copy(folder(3), job_.checkpoints() / "checkpoint-3-best");
  fs::create_directories(job_.checkpoints() / ".berth-checkpoint-abcdef" / "staged");
  fs::remove(folder(4) / kManifestFile);

  remove_checkpoints(job_.checkpoints());
  EXPECT_THAT(job_.stored(), ElementsAre("checkpoint-3-best", "checkpoint-500", "notes.txt"));
}

TEST_F(CheckpointStore, RemovesItsFolderOnceThatIsEmpty) {
  remove_checkpoints(job_.checkpoints());
  EXPECT_FALSE(fs::exists(job_.checkpoints()));
}

TEST(CheckpointDisk, CoversThoseKeptAndOneMore) {
  SmallJob job(/*width=*/256);
  job.spec().set_save_steps(1);
  job.run({.stop_at = 1, .arena_bytes = {32 * kMiB}});
  int64_t one = 0;
  for (const auto& file : fs::directory_iterator(job.checkpoints() / "checkpoint-1")) {
    one += static_cast<int64_t>(file.file_size());
  }
  v1::Plan plan;
  plan.set_steps(SmallJob::kSteps);
  plan.set_parameters(list_parameters(config_for_job(job.task().job)).counts().saved);
  EXPECT_GE(checkpoint_disk_bytes(job.spec(), plan), 3 * one);
  EXPECT_LE(checkpoint_disk_bytes(job.spec(), plan), 3 * (one + 5 * kMiB));
}

// The stored checkpoint is step 4 of this job on two replicas. It is never written again: a later
// format gets a folder and a test of its own.
TEST(CheckpointFormat, VersionOneStillResumes) {
  const SmallJob job(/*width=*/4);
  fs::create_directories(job.checkpoints());
  fs::copy(BERTH_CHECKPOINT_V1, job.checkpoints(), fs::copy_options::recursive);
  const Outcome outcome = job.run();
  EXPECT_EQ(outcome.resumed, 4);
  Outcome unbroken = job.run_unbroken();
  // Its one evaluation has the second class's F1, and does not say so. Nor did it rank the rows.
  for (const char* key : {"f1", "f1_average", "roc_auc", "average_precision"})
    unbroken.evaluations.front().erase(key);
  expect_matching(outcome, unbroken);
  // Its log has no figures for memory.
  EXPECT_THAT(outcome.page, testing::HasSubstr("training at step 2:"));
  EXPECT_THAT(outcome.page, testing::Not(testing::HasSubstr("peak so far at step 2:")));
  EXPECT_THAT(outcome.page, testing::HasSubstr("peak so far at step 6:"));
}

}  // namespace
}  // namespace berth
