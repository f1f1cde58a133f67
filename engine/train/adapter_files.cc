#include "engine/train/adapter_files.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "engine/hf/adapter_folder.h"
#include "engine/job/record.h"
#include "engine/nn/lora.h"
#include "engine/nn/model.h"
#include "engine/tasks/task.h"
#include "engine/train/checkpoint/state_file.h"

namespace berth {
namespace {

using nlohmann::json;

// PEFT adds this to a classifier's modules_to_save, so no part of it may be listed by itself.
constexpr const char* kClassifier = "classifier";

bool trains_language_bias(const ModelConfig& config) {
  const std::string& module = config.language_head.bias;
  return config.lora && config.head == Head::kVocabulary && !module.empty() &&
         !config.frozen.head_modules.contains(module);
}

std::set<std::string> modules_to_save(const ModelConfig& config, TiedDecoder decoder) {
  const std::string& with_bias = config.language_head.bias;
  std::vector<std::string> wholes = {kClassifier};
  if (trains_language_bias(config) && decoder == TiedDecoder::kSaved) wholes.push_back(with_bias);
  std::set<std::string> modules;
  const Parameters parameters = list_parameters(config);
  for (const NamedParameter& named : parameters.named()) {
    if (named.role == ParameterRole::kAdapter || named.role == ParameterRole::kNotSaved) continue;
    const auto whole = std::ranges::find_if(
        wholes, [&](const std::string& module) { return named.name.starts_with(module + "."); });
    modules.insert(whole == wholes.end() ? module_of(named.name) : *whole);
  }
  if (decoder == TiedDecoder::kLeftOut) modules.erase(with_bias);
  return modules;
}

// PEFT has none for masked language models.
json task_type(const ModelConfig& config) {
  if (config.head == Head::kSequence) return "SEQ_CLS";
  if (config.head == Head::kToken) return "TOKEN_CLS";
  if (config.head == Head::kSpan) return "QUESTION_ANS";
  if (config.head == Head::kPooling) return "FEATURE_EXTRACTION";
  return config.family->causal ? json("CAUSAL_LM") : json();
}

}  // namespace

std::string adapter_config_json(const v1::PreparedJob& job, TiedDecoder decoder) {
  const ModelConfig config = config_for_job(job);
  const v1::JobSpec& spec = job.job();
  const std::set<std::string> saved = modules_to_save(config, decoder);
  json fields = {{"peft_type", "LORA"},
                 {"task_type", task_type(config)},
                 {"base_model_name_or_path", nullptr},
                 {"revision", nullptr},
                 {"r", spec.lora_r()},
                 {"lora_alpha", spec.has_lora_alpha() ? spec.lora_alpha() : kUsualLoraAlpha},
                 {"lora_dropout", spec.lora_dropout()},
                 {"target_modules", config.lora.value().modules},
                 {"modules_to_save", saved.empty() ? json() : json(saved)},
                 {"fan_in_fan_out", config.blocks.front().mlp.up.conv1d},
                 {"bias", "none"},
                 {"inference_mode", true}};
  if (task_type(config).is_null()) {
    fields["auto_mapping"] = {{"base_model_class", config.architecture()},
                              {"parent_library", "transformers"}};
  }
  const v1::JobSpec shown = without_private_names(spec);
  if (spec.has_base_model() ? shown.has_base_model() : shown.has_model()) {
    fields["base_model_name_or_path"] = spec.has_base_model() ? spec.base_model() : spec.model();
    fields["revision"] = spec.has_base_model() ? spec.base_model_revision() : spec.model_revision();
  }
  return fields.dump(2) + "\n";
}

AdapterWriter::AdapterWriter(const fs::path& file, const ModelConfig& config,
                             const Trainer& trainer, const FrozenWeights& frozen)
    : frozen_(frozen) {
  std::vector<StateTensor> tensors = list_stored_state(trainer, StatePart::kWeights);
  if (trains_language_bias(config)) {
    const std::string words = config.saved_prefix() + config.embeddings.words + ".weight";
    for (const FrozenParameter& each : trainer.model().parameters().frozen()) {
      if (each.named.name == words) words_ = &each.named;
    }
    const LanguageHeadSpec& head = config.language_head;
    const std::string decoder = std::string(kPeftPrefix) + head.decoder;
    tensors.push_back({decoder + ".weight", {config.vocab_size, config.embeddings.size}});
    if (head.decoder != head.bias && config.family->decoder_has_bias) {
      bias_name_ = head.bias + ".bias";
      tensors.push_back({decoder + ".bias", {config.vocab_size}});
    }
  }
  writer_.emplace(file, tensors);
}

void AdapterWriter::add_trained(const std::string& name, std::span<const float> piece) {
  writer_->append(piece);
  if (name == bias_name_) bias_.insert(bias_.end(), piece.begin(), piece.end());
}

void AdapterWriter::add_the_rest() {
  if (words_ == nullptr) return;
  frozen_.read(*words_, [&](std::span<const float> piece) { writer_->append(piece); });
  writer_->append(bias_);
}

int64_t tied_decoder_values(const ModelConfig& config) {
  return trains_language_bias(config) ? int64_t{config.vocab_size} * (config.embeddings.size + 1)
                                      : 0;
}

}  // namespace berth
