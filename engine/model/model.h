#ifndef BERTH_ENGINE_MODEL_MODEL_H_
#define BERTH_ENGINE_MODEL_MODEL_H_

#include <vector>

#include "engine/batch/micro_batch.h"
#include "engine/model/config.h"
#include "engine/model/parameters.h"
#include "engine/model/sublayers.h"
#include "engine/model/weights.h"
#include "kernels/device.h"

namespace berth {

// BERT with a head that gives each example one row of logits, on one device.
class Model {
 public:
  // What a forward pass leaves in the arena for its backward pass, which uses it up.
  struct Saved {
    struct Layer {
      AttentionSaved attention;
      MlpSaved mlp;
    };
    NormSaved embeddings;
    std::vector<Layer> layers;
    HeadSaved head;
  };

  // Takes the parameters' memory from the arena, and leaves them unset.
  Model(ModelConfig config, DType low, Device& device);

  const ModelConfig& config() const { return config_; }
  const Parameters& parameters() const { return parameters_; }
  int64_t outputs() const { return weights_.head.classifier.outputs(); }

  // `logits` is f32 [rows, outputs]. The caller's ArenaScope frees what these allocate.
  void predict(const PackedBatch& batch, Tensor logits) const;
  Saved forward(const PackedBatch& batch, Tensor logits) const;
  void backward(const PackedBatch& batch, const Saved& saved, Tensor d_logits) const;

 private:
  Saved run_forward(const Pass& pass, Tensor logits) const;

  ModelConfig config_;
  DType low_;
  Device& device_;
  ModelWeights weights_;
  Parameters parameters_;
};

}  // namespace berth

#endif  // BERTH_ENGINE_MODEL_MODEL_H_
