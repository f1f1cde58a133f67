#pragma once

// A network as a plain value. A family makes one from a config.json, and the layers of this folder
// run it without knowing which family that was. Names are those of transformers' modules, to which
// ".weight" or ".bias" is added. A part that is absent takes no memory and runs no op.

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "kernels/ops.h"

namespace berth {

struct NormSpec {
  std::string name;
  float epsilon = 0;
  bool bias = true;
};

// A normal distribution about zero, with nothing beyond so many deviations.
struct TruncatedNormal {
  float deviation = 0;
  float cutoff = 0;
};

struct LinearSpec {
  std::string name;
  bool bias = true;
  // Its weight is stored as [inputs, outputs], as transformers' Conv1D has it.
  bool conv1d = false;
  // Of its weight, if it is new and the family has a rule of its own.
  std::optional<TruncatedNormal> initializer;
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
  // ESM's token dropout: this token embeds as zero, and a text's others are scaled by
  // 0.88 / (their share of the text), as if 12% were missing. That holds in inference too.
  std::optional<int32_t> dropped_token_id;

  // The row of the position table that a text's first token takes.
  int32_t first_position() const { return positions_follow_pad ? pad_token_id + 1 : 0; }
};

// Queries and keys turn by their positions. In a head of size d, pair k has the frequency
// θ^(-2k / d).
struct RotarySpec {
  float theta = 0;
  // The name of a tensor of the frequencies, which wins if the model has it, and others that it may
  // go by. Empty if the family stores none.
  std::vector<std::string> stored_as;
};

// A table that all the blocks share, with a row for each bucket of distances from a query to a key.
struct RelativeSpec {
  enum class Use {
    kBias,  // A row has a term of each head's score.
    // A row is a hidden state, which each block drops and projects to a query and a key.
    kDisentangled,
  };
  Use use = Use::kBias;
  std::string table;
  int32_t rows = 0;
  // For the distances from -n to n, each the key's position less the query's. The first and the
  // last stand for all beyond.
  std::vector<int32_t> buckets;
  std::optional<NormSpec> norm;
  float dropout = 0;

  int32_t bucket_of(int32_t distance) const {
    const auto reach = static_cast<int32_t>(buckets.size() / 2);
    return buckets[reach + std::clamp(distance, -reach, reach)];
  }
};

struct AttentionSpec {
  std::vector<LinearSpec> qkv;  // Three modules, or one that is all three.
  LinearSpec out;
  int32_t heads = 0;
  bool causal = false;
  int32_t window = 0;  // Unless it is 0, a token sees only so many on each side.
  std::optional<RotarySpec> rotary;
  // Set where the scores are plain q·k. A key's bias then shifts all of a query's scores alike, and
  // its true gradient is zero. That is not so under rotary or disentangled positions.
  bool key_bias_cancels = false;
  float probabilities_dropout = 0;
  float output_dropout = 0;
};

// dropout(down(gelu(up(x)))). If it is gated, up makes two halves, a and b, and it is
// down(dropout(gelu(a) * b)).
struct MlpSpec {
  LinearSpec up, down;
  int32_t intermediate_size = 0;
  GeluForm gelu = GeluForm::kErf;
  float dropout = 0;
  bool gated = false;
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

// After the first block: stream = norm(stream + gelu(dropout(convolution(that block's input)))).
// It is centred on each token, and a text has zeros beyond its ends.
struct ConvolutionSpec {
  std::string name;
  int32_t taps = 0;  // An odd number.
  GeluForm gelu = GeluForm::kErf;
  float dropout = 0;
  NormSpec norm;
};

// logits = outputs(dropout(norm(activation(dense(input_dropout(states)))))).
struct ClassifierSpec {
  std::optional<float> input_dropout;
  std::optional<LinearSpec> dense;
  std::variant<Nonlinearity, GeluForm> activation;
  std::optional<NormSpec> norm;  // Only after a GELU.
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
  kSpan,        // Two for each token: that an answer starts there, and that it ends there.
  kVocabulary,  // A language model's.
  kPooling,     // An embedding of each text.
};

// What goes through the model by itself. See Example::text_ends().
enum class RowTexts {
  kOne,
  kSeveral,
  kSeveralPairs,  // After their ends, a row's annotations have where each one's second text starts.
};

// activation(linear(embedding)).
struct DenseSpec {
  LinearSpec linear;
  int32_t outputs = 0;
  std::optional<Nonlinearity> activation;
};

// A small linear layer that transformers' class has and berth never runs. It is saved as it was
// found, in checkpoints too.
struct IdleLayer {
  std::string name;
  int64_t outputs = 0, inputs = 0;
};

// Each of these linear modules stays as it is, and gains the term
// alpha / rank · dropout(x)·Aᵀ·Bᵀ, where A and B train. See engine/nn/lora.h.
struct LoraSpec {
  int32_t rank = 0;
  float alpha = 0;
  float dropout = 0;
  std::set<std::string> modules;  // By their whole names.

