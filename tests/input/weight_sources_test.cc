#include "engine/job/weight_sources.h"

#include "engine/hf/folder.h"
#include "engine/tasks/task.h"
#include "tests/engine/random_weights.h"
#include "tests/input/refusal.h"

namespace berth {
namespace {

TEST(WeightSources, AHeadMayKeepSomeOfTheStoredRows) {
  v1::PreparedJob job;
  job.mutable_job()->set_task("classification");
  job.set_model_config(R"({"model_type": "bert", "vocab_size": 4, "hidden_size": 2,
      "intermediate_size": 2, "num_hidden_layers": 1, "num_attention_heads": 1})");
  for (const char* label : {"a", "b", "c", "d"}) job.mutable_data()->add_labels(label);
  const TempDir model;
  write_random_weights(model.path() / kWeightsFile, config_for_job(job));
  job.mutable_data()->mutable_labels()->DeleteSubrange(2, 2);
  job.add_head_rows(2);
  job.add_head_rows(0);

  const WeightSources sources(model.path(), job);
  EXPECT_EQ(sources.stored_outputs(), 4);
  int checked = 0;
  for (const NamedParameter& named : sources.parameters()) {
    if (named.role != ParameterRole::kOutputs) continue;
    const int64_t width = named.shape.size() == 2 ? 2 : 1;
    std::vector<float> expected(2 * width);
    const StoredTensor& stored = sources.weights().tensors().at(named.name);
    stored.read(2 * width, std::span(expected).first(width));
    stored.read(0, std::span(expected).last(width));
    std::vector<float> loaded(2 * width);
    sources.values(named)(0, loaded);
    EXPECT_EQ(loaded, expected) << named.name;
    ++checked;
  }
  EXPECT_EQ(checked, 2);
}

}  // namespace
}  // namespace berth
