#include "engine/job/weight_sources.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <numbers>
#include <set>

#include "common/error.h"
#include "engine/models/config_reader.h"
#include "engine/nn/keys.h"
#include "engine/nn/model.h"
#include "engine/tasks/task.h"

namespace berth {
namespace {

// A standard normal number, by the Box-Muller transform of the key's two halves.
double normal_from_key(uint64_t key) {
  const double radius = std::sqrt(-2 * std::log((static_cast<double>(key >> 32) + 1) * 0x1p-32));
  return radius * std::cos(2 * std::numbers::pi * static_cast<uint32_t>(key) * 0x1p-32);
}

double draw_truncated(uint64_t key, const TruncatedNormal& from) {
  double value = normal_from_key(key);
  while (std::abs(value) > from.cutoff) value = normal_from_key(key = derive_key(key, 0));
  return from.deviation * value;
}

// In fp32 at every step, as the models' own were worked out.
PieceSource rotary_frequencies(float theta, int64_t pairs) {
  return [=](int64_t k, std::span<float> piece) {
    for (float& value : piece) {
      value = 1 / std::pow(theta, static_cast<float>(k++) / static_cast<float>(pairs));
    }
  };
}

PieceSource new_values(const NamedParameter& named, int64_t seed, float matrix_deviation) {
  if (named.rotary) return rotary_frequencies(named.rotary->theta, named.cols());
  if (named.starts_at_one) {
    return [](int64_t /*first*/, std::span<float> piece) { std::ranges::fill(piece, 1.0F); };
  }
  uint64_t key = root_key(seed, RandomUse::kNewWeights);
  for (const unsigned char letter : named.name) key = derive_key(key, letter);
  if (named.uniform_within) {
    return [key, bound = *named.uniform_within](int64_t first, std::span<float> piece) {
      for (float& value : piece) {
        const auto unit = static_cast<float>(derive_key(key, first++) >> 40) * 0x1p-24F;
        value = 2 * bound * unit - bound;
      }
    };
  }
  const TruncatedNormal distribution = named.initializer.value_or(
      TruncatedNormal{named.shape.size() == 2 ? matrix_deviation : 0, INFINITY});
  return [=](int64_t first, std::span<float> piece) {
    for (float& value : piece) {
      value = static_cast<float>(draw_truncated(derive_key(key, first++), distribution));
    }
  };
}

bool hold_same_values(const StoredTensor& a, const StoredTensor& b, int64_t count) {
  constexpr int64_t kPiece = kMiB / sizeof(float);
  std::vector<float> from_a;
  std::vector<float> from_b;
  for (int64_t first = 0; first < count; first += kPiece) {
    from_a.resize(std::min(kPiece, count - first));
    from_b.resize(from_a.size());
    a.read(first, from_a);
    b.read(first, from_b);
    if (std::memcmp(from_a.data(), from_b.data(), from_a.size() * sizeof(float)) != 0) return false;
  }
  return true;
}

// PyTorch's own wrappers, such as _orig_mod and _fsdp_wrapped_module, may stand at any depth.
std::string without_private_parts(std::string name) {
  for (size_t start = 0, dot = 0; (dot = name.find('.', start)) != std::string::npos;) {
    if (name[start] == '_') {
      name.erase(start, dot + 1 - start);
    } else {
      start = dot + 1;
    }
  }
  return name;
}

// A model that was saved inside another module, such as DataParallel's `module`, has the path to
// it before every name. That is whatever comes before the name of its first layer's output. Sets
// `outer_layer` to a weight that lies outside the model, if there is any.
std::map<std::string, const StoredTensor*> unwrap(const StoredWeights& weights,
                                                  const ModelConfig& model,
                                                  std::string& outer_layer) {
  const std::string landmark = fmt::format(".{}.weight", model.blocks.front().mlp.down.name);
  std::map<std::string, const StoredTensor*> tensors;
  std::set<std::string> wrappers;
  for (const auto& [stored_name, tensor] : weights.tensors()) {
    if (stored_name.find(".lora_A") != std::string::npos) {
      bad_input(
          "the model's {} holds a LoRA adapter that is not merged, such as {:.200?}. Save what "
          "PEFT's merge_and_unload() returns",
          weights.listing(), stored_name);
    }
    std::string name = "." + without_private_parts(stored_name);
    tensors.emplace(name.substr(1), &tensor);
    if (!name.ends_with(landmark)) continue;
    name.resize(name.size() - landmark.size() + 1);
    if (name.ends_with("." + model.body_prefix))
      name.resize(name.size() - model.body_prefix.size());
    wrappers.insert(name.substr(1));
  }
  if (wrappers.empty() || wrappers.contains("")) return tensors;
  const std::string& wrapper = *wrappers.begin();
  if (wrappers.size() > 1) {
    bad_input(
        "the model's {} holds several models, as under {:.80?} and {:.80?}. Save the state_dict() "
        "of the one that is meant",
        weights.listing(), wrapper, *wrappers.rbegin());
  }
  // Several families have the same names within, and yet compute differently.
  for (const Family* other : model_families()) {
    if (!("." + wrapper).ends_with(fmt::format(".{}.", other->model_type))) continue;
    if (other == model.family) break;
    bad_input("the model's {} has its tensors under {:.80?}, but its model_type is {}",
              weights.listing(), wrapper, model.family->model_type);
  }
  std::map<std::string, const StoredTensor*> inside;
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(wrapper)) {
      inside.emplace(name.substr(wrapper.size()), tensor);
    } else if (name.ends_with(".weight")) {
      outer_layer = name;
    }
  }
  return inside;
}

}  // namespace

