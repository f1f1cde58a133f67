#include "engine/job/adapter_weights.h"

#include <set>
#include <utility>
#include <vector>

#include "common/error.h"
#include "engine/hf/lora_merge.h"
#include "engine/nn/lora.h"
#include "engine/nn/model.h"

namespace berth {
namespace {

// All that transformers' classes have, under any of the heads.
struct Places {
  std::set<std::string> tensors;
  std::map<std::string, bool> linear_modules;  // Whether each is a conv1d.
};

Places places_in(ModelSpec model) {
  Places places;
  const std::string prefix = std::exchange(model.body_prefix, "");
  const auto bare = [&](const std::string& name) {
    return name.substr(name.starts_with(prefix) ? prefix.size() : 0);
  };
  model.lora.reset();
  model.labels = {""};
  for (const Head head : {Head::kSequence, Head::kToken, Head::kSpan, Head::kVocabulary}) {
    model.head = head;
    for (const NamedParameter& named : list_parameters(model).named_and_frozen()) {
      places.tensors.insert(bare(named.name));
    }
    for (const LinearModule& module : linear_modules(model)) {
      places.linear_modules[bare(module.name)] = module.conv1d;
    }
    places.linear_modules[model.classifier().outputs.name] = false;
  }
  for (const IdleLayer& layer : model.idle_layers) places.linear_modules[layer.name] = false;
  if (!model.bare_pooler.empty()) places.linear_modules[model.bare_pooler] = false;
  for (const std::string& module : {model.bare_pooler, model.language_head.decoder}) {
    if (!module.empty()) places.tensors.insert({module + ".weight", module + ".bias"});
  }
  return places;
}

std::vector<float> read_matrix(const StoredTensor& tensor) {
  std::vector<float> values(tensor.entry->shape[0] * tensor.entry->shape[1]);
  tensor.read(0, values);
  return values;
}

}  // namespace

AdapterWeights::AdapterWeights(const fs::path& model_dir, const ModelConfig& model)
    : stored_(model_dir), body_prefix_(model.body_prefix) {
  const Places places = places_in(model);
  const auto refuse = [&](const StoredTensor& tensor, std::string_view what) {
    bad_input(
        "the model's {} has {:.200?}, which is not {} in this {} model. If the base is the right "
        "one, use what PEFT's merge_and_unload() returns, saved with its tokenizer",
        stored_.file_name(), tensor.entry->name, what, model.family->model_type);
  };
  for (const auto& [module, factors] : stored_.factors()) {
    const auto place = places.linear_modules.find(std::string(without_prefix(module)));
    if (place == places.linear_modules.end()) refuse(factors.a, "of a layer that berth can adapt");
    if (!pairs_.try_emplace(place->first, Pair{factors, place->second}).second) {
      refuse(factors.a, "the only adapter of its layer");
    }
  }
  for (const auto& [name, tensor] : stored_.saved()) {
    const std::string place(without_prefix(name));
    if (!places.tensors.contains(place)) refuse(tensor, "a linear layer's adapter, nor a weight");
    if (!saved_.try_emplace(place, tensor).second) refuse(tensor, "the only copy of its weight");
  }
}

std::string_view AdapterWeights::without_prefix(std::string_view name) const {
  return name.substr(name.starts_with(body_prefix_) ? body_prefix_.size() : 0);
}

const StoredTensor* AdapterWeights::saved(std::string_view name) const {
  const auto found = saved_.find(without_prefix(name));
  return found == saved_.end() ? nullptr : &found->second;
}

const StoredTensor* AdapterWeights::factor(std::string_view name) const {
  const std::string bare(without_prefix(name));
  const auto found = pairs_.find(module_of(module_of(bare)));
  if (found == pairs_.end()) return nullptr;
  const StoredAdapter::Factors& factors = found->second.factors;
  return bare == lora_a_name(found->first) ? &factors.a : &factors.b;
}

void AdapterWeights::expect(std::string_view module, const std::vector<int64_t>& shape) const {
  const auto found = pairs_.find(without_prefix(module));
  if (found == pairs_.end()) return;
  const auto& [factors, conv1d] = found->second;
  factors.a.expect({stored_.config().rank, shape.at(conv1d ? 0 : 1)});
  factors.b.expect({shape.at(conv1d ? 1 : 0), stored_.config().rank});
}

PieceSource AdapterWeights::merged(std::string_view module, const std::vector<int64_t>& shape,
                                   PieceSource base) const {
  if (!adapts(module)) return base;
  expect(module, shape);
  const Pair& pair = pairs_.find(without_prefix(module))->second;
  const LoraSpec lora{.rank = stored_.config().rank,
                      .alpha = static_cast<float>(stored_.config().plain_alpha())};
  return [a = read_matrix(pair.factors.a), b = read_matrix(pair.factors.b), lora,
          conv1d = pair.conv1d, base = std::move(base)](int64_t first, std::span<float> piece) {
    base(first, piece);
    LoraTerm{.a = a, .b = b, .rank = lora.rank, .scale = lora.scale(), .conv1d = conv1d}.add_to(
        first, piece);
  };
}

}  // namespace berth
