#include <google/protobuf/util/json_util.h>

#include <cmath>
#include <random>

#include "engine/job/cadence.h"
#include "engine/job/job_file.h"
#include "engine/job/resolve.h"
#include "tests/input/job_fixture.h"

namespace berth {
namespace {

using testing::ElementsAre;

TEST_F(JobFileTest, FillsInDefaults) {
  const v1::JobSpec job = read("model: a/b");
  EXPECT_EQ(job.ShortDebugString(),
            R"(model: "a/b" head: "auto" task: "classification" format: "auto" batch_size: 32 )"
            R"(num_train_epochs: 3 learning_rate: 5e-05 lr_scheduler_type: "linear" )"
            R"(warmup_steps: 0 warmup_ratio: 0 weight_decay: 0 max_grad_norm: 1 optim: "adamw" )"
            R"(adam_beta1: 0.9 adam_beta2: 0.999 adam_epsilon: 1e-08 seed: 42 shuffle: true )"
            R"(precision: "auto" logging_steps: 10)");
}

TEST_F(JobFileTest, ResolvesToCanonicalSpellingsOnce) {
  const v1::JobSpec job = read(
      "model: m\noptim: adamw_torch_fused\nlr_scheduler_type: Inverse-Sqrt\nmax_steps: -1\n"
      "delimiter: tab\nquoting: false\nformat: tsv\n");
  EXPECT_EQ(job.optim(), "adamw");
  EXPECT_EQ(job.lr_scheduler_type(), "inverse_sqrt");
  EXPECT_FALSE(job.has_max_steps());
  EXPECT_EQ(job.delimiter(), "\t");
  EXPECT_EQ(job.quoting(), "none");
  EXPECT_EQ(job.format(), "table");
  EXPECT_EQ(resolve_job(job).DebugString(), job.DebugString());
}

TEST_F(JobFileTest, ReadsOneJobInManySpellings) {
  const v1::JobSpec plain = read(
      "model: m\nlearning_rate: 0.00002\nmax_steps: 1000\ntext_columns: [\"1\"]\nshuffle: false");
  ASSERT_EQ(plain.learning_rate(), 2e-5);
  for (const char* text : {
           "\xEF\xBB\xBFmodel: m\r\nlearning-rate: 2e-5\r\nmax_steps: 1e3\r\ntext_columns: 1\r\n"
           "shuffle: No\r\n",
           "---\n# A comment.\nmodel: 'm'\nlearning_rate: \"2E-5\"\nmax_steps: 1_000\n"
           "text_columns:\n  - 1\nshuffle: off\nvalidation_file:\n---\n",
           "{\n\t\"model\":\"m\",\n\t\"learning_rate\":2e-05,\"max_steps\":1000.0,\n"
           "\t\"text_columns\":[1],\"shuffle\":false,\"dropout\":null\n}\n",
       }) {
    EXPECT_EQ(read(text).DebugString(), plain.DebugString()) << text;
  }
}

TEST_F(JobFileTest, ChecksPriorityAndPool) {
  const v1::JobSpec job = read("model: m\npriority: -3\npool: a100.eu-1");
  EXPECT_EQ(job.priority(), -3);
  EXPECT_EQ(job.pool(), "a100.eu-1");
  EXPECT_FALSE(read("model: m\npool: ''").has_pool());
  EXPECT_TRUE(refused("model: m\npriority: 1000001", {"line 2", "priority"}));
  EXPECT_TRUE(refused("model: m\npool: two words", {"line 2", "pool", "two words"}));
  EXPECT_TRUE(refused("model: m\npool: " + std::string(64, 'p'), {"pool", "63"}));
}

TEST_F(JobFileTest, KeepsLabelsAsWritten) {
  EXPECT_THAT(read("model: m\nlabels: [no, yes, 010]").labels(), ElementsAre("no", "yes", "010"));
  EXPECT_THAT(read(R"({"model": "m", "labels": ["\ud83d\ude00", "\\ud83d\\ude00"]})").labels(),
              ElementsAre("😀", "\\ud83d\\ude00"));
}

TEST_F(JobFileTest, ReadsBackAnyJobThatProtobufPrints) {
  constexpr std::array kParts = {"\"", "'",  "\\",     "\t",     "\x1b", ": ", " #", "- ", "[",
                                 "é",  "😀", "\u2028", "\u0085", "null", "~",  "*a", "1e3"};
  std::mt19937_64 random(6);
  const auto text = [&] {
    std::string joined;
    for (int i = 0; i < 4; ++i) joined += kParts.at(random() % kParts.size());
    return joined;
  };
  for (int trial = 0; trial < 100; ++trial) {
    v1::JobSpec job;
    job.set_model("a/b");
    job.set_run_name(text());
    job.set_label_column(text());
    job.add_labels(text() + "0");
    job.add_labels(text() + "1");
    job.set_seed(static_cast<int64_t>(random() >> 1));
    job.set_learning_rate(std::ldexp(static_cast<double>(random()), -64 - trial));
    job.set_shuffle(random() % 2 == 0);
    google::protobuf::util::JsonPrintOptions options;
    options.preserve_proto_field_names = true;
    options.add_whitespace = trial % 2 == 0;
    std::string json;
    ASSERT_TRUE(MessageToJsonString(job, &json, options).ok());
    ASSERT_EQ(read(json).DebugString(), resolve_job(job).DebugString()) << json;
    fs::remove(folder() / "job.yaml");  // Writing over a file would wait for the disk.
  }
}

TEST_F(JobFileTest, FlagsOverrideTheFile) {
  const v1::JobSpec job =
      read("model: m\nseed: 1\ntext_columns: [a, b]\nvalidation_file: v.csv",
           {{"text-columns", "c"}, {"seed", "2"}, {"text_columns", "d"}, {"validation_file", ""}});
  EXPECT_EQ(job.seed(), 2);
  EXPECT_THAT(job.text_columns(), ElementsAre("c", "d"));
  EXPECT_FALSE(job.has_validation_file());
}

TEST_F(JobFileTest, PathsStartFromWhereTheyWereWritten) {
  const v1::JobSpec job = read("model: owner/name\ntrain_file: ./data/t.csv\noutput_dir: out/",
                               {{"validation_file", "v.csv"}});
  EXPECT_EQ(job.model(), "owner/name");
  EXPECT_EQ(job.train_file(), folder() / "data/t.csv");
  EXPECT_EQ(job.output_dir(), folder() / "out");
  EXPECT_EQ(job.validation_file(), fs::current_path() / "v.csv");

  fs::create_directories(folder() / "owner/name");
  EXPECT_EQ(read("model: owner/name").model(), folder() / "owner/name");
  EXPECT_EQ(read("model: ./absent").model(), folder() / "absent");
}

TEST_F(JobFileTest, NamesTheKeyAndItsLine) {
  EXPECT_TRUE(refused("model: m\n\nlerning_rate: 1", {"line 3", "lerning_rate", "learning_rate"}));
  EXPECT_TRUE(refused("model: m\nmax_steps: 1\nmax-steps: 2", {"line 3", "max_steps", "twice"}));
  EXPECT_TRUE(refused("model: m\nbatch_size: 1048577", {"line 2", "batch_size", "1048576"}));
  for (const std::string_view line : {"batch_size: 0",
                                      "batch_size: 2.5",
                                      "batch_size: 4294967297",
                                      "batch_size: [1]",
                                      "learning_rate: .nan",
                                      "learning_rate: inf",
                                      "learning_rate: -1",
                                      "learning_rate: 1,5",
                                      "dropout: 1",
                                      "adam_beta2: 1",
                                      "adam_epsilon: 0",
                                      "warmup_ratio: 10",
                                      "warmup_steps: 1.5",
                                      "logging_steps: 0",
                                      "save_steps: 0",
                                      "save_steps: 2.5",
                                      "save_minutes: 0",
                                      "save_total_limit: 0",
                                      "save_total_limit: 1001",
                                      "num_train_epochs: 0",
                                      "shuffle: maybe",
                                      "task: clasification",
                                      "delimiter: ab",
                                      "text_columns: [a, b, c]",
                                      "labels: a",
                                      "labels: [a, null]",
                                      "seed: -1",
                                      "run_name: \xFF",
                                      "seed: {a: 1}"}) {
    EXPECT_TRUE(refused(fmt::format("model: m\n{}\n", line),
                        {"job.yaml, line 2", line.substr(0, line.find(':'))}))
        << line;
  }
  EXPECT_TRUE(refused("seed: 1", {"model is missing"}));
}

TEST_F(JobFileTest, SavesAtTheDefaultCadenceUnlessTold) {
  const SavePolicy unset = save_policy(read("model: m"), /*total_steps=*/2000);
  EXPECT_EQ(unset.every_steps, 2000);
  EXPECT_EQ(unset.every_minutes, 10);
  EXPECT_EQ(unset.keep, 2);

  const SavePolicy given = save_policy(
      read("model: m\nsave_steps: 0.25\nsave_minutes: 0.5", {{"save-total-limit", "7"}}), 10);
  EXPECT_EQ(given.every_steps, 3);  // Trainer rounds a share up.
  EXPECT_EQ(given.every_minutes, 0.5);
  EXPECT_EQ(given.keep, 7);
}

TEST_F(JobFileTest, ShowsTheBatchSizeToWrite) {
  EXPECT_TRUE(refused("model: m\nper_device_train_batch_size: 16\ngradient_accumulation_steps: 4",
                      {"line 2", "batch_size: 64"}));
  EXPECT_TRUE(refused("batch_size: 6\ngradient_accumulation_steps: 2", {"batch_size: 12"}));
  EXPECT_TRUE(
      refuses([] { read_job({}, {{"per-device-train-batch-size", "4"}}); }, {"batch_size: 4"}));
}

TEST_F(JobFileTest, RefusesWhatIsNotOneFlatMapping) {
  EXPECT_TRUE(refused("- model", {"line 1"}));
  EXPECT_TRUE(refused("model=m", {"line 1"}));
  EXPECT_TRUE(refused(",", {"line 1"}));
  EXPECT_TRUE(refused("model: m\n---\nseed: 1", {"line 3"}));
  EXPECT_TRUE(refused("model: m\nlabels: [a, b\n", {"line 2", "bracket"}));
  EXPECT_TRUE(refused("model: m\nrun_name: \"open\nseed: 1\n", {"not valid YAML"}));
  EXPECT_TRUE(refused("labels: " + std::string(100000, '['), {"line 1"}));
  EXPECT_TRUE(refused(std::string(2 << 20, '#'), {"too large"}));
}

TEST_F(JobFileTest, ShowsTheLineOfASlip) {
  for (const auto* text : {"seed: 1\nmodel:m\nmax_steps: 2", "seed: 1\nmodel:\u00a0m\nmax_steps: 2",
                           "seed: 1\nmodel:m", "# A job.\nmodel = \"m\"\nseed = 1"}) {
    EXPECT_TRUE(refused(text, {"line 2", "a colon and an ordinary space"})) << text;
  }
  EXPECT_TRUE(refused("```yaml\nmodel: m\n```", {"line 1", "```yaml"}));
  EXPECT_TRUE(refused("{\n  // Why.\n  \"model\": \"m\"\n}", {"line 2", "comment starts with #"}));
  EXPECT_TRUE(
      refused("model: m\r\ndelimiter: ,\r\nseed: 1", {"line 2", "punctuation is in quotes"}));
  EXPECT_TRUE(refused("model: m\ntext_columns: #1 String\nseed: 1", {"line 2", "#1 String"}));
  EXPECT_FALSE(read("model: m\nlabel_column:  # Inferred.").has_label_column());
}

TEST_F(JobFileTest, TakesABarePipeForItself) {
  const v1::JobSpec job = read("model: m\ntask: multi-label\nlabel_separator: |\ndelimiter: |");
  EXPECT_EQ(job.label_separator(), "|");
  EXPECT_EQ(job.delimiter(), "|");
}

TEST_F(JobFileTest, ReadsUtf16AsPowerShellWritesIt) {
  std::string wide = "\xFF\xFE";
  for (const char letter : std::string("model: m\r\nseed: 7\r\n")) wide += {letter, '\0'};
  EXPECT_EQ(read(wide).seed(), 7);
}

TEST(ResolveJob, RefusesNanInEveryRealKey) {
  const google::protobuf::Descriptor& spec = *v1::JobSpec::descriptor();
  for (int i = 0; i < spec.field_count(); ++i) {
    if (spec.field(i)->cpp_type() != google::protobuf::FieldDescriptor::CPPTYPE_DOUBLE) continue;
    if (spec.field(i)->is_repeated()) continue;
    for (const double value : {NAN, INFINITY, -INFINITY}) {
      v1::JobSpec job;
      job.set_model("m");
      v1::JobSpec::GetReflection()->SetDouble(&job, spec.field(i), value);
      EXPECT_TRUE(refuses([&] { resolve_job(job); }, {spec.field(i)->name()}));
    }
  }
}

TEST(ResolveJob, RefusesKeysFromANewerClient) {
  v1::JobSpec job;
  job.set_model("m");
  v1::JobSpec::GetReflection()->MutableUnknownFields(&job)->AddVarint(999, 1);
  EXPECT_TRUE(refuses([&] { resolve_job(job); }, {"does not know"}));
}

TEST(JobKeys, HaveDefaultsInRangeAndRangesWithALowerEnd) {
  v1::JobSpec job = default_job();
  EXPECT_NO_THROW(apply_key_options(job));
  for (const JobKey& key : job_keys()) {
    const v1::KeyOptions& range = *key.options;
    EXPECT_TRUE(range.has_min() || range.has_above() || !(range.has_max() || range.has_below()))
        << key.name;
  }
}

TEST_F(JobFileTest, PutsEachKindOfRangeIntoWords) {
  for (const auto& [line, message] : std::initializer_list<std::pair<std::string, std::string>>{
           {"max_steps: -2", "max_steps must be from -1 to 1000000000000, not -2"},
           {"num_train_epochs: 0", "num_train_epochs must be above 0 and at most 1000000, not 0"},
           {"adam_beta1: 1", "adam_beta1 must be at least 0 and below 1, not 1"},
           {"save_minutes: 0", "save_minutes must be a finite number above 0, not 0"},
           {"weight_decay: -0.5", "weight_decay must be a finite number, 0 or more, not -0.5"},
           {"seed: -1", "seed must be 0 or more, not -1"},
           {"adam_epsilon: 0", "adam_epsilon must be a finite number, at least 1e-30, not 0"},
           {"eval_steps: 0", "eval_steps must be a whole number of steps, or a share"},
           {"lr_scheduler_type: cosine_with_min_lr",
            R"(lr_scheduler_type: "cosine_with_min_lr" is not supported)"}}) {
    EXPECT_TRUE(refused("model: m\n" + line, {"job.yaml, line 2: " + message}));
  }
}

TEST(JobKeys, SayWhichAreSwitches) {
  const std::vector<JobKey> keys = job_keys();
  EXPECT_TRUE(std::ranges::find(keys, "shuffle", &JobKey::name)->is_boolean);
  EXPECT_FALSE(std::ranges::find(keys, "labels", &JobKey::name)->is_boolean);
}

}  // namespace
}  // namespace berth
