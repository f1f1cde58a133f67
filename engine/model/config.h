#ifndef BERTH_ENGINE_MODEL_CONFIG_H_
#define BERTH_ENGINE_MODEL_CONFIG_H_

#include <cstdint>
#include <string>
#include <vector>

#include "berth/v1/job.pb.h"

namespace berth {

struct DropoutRates {
  float hidden = 0;
  float attention = 0;
  float classifier = 0;
};

// What berth needs of a model's config.json.
struct ModelConfig {
  int32_t vocab_size = 0;
  int32_t type_vocab_size = 0;
  int32_t max_positions = 0;
  int32_t width = 0;
  int32_t mlp_width = 0;
  int32_t layers = 0;
  int32_t heads = 0;
  int32_t pad_token_id = 0;  // Its embedding gets no gradient.
  float norm_epsilon = 0;
  float initializer_range = 0;
  DropoutRates dropout;
  std::vector<std::string> labels;  // Of the head: one name for each of its outputs.
};

// Throws kBadInput for an architecture or an option that berth does not implement.
ModelConfig parse_model_config(const std::string& json_text);

// The model as the job trains it: with the job's labels and dropout.
ModelConfig config_for_job(const v1::PreparedJob& job);

// The config.json of the fine-tuned model.
std::string finetuned_config_json(const v1::PreparedJob& job);

// The name that transformers gives to an output when nobody has named it.
std::string placeholder_label(int64_t index);

}  // namespace berth

#endif  // BERTH_ENGINE_MODEL_CONFIG_H_
