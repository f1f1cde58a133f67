#include "engine/nn/model.h"

#include <utility>

namespace berth {

Model::Model(ModelSpec config, const ModelOptions& options, Device& device, Communicator& shards)
    : config_(std::move(config)),
      options_(options),
      device_(device),
      shards_(shards),
      parameters_(device.arena(), options.parameters, {shards.rank(), shards.size()},
                  [&](Parameters& parameters) {
                    weights_ = declare_weights(config_, parameters, device, shards);
                  }) {}

void Model::cast_weights() const {
  const Parameter& all = parameters_.all();
  if (all.compute.dtype != DType::kF32) device_.run(Copy{.out = all.compute, .in = all.value});
}

Parameters list_parameters(const ModelSpec& config) {
  Device dry(DeviceTraits{});
  SingleRank alone;
  return Model(config, {}, dry, alone).parameters();
}

}  // namespace berth
