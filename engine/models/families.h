#ifndef BERTH_ENGINE_MODELS_FAMILIES_H_
#define BERTH_ENGINE_MODELS_FAMILIES_H_

// There is one transformer. A family is a table of the ways in which its models are wired, and of
// what transformers calls their parts.

#include <array>
#include <span>
#include <string_view>

#include "kernels/ops.h"

namespace berth {

// Modules' names, to which ".weight" or ".bias" is added. An empty one means no such module.
struct ModuleNames {
  // After the body's prefix.
  std::string_view words, positions, types;
  std::string_view outer_norm;  // The one in no layer: after the embeddings, or after all else.
  std::string_view layers;
  std::string_view pooler;  // Of the model with no head.

  // After a layer's number.
  std::array<std::string_view, 3> qkv;  // Or one module that is all three.
  std::string_view attention_out, attention_norm, up, down, mlp_norm;

  // In full.
  std::string_view sequence_dense, sequence_outputs;
  std::string_view masked_dense, masked_norm, masked_bias;
  std::string_view decoder;  // A language model's output layer, which shares its tensors.
};

struct Family {
  std::string_view model_type;
  std::string_view class_prefix;  // As in BertForMaskedLM.
  // Begins the names of the body's tensors, unless the model is saved with no head.
  std::string_view body_prefix;

  bool causal = false;
  bool norm_first = false;    // Each sublayer normalises its input, not its output.
  bool inputs_first = false;  // The layers' matrices are [inputs, outputs].
  // Positions count on from the pad token's id, which the pad token itself takes.
  bool positions_follow_pad = false;
  Nonlinearity sequence_nonlinearity = Nonlinearity::kTanh;
  bool sequence_head_drops_input = false;
  bool sequence_head_has_bias = true;

  ModuleNames names;
};

std::span<const Family> model_families();

}  // namespace berth

#endif  // BERTH_ENGINE_MODELS_FAMILIES_H_
