#include "engine/nn/model.h"

#include <utility>

namespace berth {

Model::Model(ModelConfig config, const ModelOptions& options, Device& device, Communicator& shards)
    : config_(std::move(config)),
      options_(options),
      device_(device),
      shards_(shards),
      parameters_(
          device.arena(), options.parameters, {shards.rank(), shards.size()},
          [&](Parameters& parameters) { weights_ = declare_weights(config_, parameters); }) {}

void Model::cast_weights() const {
  const Parameter& all = parameters_.all();
  if (all.low.dtype != DType::kF32) device_.run(Copy{.out = all.low, .in = all.value});
}

Parameters list_parameters(const ModelConfig& config) {
  Arena counting;
  return {
      counting, {}, Shard{}, [&](Parameters& parameters) { declare_weights(config, parameters); }};
}

}  // namespace berth
