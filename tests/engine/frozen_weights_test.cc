// A result's frozen weights come from files that their owner may change while the job runs.

#include <functional>

#include "engine/hf/folder.h"
#include "engine/nn/model.h"
#include "engine/tasks/task.h"
#include "engine/train/result_size.h"
#include "tests/engine/checkpoint_runs.h"

namespace berth {
namespace {

class FrozenWeightsTest : public testing::Test {
 protected:
  FrozenWeightsTest() { job_.spec().set_lora_r(2); }

  Outcome run_with(const std::function<void()>& change) {
    return job_.run({.layout = {.shards = 2}, .watch = [&](const v1::Progress& progress) {
                       if (progress.step().step() == 2) change();
                     }});
  }

  SmallJob job_;
  fs::path file_ = job_.task().model_dir / kWeightsFile;
};

TEST_F(FrozenWeightsTest, MayBeRemoved) {
  const Outcome unbroken = job_.run_unbroken({.shards = 2});
  expect_identical(run_with([&] { fs::remove(file_); }), unbroken);
}

TEST_F(FrozenWeightsTest, ThatAreWrittenOverEndTheJobWithAllItsTrainingSaved) {
  const Outcome unbroken = job_.run_unbroken({.shards = 2});
  const std::string original = read_file(file_);
  std::string one_bit_off = original;
  one_bit_off[one_bit_off.size() - 1000] ^= 1;
  for (const std::string& other : {one_bit_off, std::string()}) {
    const Outcome spoiled =
        run_with([&] { File::overwrite(file_, std::ssize(other)).write(other); });
    EXPECT_TRUE(failed(spoiled, ErrorKind::kBadInput,
                       {kWeightsFile, "Put the model back", "resumes from step 9"}));
    write_file(file_, original);
    const Outcome rest = job_.run({.layout = {.shards = 2}});
    EXPECT_THAT(rest.trained, testing::IsEmpty());
    EXPECT_TRUE(rest.weights_file == unbroken.weights_file);
    fs::remove_all(job_.checkpoints());
  }
}

TEST(ResultSize, AsAWorkerKnowsItCountsTheBestWeightsAndTheAdapter) {
  for (const int rank : {0, 64}) {
    SmallJob job(/*width=*/256);
    job.keep_best(/*greater_is_better=*/false);
    job.spec().set_freeze_embeddings(true);
    job.spec().set_lora_r(rank);
    const v1::PreparedJob& prepared = job.task().job;
    const Parameters::Counts counts = list_parameters(config_for_job(prepared)).counts();
    v1::Plan plan;
    plan.set_parameters(counts.saved);
    plan.set_frozen_parameters(counts.frozen);
    plan.set_adapter_parameters(counts.adapters);
    const int64_t trained = 4 * counts.trained();
    const int64_t to_evaluate = result_size(prepared, plan, job.task().model_dir).evaluation;
    EXPECT_NEAR(result_bulk_bytes(prepared, plan) - to_evaluate,
                4 * plan.parameters() + (rank > 0 ? 2 : 1) * trained, 256 * kKiB);
  }
}

}  // namespace
}  // namespace berth
