#pragma once

// A ModelSpec with its parameters: this shard's part of each.

#include <vector>

#include "engine/nn/linear.h"
#include "engine/nn/norm.h"
#include "engine/nn/parameters.h"
#include "engine/nn/spec.h"

namespace berth {

// Where a branch joins the residual stream. One op adds it and applies the next norm along the
// stream, whoever owns that, and one op goes back through both. A backward pass that is to train a
// pre-norm block must therefore go on to the junction below it.
struct Junction {
  Norm norm;
  // Its result is then only the next sublayer's input, and not the stream.
  bool is_pre_norm = false;
};

// The rows of a table that this shard holds.
struct EmbeddingTable {
  Parameter rows;
  int32_t first = 0;
};

struct EmbeddingWeights {
  EmbeddingTable words, types, positions;
  Norm norm;
  Linear projection;
  Junction exit;  // To the first block, which may have no norm there.

  bool trains() const { return words.rows.trains() || projection.trains(); }
};

struct RelativeWeights {
  Parameter table;  // Of a bias, this shard's heads' columns.
  Norm norm;
};

// A sublayer has a pre-norm, a post-norm or neither.
struct SublayerNorms {
  Norm pre, post;
  Junction exit;
};

struct AttentionWeights {
  Linear qkv;  // The query, key and value projections, stacked so that one product makes all three.
  Linear out;
  SublayerNorms norms;
  Tensor frequencies;  // Under rotary positions.
  // From this element of Parameters::all() on, all belongs to this sublayer or to later ones.
  int64_t first_element = 0;
};

struct MlpWeights {
  Linear up, down;
  SublayerNorms norms;
  int64_t first_element = 0;
};

struct BlockWeights {
  AttentionWeights attention;
  MlpWeights mlp;

  bool trains() const {
    return attention.qkv.trains() || attention.out.trains() || mlp.up.trains() || mlp.down.trains();
  }
};

struct ConvolutionWeights {
  Linear taps;  // Of a token's neighbours, side by side.
  Norm norm;
};

// A head has only some of these.
struct HeadWeights {
  Linear dense;
  Norm norm;
  std::vector<Linear> embedding_layers;
  Linear outputs;  // A language model's is its shard of the word embeddings, padding included.
};

struct ModelWeights {
  EmbeddingWeights embeddings;
  RelativeWeights relative;
  std::vector<BlockWeights> blocks;
  ConvolutionWeights convolution;
  Norm final_norm;
  HeadWeights head;

  // The lowest block that a backward pass must go through. With none, it is their number.
  int lowest_trained_block() const;
};

// The numbers of shards that the model can be cut into, from 1 up.
std::vector<int> tensor_parallel_degrees(const ModelSpec& spec);

// Adds the model's parameters, under the names that transformers gives them with this head.
ModelWeights declare_weights(const ModelSpec& spec, Parameters& parameters, Device& device,
                             Communicator& shards);

}  // namespace berth
