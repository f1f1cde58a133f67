#ifndef BERTH_ENGINE_MODELS_CONFIG_H_
#define BERTH_ENGINE_MODELS_CONFIG_H_

#include <cstdint>
#include <string>
#include <vector>

#include "berth/v1/job.pb.h"
#include "engine/models/families.h"
#include "kernels/ops.h"

namespace berth {

struct DropoutRates {
  float embeddings = 0;
  float probabilities = 0;  // Attention's.
  float attention = 0;      // On that sublayer's output.
  float mlp = 0;
  float sequence_head = 0;
  float token_head = 0;
};

// What sits on top of the transformer.
enum class Head {
  kSequence,    // Logits for each row.
  kToken,       // Logits for each token.
  kVocabulary,  // A language model's.
  kPooling,     // An embedding of each text.
};

// Which tokens' final states the head reads, in each text.
enum class Reading { kAllTokens, kFirstToken, kLastToken };

// What berth needs of a model's config.json, and what a job makes of the model.
struct ModelConfig {
  const Family* family = nullptr;
  int32_t vocab_size = 0;
  int32_t type_vocab_size = 0;  // 0 if there are no token types.
  int32_t max_positions = 0;    // The longest text.
  int32_t width = 0;
  int32_t mlp_width = 0;
  int32_t layers = 0;
  int32_t heads = 0;
  int32_t pad_token_id = -1;  // Its embedding gets no gradient from being looked up.
  bool tied_output = true;    // Whether a language model's output layer is its word embeddings.
  GeluForm gelu = GeluForm::kErf;
  float norm_epsilon = 0;
  float initializer_range = 0;
  DropoutRates dropout;
  std::vector<std::string> labels;  // One name for each of the head's outputs.

  Head head = Head::kSequence;
  Reading reading = Reading::kFirstToken;
  int32_t texts_per_row = 1;

  // The row of the position table that a text's first token takes.
  int32_t first_position() const { return family->positions_follow_pad ? pad_token_id + 1 : 0; }
};

// Throws kBadInput for an architecture or an option that berth does not implement.
ModelConfig parse_model_config(const std::string& json_text);

// The model as the job runs it: with the job's head, labels and dropout. Throws kBadInput if the
// model cannot do the job's task.
ModelConfig config_for_job(const v1::PreparedJob& job);

// The config.json of the fine-tuned model.
std::string finetuned_config_json(const v1::PreparedJob& job);

// The name that transformers gives to an output when nobody has named it.
std::string placeholder_label(int64_t index);
bool are_placeholders(const std::vector<std::string>& labels);

}  // namespace berth

#endif  // BERTH_ENGINE_MODELS_CONFIG_H_
