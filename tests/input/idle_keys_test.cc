// No value of a job is dropped, and none is taken that would have no effect.

#include <fmt/format.h>

#include "engine/job/job_file.h"
#include "tests/input/job_fixture.h"

namespace berth {
namespace {

TEST(JobFlags, OfOneValueRefuseASecond) {
  for (const JobKey& key : job_keys()) {
    if (key.field->is_repeated() || key.name.ends_with("_file")) continue;
    const JobFlags flags = {{key.name, "1"}, {key.name, "0"}};
    EXPECT_TRUE(refuses([&] { read_job({}, flags); }, {key.name, "takes one value"}));
  }
  const auto twice = [](const char* one, const char* other) {
    return [=] { read_job({}, {{one, "8"}, {other, "9"}}); };
  };
  EXPECT_TRUE(refuses(twice("max-length", "block_size"), {"max_length", "\"8\" and \"9\""}));
  EXPECT_TRUE(refuses(twice("label_column", "label_column_name"), {"label_columns"}));
}

TEST_F(JobFileTest, TakesMarkersOrSaysToQuoteThem) {
  EXPECT_THAT(read("model: m\nignore_labels: [-1, NA, 'null']").ignore_labels(),
              testing::ElementsAre("-1", "NA", "null"));
  EXPECT_TRUE(refused("model: m\nignore_labels: [-1, NA, null]", {"line 2", "quotes"}));
  EXPECT_TRUE(refused("model: m\nignore_labels: #N/A", {"line 2", "quotes"}));
  EXPECT_TRUE(refused("model: m\nlabel_column: [a, b]", {"line 2", "label_columns"}));
  EXPECT_TRUE(read("model: m\nignore_labels: NA", {{"ignore_labels", ""}}).ignore_labels().empty());
}

TEST_F(JobFileTest, RefusesAKeyWithNoEffectUnlessAFlagHasMadeItSo) {
  const struct {
    const char* idle;
    const char* needs;  // With this line too, the job is sound.
    std::pair<std::string, std::string> cause;
  } kCases[] = {
      {"warmup_steps: 5", "", {"lr_scheduler_type", "constant"}},
      {"warmup_ratio: 0.1", "", {"lr_scheduler_type", "constant"}},
      {"warmup_ratio: 0.1", "", {"warmup_steps", "5"}},
      {"num_cycles: 2", "lr_scheduler_type: cosine_with_restarts", {"lr_scheduler_type", "cosine"}},
      {"eval_steps: 5", "validation_file: v", {"validation_file", ""}},
      {"data_seed: 1", "validation_split: 0.1", {"validation_split", "0"}},
      {"validation_split_by: row", "validation_split: 0.1", {"validation_split", "0"}},
      {"lora_alpha: 16", "lora_r: 8", {"lora_r", "0"}},
      {"lora_dropout: 0.1", "lora_r: 8", {"lora_r", "0"}},
      {"freeze_embeddings: false", "", {"lora_r", "8"}},
      {"head: new", "", {"task", "embedding"}},
      {"head: keep", "", {"task", "causal-lm"}}};
  for (const auto& [idle, needs, cause] : kCases) {
    const std::string line = idle;
    const std::string key = line.substr(0, line.find(':'));
    const std::string base = "model: m\ntrain_file: t\n";
    const std::string sound = fmt::format("{}{}\n{}", base, line, needs);
    EXPECT_NO_THROW(read(sound)) << line;
    EXPECT_TRUE(refused(fmt::format("{}{}\n{}: {}", base, line, cause.first, cause.second),
                        {"line 3: " + key + " has no effect"}));
    EXPECT_EQ(read(sound, {cause}).DebugString(), read(base, {cause}).DebugString());
    const JobFlags both = {cause, {key, line.substr(key.size() + 2)}};
    EXPECT_TRUE(refuses([&] { read(base, both); }, {key + " has no effect"}));
  }
  EXPECT_TRUE(refused("model: m\nlearning_rate: 0", {"line 2", "nothing would be learned"}));
}

TEST_F(JobFileTest, SuggestsOnlyWhatIsClose) {
  for (const char* key : {"quantize", "temperature", "do_sample"}) {
    EXPECT_TRUE(refused(fmt::format("model: m\n{}: 1", key), {"`berth train --help` lists"}));
  }
  EXPECT_TRUE(refused("model: m\ntaks: ner", {"the nearest is task"}));
  for (const char* loss : {"GISTEmbedLoss", "ContrastiveTensionLossInBatchNegatives"}) {
    EXPECT_TRUE(
        refused(fmt::format("model: m\ntask: embedding\nloss: {}", loss), {"not supported"}));
  }
  EXPECT_TRUE(refused("model: m\ntask: embedding\nloss: MatryoshkaLoss", {"matryoshka_dims"}));
  EXPECT_TRUE(refused("model: m\ntask: embedding\nloss: cosign", {"not a known value"}));
  EXPECT_TRUE(
      refused("model: m\nseed: [1", {"line 2", "\"seed\" opens a list that is not closed"}));
}

}  // namespace
}  // namespace berth
