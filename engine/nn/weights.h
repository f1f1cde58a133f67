#ifndef BERTH_ENGINE_NN_WEIGHTS_H_
#define BERTH_ENGINE_NN_WEIGHTS_H_

#include <vector>

#include "engine/models/config.h"
#include "engine/nn/parameters.h"

namespace berth {

// y = x·weightᵀ + bias. The weight lies as its checkpoint has it, since a product takes either way.
struct Linear {
  Parameter weight;  // [outputs, inputs], or the other way round if inputs_first.
  Parameter bias;    // [1, outputs], or absent.
  bool inputs_first = false;

  bool present() const { return weight.value.present(); }
  int64_t outputs() const { return inputs_first ? weight.value.cols : weight.value.rows; }
  Linear slice_outputs(int64_t first, int64_t count) const {
    return {inputs_first ? weight.slice_cols(first, count) : weight.slice_rows(first, count),
            bias.value.present() ? bias.slice_cols(first, count) : bias, inputs_first};
  }
};

struct Norm {
  Parameter gamma;
  Parameter beta;
};

// The rows of a table that this shard holds.
struct EmbeddingTable {
  Parameter rows;
  int32_t first = 0;
};

// Each stage of the model ends with a norm. In a family that normalises first, that is the norm
// which its checkpoint counts as the start of the next stage.
struct EmbeddingWeights {
  EmbeddingTable words;
  EmbeddingTable types;  // Absent in some families.
  EmbeddingTable positions;
  Norm norm;
};

struct AttentionWeights {
  Linear qkv;  // The query, key and value projections, stacked so that one product makes all three.
  Linear out;
  Norm norm;
};

struct MlpWeights {
  Linear up;
  Linear down;
  Norm norm;
};

struct LayerWeights {
  AttentionWeights attention;
  MlpWeights mlp;
};

// A head has only some of these.
struct HeadWeights {
  Linear dense;
  Norm norm;
  Linear outputs;  // A language model's is its shard of the word embeddings, filler included.
};

struct ModelWeights {
  EmbeddingWeights embeddings;
  std::vector<LayerWeights> layers;
  HeadWeights head;
};

// The numbers of shards that the model can be cut into, from 1 up.
std::vector<int> tensor_parallel_degrees(const ModelConfig& config);

// Adds the model's parameters, under the names that transformers gives them with this head, and
// says how each is split.
ModelWeights declare_weights(const ModelConfig& config, Parameters& parameters);

}  // namespace berth

#endif  // BERTH_ENGINE_NN_WEIGHTS_H_