WeightSources::WeightSources(const fs::path& model_dir, const v1::PreparedJob& job)
    : job_(job),
      config_(config_for_job(job)),
      parameters_(list_parameters(config_).named_and_frozen()),
      weights_(model_dir),
      adapter_(has_adapter(model_dir) ? std::make_optional<AdapterWeights>(model_dir, config_)
                                      : std::nullopt),
      unwrapped_(unwrap(weights_, config_, outer_layer_)),
      lacks_pretrained_head_(lacks_all(ParameterRole::kPretrainedHead)),
      lacks_inner_head_(lacks_pretrained_head_ || lacks_all(ParameterRole::kHeadInner)) {}

bool WeightSources::lacks_all(ParameterRole role) const {
  bool needed = false;
  for (const NamedParameter& named : parameters_) {
    if (named.role != role) continue;
    if (find_under_any_name(named) != nullptr) return false;
    needed = true;
  }
  return needed;
}

const StoredTensor* WeightSources::find(std::string_view name) const {
  const StoredTensor* saved = adapter_ ? adapter_->saved(name) : nullptr;
  return saved != nullptr ? saved : find_in_base(name);
}

// A bare model's names have no prefix.
const StoredTensor* WeightSources::find_in_base(std::string_view name) const {
  if (name.starts_with(config_.body_prefix)) name.remove_prefix(config_.body_prefix.size());
  auto found = unwrapped_.find(fmt::format("{}{}", config_.body_prefix, name));
  if (found == unwrapped_.end()) found = unwrapped_.find(std::string(name));
  return found == unwrapped_.end() ? nullptr : found->second;
}

const StoredTensor* WeightSources::find(std::string_view module, std::string_view term) const {
  return module.empty() ? nullptr : find(fmt::format("{}.{}", module, term));
}

// Where PEFT has saved only the decoder, it is the decoder's bias that the head adds.
const StoredTensor* WeightSources::find_saved(const NamedParameter& named) const {
  if (!adapter_) return nullptr;
  const LanguageHeadSpec& head = config_.language_head;
  const StoredTensor* of_decoder =
      named.name == head.bias + ".bias" ? adapter_->saved(head.decoder + ".bias") : nullptr;
  return of_decoder != nullptr ? of_decoder : adapter_->saved(named.name);
}

const StoredTensor* WeightSources::find_under_any_name(const NamedParameter& named) const {
  if (const StoredTensor* saved = find_saved(named)) return saved;
  const std::string& name = named.name;
  if (const StoredTensor* stored = find(name)) return stored;
  if (named.rotary) {
    for (const std::string& other : named.rotary->stored_as) {
      if (const StoredTensor* stored = find(other)) return stored;
    }
  }
  const std::string_view module = std::string_view(name).substr(0, name.rfind('.'));
  const std::string_view term = std::string_view(name).substr(module.size() + 1);
  if (module.ends_with("LayerNorm")) return find(module, term == "weight" ? "gamma" : "beta");
  // Of two names for one tensor, safetensors keeps either.
  const LanguageHeadSpec& head = config_.language_head;
  const bool shared =
      module == head.bias || (module.ends_with(config_.embeddings.words) && config_.tied_output);
  return shared ? find_in_base(fmt::format("{}.{}", head.decoder, term)) : nullptr;
}

// Some families have one name for a tagger's outputs and a sequence's. A tagger that an old
// transformers saved has a pooler too, so that is only the second sign. Where both heads have the
// same layers it is none.
std::optional<Head> WeightSources::kind_of_classifier() const {
  const std::string name = architecture_in(nlohmann::json::parse(job_.model_config()));
  if (name.ends_with("ForTokenClassification")) return Head::kToken;
  if (name.ends_with("ForSequenceClassification")) return Head::kSequence;
  if (name.ends_with("ForQuestionAnswering")) return Head::kSpan;
  if (config_.token_head.dense) return std::nullopt;
  const std::optional<LinearSpec>& dense = config_.sequence_head.dense;
  return dense && find(dense->name, "weight") != nullptr ? Head::kSequence : Head::kToken;
}

