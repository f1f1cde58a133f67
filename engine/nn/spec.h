#pragma once

// A network as a plain value. A family makes one from a config.json, and the layers of this folder
// run it without knowing which family that was. Names are those of transformers' modules, to which
// ".weight" or ".bias" is added. A part that is absent takes no memory and runs no op.

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "kernels/ops.h"

namespace berth {

struct NormSpec {
  std::string name;
  float epsilon = 0;
};

struct LinearSpec {
  std::string name;
  bool bias = true;
  bool conv1d =
      false;  // Its weight is stored as [inputs, outputs], as transformers' Conv1D has it.
};

// projection(dropout(norm(word + type + position))).
struct EmbeddingSpec {
  int32_t size = 0;  // The hidden size, unless there is a projection.
  std::string words, types, positions;
  int32_t pad_token_id = -1;  // Its embedding gets no gradient from being looked up.
  // Positions count on from the pad token's id, which the pad token itself takes.
  bool positions_follow_pad = false;
  std::optional<NormSpec> norm;
  float dropout = 0;
  std::optional<LinearSpec> projection;

  // The row of the position table that a text's first token takes.
  int32_t first_position() const { return positions_follow_pad ? pad_token_id + 1 : 0; }
};

struct AttentionSpec {
  std::vector<LinearSpec> qkv;  // Three modules, or one that is all three.
  LinearSpec out;
  int32_t heads = 0;
  bool causal = false;
  // Set where the scores are plain q·k. A key's bias then shifts all of a query's scores alike, and
  // its true gradient is zero. That is not so under rotary or disentangled positions.
  bool key_bias_cancels = false;
  float probabilities_dropout = 0;
  float output_dropout = 0;
};

// down(gelu(up(x))).
struct MlpSpec {
  LinearSpec up, down;
  int32_t intermediate_size = 0;
  GeluForm gelu = GeluForm::kErf;
  float dropout = 0;
};

enum class NormPlacement {
  kPreNorm,   // stream += sublayer(norm(stream))
  kPostNorm,  // stream = norm(stream + sublayer(stream))
};

struct BlockSpec {
  NormPlacement placement = NormPlacement::kPostNorm;
  std::optional<NormSpec> attention_norm;
  AttentionSpec attention;
  std::optional<NormSpec> mlp_norm;
  MlpSpec mlp;
};

// logits = outputs(dropout(activation(dense(input_dropout(states))))).
struct ClassifierSpec {
  std::optional<float> input_dropout;
  std::optional<LinearSpec> dense;
  std::variant<Nonlinearity, GeluForm> activation;
  float dropout = 0;
  LinearSpec outputs;
};

// logits = transform(states)·wordsᵀ + bias.
struct LanguageHeadSpec {
  // norm(gelu(dense(states))), of the embeddings' size.
  struct Transform {
    LinearSpec dense;
    GeluForm gelu = GeluForm::kErf;
    NormSpec norm;
  };
  std::optional<Transform> transform;
  std::string bias;     // Empty if there is none.
  std::string decoder;  // Another name under which a file may have the words and the bias.
};

// What sits on top of the transformer.
enum class Head {
  kSequence,    // Logits for each row.
  kToken,       // Logits for each token.
  kVocabulary,  // A language model's.
  kPooling,     // An embedding of each text.
};

// Which tokens' final states the head reads, in each text.
enum class Pooling { kAllTokens, kFirstToken, kLastToken };

struct ModelSpec {
  int32_t vocab_size = 0;
  int32_t type_vocab_size = 0;  // 0 if there are no token types.
  int32_t max_positions = 0;    // The longest text.
  int32_t hidden_size = 0;

  // Comes before the names of the next three, unless the model is saved with no head.
  std::string body_prefix;
  EmbeddingSpec embeddings;
  std::vector<BlockSpec> blocks;
  std::optional<NormSpec> final_norm;

  ClassifierSpec sequence_head, token_head;
  LanguageHeadSpec language_head;
  std::string bare_pooler;  // What the model has when saved with no head, if anything. Never run.

  // The rest is the job's choice.
  Head head = Head::kSequence;
  Pooling pooling = Pooling::kFirstToken;
  int32_t texts_per_row = 1;
  std::vector<std::string> labels;  // One name for each of the head's outputs.

  const ClassifierSpec& classifier() const {
    return head == Head::kToken ? token_head : sequence_head;
  }
};

}  // namespace berth