  float scale() const { return alpha / static_cast<float>(rank); }
};

// The weights that training leaves as they were pretrained.
struct FrozenSpec {
  bool embeddings = false;  // With their norm and projection, and any relative table and its norm.
  // From the lowest. A convolution goes with the first, and a final norm with the last.
  int32_t blocks = 0;
  std::set<std::string> head_modules;  // A norm goes with the module before it.
};

struct ModelSpec {
  int32_t vocab_size = 0;
  int32_t type_vocab_size = 0;  // 0 if there are no token types.
  int32_t max_positions = 0;    // The longest text.
  int32_t hidden_size = 0;

  // Comes before the names of the next six, unless the model is saved with no head.
  std::string body_prefix;
  EmbeddingSpec embeddings;
  std::optional<RelativeSpec> relative;
  std::vector<BlockSpec> blocks;
  std::optional<ConvolutionSpec> convolution;
  std::optional<NormSpec> final_norm;
  std::vector<IdleLayer> idle_layers;

  ClassifierSpec sequence_head, token_head;
  ClassifierSpec span_head{.outputs = {"qa_outputs"}};
  Pooling sequence_pooling = Pooling::kFirstToken;
  LanguageHeadSpec language_head;
  // A head's dense layer by this name was pretrained with the body, as was any norm after it.
  std::string pretrained_dense;
  // Each with the setting that makes it another head than the one above.
  std::map<Head, std::string> unimplemented_heads;
  std::string bare_pooler;  // What the model has when saved with no head, if anything. Never run.

  // The rest is the job's choice.
  Head head = Head::kSequence;
  // The head reads these of each text's final states, side by side, or with none every token's.
  std::vector<Pooling> pooling = {Pooling::kFirstToken};
  std::vector<DenseSpec> embedding_layers;
  RowTexts row_texts = RowTexts::kOne;
  int32_t texts_per_row = 1;        // At most.
  std::vector<std::string> labels;  // One name for each of the head's outputs.
  // Whether the loss only compares a row's outputs, and so is the same if they all shift alike.
  bool loss_ignores_shifts = false;
  FrozenSpec frozen;
  std::optional<LoraSpec> lora;

  std::string saved_prefix() const { return head == Head::kPooling ? "" : body_prefix; }
  bool picks_a_token() const {
    return pooling.size() == 1 &&
           (pooling[0] == Pooling::kFirstToken || pooling[0] == Pooling::kLastToken);
  }
  int64_t pooled_size() const { return hidden_size * std::ssize(pooling); }
  int64_t embedding_size() const {
    return embedding_layers.empty() ? pooled_size() : embedding_layers.back().outputs;
  }
  const ClassifierSpec& classifier() const {
    if (head == Head::kSpan) return span_head;
    return head == Head::kToken ? token_head : sequence_head;
  }
  // The layer that the job's head has before its outputs, or null.
  const LinearSpec* head_dense() const {
    if (head == Head::kVocabulary) {
      return language_head.transform ? &language_head.transform->dense : nullptr;
    }
    return head != Head::kPooling && classifier().dense ? &*classifier().dense : nullptr;
  }
};

}  // namespace berth