int64_t WeightSources::stored_outputs() const {
  const auto outputs =
      std::ranges::find(parameters_, ParameterRole::kOutputs, &NamedParameter::role);
  if (outputs == parameters_.end() || lacks_inner_head_) return 0;
  const StoredTensor* weight = find(outputs->name);
  if (weight == nullptr || weight->entry->shape.size() != 2) return 0;
  const bool ambiguous = config_.sequence_head.outputs.name == config_.token_head.outputs.name &&
                         config_.classifier().outputs.name == config_.token_head.outputs.name;
  return ambiguous && kind_of_classifier() != config_.head ? 0 : weight->entry->shape[0];
}

void WeightSources::require_tied_outputs() const {
  const std::string decoder_name = config_.language_head.decoder + ".weight";
  const std::string words_name = config_.embeddings.words + ".weight";
  // An adapter's copy of either is no longer tied to the base's other.
  const StoredTensor* decoder = find(decoder_name);
  if (decoder == nullptr) decoder = find_in_base(words_name);
  const StoredTensor* words = find(words_name);
  if (words == nullptr) words = find_in_base(decoder_name);
  if (decoder == nullptr || words == nullptr || decoder == words) return;
  const std::vector<int64_t> shape = {config_.vocab_size, config_.embeddings.size};
  decoder->expect(shape);
  words->expect(shape);
  if (weights_.has_values() && !hold_same_values(*decoder, *words, shape[0] * shape[1])) {
    bad_input(
        "the model's {} differs from its {}, and this version of berth implements only an output "
        "layer that is tied to the word embeddings",
        decoder->entry->name, words->entry->name);
  }
}

bool WeightSources::starts_anew(const NamedParameter& named) const {
  switch (named.role) {
    case ParameterRole::kBody:
      return false;
    case ParameterRole::kBuffer:
      return find_under_any_name(named) == nullptr;
    case ParameterRole::kPretrainedHead:
      return lacks_pretrained_head_;
    case ParameterRole::kHeadInner:
      return lacks_inner_head_ || job_.job().head() == "new";
    case ParameterRole::kOutputs:
      return job_.head_rows().empty();
    case ParameterRole::kAdapter:
      return !adapter_ || adapter_->factor(named.name) == nullptr;
    case ParameterRole::kNotSaved:
      break;
  }
  return true;
}

const StoredTensor* WeightSources::stored(const NamedParameter& named) const {
  if (starts_anew(named)) return nullptr;
  const StoredTensor* stored = named.role == ParameterRole::kAdapter
                                   ? adapter_.value().factor(named.name)
                                   : find_under_any_name(named);
  if (stored == nullptr) {
    bad_input("the model's {} lacks the tensor {}", weights_.listing(), named.name);
  }
  std::vector<int64_t> shape = named.shape;
  if (named.role == ParameterRole::kOutputs) {
    shape[0] = std::max<int64_t>(stored_outputs(), std::ranges::max(job_.head_rows()) + 1);
  }
  stored->expect(shape);
  if (is_merged(named)) adapter_.value().expect(module_of(named.name), shape);
  return stored;
}

bool WeightSources::is_merged(const NamedParameter& named) const {
  const std::string module = module_of(named.name);
  return adapter_ && named.name.ends_with(".weight") && adapter_->adapts(module) &&
         !(config_.lora && config_.lora->modules.contains(module));
}

PieceSource WeightSources::values(const NamedParameter& named) const {
  const StoredTensor* tensor = stored(named);
  if (tensor == nullptr) return new_values(named, job_.job().seed(), config_.initializer_range);
  PieceSource whole = [tensor](int64_t first, auto piece) { tensor->read(first, piece); };
  if (is_merged(named)) {
    whole = adapter_.value().merged(module_of(named.name), tensor->entry->shape, whole);
  }
  if (named.role != ParameterRole::kOutputs) return whole;
  const int64_t cols = named.shape.size() == 2 ? named.cols() : 1;
  const PieceSource fresh = new_values(named, job_.job().seed(), config_.initializer_range);
  return [this, whole, fresh, cols](int64_t first, std::span<float> piece) {
    for (int64_t at = 0; at < std::ssize(piece); at += cols) {
      const int32_t row = job_.head_rows(static_cast<int>((first + at) / cols));
      (row < 0 ? fresh : whole)(row < 0 ? first + at : row * cols, piece.subspan(at, cols));
    }
  };
}

std::vector<NamedParameter> WeightSources::bare_pooler() const {
  const std::string& pooler = config_.bare_pooler;
  if (pooler.empty() || config_.head != Head::kPooling) return {};
  const int64_t width = config_.hidden_size;
  return {{.name = pooler + ".weight", .shape = {width, width}, .role = ParameterRole::kBuffer},
          {.name = pooler + ".bias", .shape = {width}, .role = ParameterRole::kBuffer}};
}

}  // namespace berth
