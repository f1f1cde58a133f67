// Keys that are mistyped or brought from Trainer. tests/e2e/test_guards.py tries all of Trainer's.

#include <fmt/format.h>

#include <random>
#include <set>

#include "engine/job/foreign_keys.h"
#include "engine/job/job_file.h"
#include "tests/input/job_fixture.h"

namespace berth {
namespace {

TEST_F(JobFileTest, TakesTrainersNamesForTheSameThings) {
  const v1::JobSpec ours = read("model: m\nmax_length: 64\nrecompute: true\nlabel_column: y");
  EXPECT_EQ(read("model_name_or_path: m\nmax_seq_length: 64\ngradient-checkpointing: true\n"
                 "label_column_name: y")
                .DebugString(),
            ours.DebugString());
  EXPECT_EQ(read("model: m\nmax_length: 64", {{"block_size", "32"}}).max_length(), 32);
  EXPECT_TRUE(refused("model: m\nmax_length: 8\nblock_size: 9", {"line 3", "block_size", "twice"}));
  EXPECT_TRUE(refused("model: m\nmax_seq_length: 1", {"line 2", "max_seq_length", "from 3"}));
}

TEST_F(JobFileTest, SaysAtOnceWhatToWriteForEachOtherName) {
  EXPECT_TRUE(
      refused("model: m\nfp16: true\nreport_to: [wandb]\nseed: 1\neval_strategy: epoch\n"
              "per_device_train_batch_size: 4\ntime_limit: 1h",
              {"5 keys", "line 2: fp16", "`precision: fp16`", "line 3: report_to",
               "line 5: eval_strategy", "`eval_steps`", "batch_size: 4", "--time-limit"}));
  EXPECT_TRUE(refused("model: m\ngradient_checkpointing_kwargs: {use_reentrant: false}",
                      {"line 2", "`recompute` has no options"}));
  EXPECT_TRUE(refused("model: m\nreport_too: none", {"report_too", "metrics.jsonl"}));
  EXPECT_TRUE(refused("model_name_or_pth: m", {"the nearest is model_name_or_path"}));
}

TEST_F(JobFileTest, ListsOnlyTheFirstOfManyUnknownKeys) {
  std::string text;
  for (int i = 0; i < 1000; ++i) text += fmt::format("k{}: 1\n", i);
  EXPECT_TRUE(refused(text, {"1000 keys", "line 40:", "and 960 more"}));
}

TEST(JobKeys, SuggestThemselvesAfterAnySlip) {
  std::mt19937 random(5);
  for (const JobKey& key : job_keys()) {
    std::array<std::string, 4> slips = {key.name, key.name, key.name, key.name};
    const size_t at = random() % key.name.size();
    slips[0].insert(at, "q");
    slips[1][at] = 'Q';
    slips[2][0] = static_cast<char>(std::toupper(key.name[0]));
    slips[3] += key.name.back();
    for (const std::string& slip : slips) {
      EXPECT_TRUE(refuses([&] { read_job({}, {{slip, "1"}}); }, {"the nearest is " + key.name}));
    }
  }
}

TEST(JobKeys, AreNeverForeignAndAreAllThatAdviceNames) {
  std::set<std::string, std::less<>> keys;
  for (const JobKey& key : job_keys()) keys.insert(key.name);
  for (const auto& [name, key] : key_synonyms()) {
    EXPECT_TRUE(!keys.contains(name) && keys.contains(key)) << name;
  }
  for (const auto& [name, advice] : foreign_key_advice()) {
    EXPECT_FALSE(keys.contains(name)) << name;
    for (size_t at = advice.find('`'); at != std::string_view::npos;
         at = advice.find('`', advice.find('`', at + 1) + 1)) {
      const auto word = advice.substr(at + 1, advice.find_first_of("`: ", at + 1) - at - 1);
      EXPECT_TRUE(keys.contains(word) || word == "berth" || word == "hf" || word == "causal-lm")
          << word;
    }
  }
}

}  // namespace
}  // namespace berth
