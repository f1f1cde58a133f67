#pragma once

#include <functional>
#include <variant>
#include <vector>

#include "engine/nn/convolution.h"
#include "engine/nn/micro_batch.h"
#include "engine/nn/model.h"
#include "engine/nn/sublayers.h"

namespace berth {

// Told, as a backward pass goes, that it will not again touch the gradients from this element of
// Parameters::all() on. May be empty.
using GradientsDone = std::function<void(int64_t from)>;

// A backward pass's place among those of its step.
struct BackwardTurn {
  // The first sets the gradients of the blocks' matrices, which so need no clearing between steps.
  // All other gradients are added to.
  bool is_first = true;
  GradientsDone done;  // For the last alone.
};

// One micro-batch taken through the transformer, up to its head. All the shards do this together,
// and get the same output. Its end frees all that the arena has handed out since it began.
class Forward {
 public:
  enum class Mode {
    kTraining,
    kPreview,  // The output of kTraining, dropout included, but with no way back.
    kInference,
  };

  Forward(const Model& model, const MicroBatch& batch, Mode mode);

  const Pass& pass() const { return pass_; }
  // The final states of the tokens that the head reads, or each text's pooling. Only `stream` is
  // set.
  const Hidden& output() const { return output_; }

  // Finds the parameters' gradients, once. `d_output` is shaped as the output, and is used up.
  void backward(Tensor d_output, const BackwardTurn& turn) const;

 private:
  struct LayerSaved {
    AttentionSaved attention;
    MlpSaved mlp;
  };
  struct LayerInput {
    Tensor stream;
    Tensor x;           // Absent where it is the stream.
    Attended attended;  // Absent unless it costs too much to find again.
  };

  bool picks() const { return model_.config().picks_a_token(); }
  bool pools() const { return !picks() && !model_.config().pooling.empty(); }
  bool picks_early() const;
  // One for each part of `pooled`, which is shaped as the output.
  std::vector<PoolRows> pooling_ops(Tensor pooled) const;

  void take_layer(int layer, Hidden& queries, Hidden& context);
  LayerSaved run_layer(const Pass& pass, int layer, Hidden& queries, const Hidden& context,
                       const Attended& attended = {}) const;
  LayerInput run_layer_forgetting(int layer, Hidden& hidden) const;
  LayerSaved recall_layer(int layer) const;

  const Model& model_;
  ArenaScope scope_;
  PackedBatch batch_;
  Pass pass_;
  int lowest_;  // A backward pass goes through the blocks from this one up.
  EmbeddingsSaved embeddings_;
  NormSaved lowest_pre_norm_;  // Absent unless the backward pass is to end with that.
  RelativePositions relative_;
  Convolution convolution_;
  std::vector<std::variant<LayerSaved, LayerInput>> layers_;  // From the lowest.
  Tensor final_states_;
  Hidden output_;
};

}  // namespace berth
