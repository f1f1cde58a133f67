#include "engine/model/weights.h"

#include <fmt/core.h>

#include <string>

namespace berth {
namespace {

void name_linear(Parameters& parameters, const std::string& name, const Linear& linear) {
  parameters.name_matrix(name + ".weight", linear.weight);
  parameters.name_vector(name + ".bias", linear.bias);
}

Linear declare_linear(Parameters& parameters, const std::string& name, int64_t outputs,
                      int64_t inputs) {
  const Linear linear{parameters.add_matrix(outputs, inputs), parameters.add_vector(outputs)};
  name_linear(parameters, name, linear);
  return linear;
}

Linear declare_qkv(Parameters& parameters, const std::string& prefix, int64_t width) {
  const Linear qkv{parameters.add_matrix(3 * width, width), parameters.add_vector(3 * width)};
  name_linear(parameters, prefix + "query", qkv.slice_outputs(0, width));
  name_linear(parameters, prefix + "key", qkv.slice_outputs(width, width));
  name_linear(parameters, prefix + "value", qkv.slice_outputs(2 * width, width));
  return qkv;
}

Norm declare_norm(Parameters& parameters, const std::string& prefix, int64_t width) {
  const Norm norm{parameters.add_vector(width), parameters.add_vector(width)};
  parameters.name_vector(prefix + "LayerNorm.weight", norm.gamma);
  parameters.name_vector(prefix + "LayerNorm.bias", norm.beta);
  return norm;
}

EmbeddingWeights declare_embeddings(Parameters& parameters, const ModelConfig& config) {
  const std::string prefix = "bert.embeddings.";
  const auto table = [&](const char* name, int64_t rows) {
    const Parameter matrix = parameters.add_matrix(rows, config.width);
    parameters.name_matrix(prefix + name + "_embeddings.weight", matrix);
    return matrix;
  };
  return {.words = table("word", config.vocab_size),
          .types = table("token_type", config.type_vocab_size),
          .positions = table("position", config.max_positions),
          .norm = declare_norm(parameters, prefix, config.width)};
}

LayerWeights declare_layer(Parameters& parameters, const ModelConfig& config, int index) {
  const std::string prefix = fmt::format("bert.encoder.layer.{}.", index);
  const int64_t width = config.width;
  const int64_t wide = config.mlp_width;
  const AttentionWeights attention{
      .qkv = declare_qkv(parameters, prefix + "attention.self.", width),
      .out = declare_linear(parameters, prefix + "attention.output.dense", width, width),
      .norm = declare_norm(parameters, prefix + "attention.output.", width)};
  const MlpWeights mlp{.up = declare_linear(parameters, prefix + "intermediate.dense", wide, width),
                       .down = declare_linear(parameters, prefix + "output.dense", width, wide),
                       .norm = declare_norm(parameters, prefix + "output.", width)};
  return {attention, mlp};
}

}  // namespace

ModelWeights declare_weights(const ModelConfig& config, Parameters& parameters) {
  ModelWeights weights{.embeddings = declare_embeddings(parameters, config)};
  for (int i = 0; i < config.layers; ++i) {
    weights.layers.push_back(declare_layer(parameters, config, i));
  }
  const auto outputs = static_cast<int64_t>(config.labels.size());
  weights.head = {
      .pooler = declare_linear(parameters, "bert.pooler.dense", config.width, config.width),
      .classifier = declare_linear(parameters, "classifier", outputs, config.width)};
  return weights;
}

}  // namespace berth
