#include "engine/hf/adapter_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "common/error.h"
#include "common/sha256.h"
#include "engine/hf/folder.h"
#include "engine/hf/settings_file.h"
#include "engine/nn/lora.h"

namespace berth {
namespace {

using nlohmann::json;

// As the job's keys allow.
constexpr int32_t kHighestRank = 1024;
constexpr double kHighestAlpha = 1e6;

// Any other key that is set asks for some variant of LoRA, as those of later releases may too.
constexpr std::string_view kUnderstoodKeys[] = {
    "peft_type", "base_model_name_or_path", "revision", "task_type", "auto_mapping", "r",
    "lora_alpha", "lora_dropout", "use_rslora", "bias", "init_lora_weights", "target_modules",
    // The stored tensors show what came of these.
    "exclude_modules", "layers_to_transform", "layers_pattern", "modules_to_save",
    "ensure_weight_tying", "eva_config",
    // These have no effect by themselves.
    "fan_in_fan_out", "inference_mode", "megatron_core", "merge_weights", "peft_version",
    "qalora_group_size", "runtime_config"};

constexpr std::pair<std::string_view, Head> kTaskTypes[] = {{"SEQ_CLS", Head::kSequence},
                                                            {"TOKEN_CLS", Head::kToken},
                                                            {"QUESTION_ANS", Head::kSpan},
                                                            {"CAUSAL_LM", Head::kVocabulary},
                                                            {"FEATURE_EXTRACTION", Head::kPooling}};
// The first that ends a class's name decides.
constexpr std::pair<std::string_view, Head> kClassEndings[] = {
    {"ForSequenceClassification", Head::kSequence},
    {"ForTokenClassification", Head::kToken},
    {"ForQuestionAnswering", Head::kSpan},
    {"ForMaskedLM", Head::kVocabulary},
    {"LMHeadModel", Head::kVocabulary},
    {"Model", Head::kPooling}};

class AdapterConfigReader {
 public:
  explicit AdapterConfigReader(const fs::path& folder)
      : fields_(read_settings(folder, kAdapterFile)) {
    if (!fields_.is_object()) bad_input("the model's {} is not a JSON object", kAdapterFile);
  }

  AdapterConfig read() const {
    refuse_variants();
    AdapterConfig config;
    config.base = text("base_model_name_or_path");
    config.revision = text("revision");
    config.head = head();
    const double rank = number("r", kUsualLoraRank);
    if (rank < 1 || rank > kHighestRank || rank != std::floor(rank)) {
      refuse_value("r", fmt::format("a whole number from 1 to {}", kHighestRank));
    }
    config.rank = static_cast<int32_t>(rank);
    config.is_rank_stabilized = flag("use_rslora");
    config.alpha = number("lora_alpha", kUsualLoraAlpha);
    if (config.alpha <= 0 || config.plain_alpha() > kHighestAlpha) {
      refuse_value("lora_alpha", fmt::format("above 0 and at most {}", kHighestAlpha));
    }
    config.dropout = number("lora_dropout", 0);
    if (config.dropout < 0 || config.dropout >= 1 || static_cast<float>(config.dropout) == 1) {
      refuse_value("lora_dropout", "at least 0 and below 1");
    }
    config.targets = targets();
    return config;
  }

 private:
  json at(const std::string& key) const { return fields_.value(key, json()); }

  [[noreturn]] void refuse_value(const std::string& key, std::string_view wanted) const {
    bad_input("the model's {} has {}: {:.200}, which must be {}", kAdapterFile, key, at(key).dump(),
              wanted);
  }

  [[noreturn]] void refuse_option(const std::string& key) const {
    bad_input(
        "the model's {} has {:.80}: {:.200}, which this version of berth does not implement. Use "
        "what PEFT's merge_and_unload() returns, saved with its tokenizer",
        kAdapterFile, key, at(key).dump());
  }

  std::string text(const std::string& key) const {
    if (at(key).is_null()) return "";
    if (!at(key).is_string()) refuse_value(key, "a string");
    return at(key);
  }

  double number(const std::string& key, double otherwise) const {
    if (!fields_.contains(key)) return otherwise;
    if (!at(key).is_number()) refuse_value(key, "a number");
    return at(key);
  }

  bool flag(const std::string& key) const {
    if (!at(key).is_null() && !at(key).is_boolean()) refuse_value(key, "true or false");
    return at(key) == true;
  }

  void refuse_variants() const {
    if (at("peft_type").is_null()) bad_input("the model's {} has no peft_type", kAdapterFile);
    if (at("peft_type") != "LORA") refuse_option("peft_type");
    if (!at("bias").is_null() && at("bias") != "none") refuse_option("bias");
    // The others, such as PiSSA, take their first values out of the base's weights.
    const json start = at("init_lora_weights");
    if (!start.is_null() && !start.is_boolean() && start != "gaussian" && start != "eva" &&
        start != "orthogonal") {
      refuse_option("init_lora_weights");
    }
    for (const auto& [key, value] : fields_.items()) {
      const bool is_set = !value.empty() && value != false;
      if (is_set && std::ranges::count(kUnderstoodKeys, key) == 0) refuse_option(key);
    }
  }

  std::optional<Head> head() const {
    if (const std::string type = text("task_type"); !type.empty()) {
      for (const auto& [name, kind] : kTaskTypes) {
        if (type == name) return kind;
      }
      refuse_option("task_type");
    }
    const json mapping = at("auto_mapping");
    if (!mapping.contains("base_model_class") || !mapping["base_model_class"].is_string())
      return {};
    for (const auto& [ending, kind] : kClassEndings) {
      if (mapping["base_model_class"].get<std::string>().ends_with(ending)) return kind;
    }
    return {};
  }

  std::vector<std::string> targets() const {
    const json listed = at("target_modules");
    if (listed.is_null() || listed.is_string()) return {};
    if (!listed.is_array() || !std::ranges::all_of(listed, &json::is_string)) {
      refuse_value("target_modules", "a string or a list of them");
    }
    return listed;
  }

  json fields_;
};

std::string weights_entry(const fs::path& folder) {
  for (const char* entry : kAdapterWeightsEntries) {
    if (fs::is_regular_file(folder / entry)) return entry;
  }
  bad_input("the model has {}, but no {}", kAdapterFile, kAdapterWeightsFile);
}

}  // namespace

double AdapterConfig::plain_alpha() const {
  return is_rank_stabilized ? alpha * std::sqrt(rank) : alpha;
}

bool has_adapter(const fs::path& folder) { return is_file(folder / kAdapterFile); }

AdapterConfig read_adapter_config(const fs::path& folder) {
  return AdapterConfigReader(folder).read();
}

std::map<std::string, std::string> base_digests(const fs::path& folder) {
  const json job = read_settings(folder, kAdapterJobFile);
  std::map<std::string, std::string> digests;
  if (!job.contains(kBaseDigestsKey)) return digests;
  for (const auto& [name, digest] : job[kBaseDigestsKey].items()) {
    if (!is_plain_name(name) || !digest.is_string() || !is_sha256(digest.get<std::string>())) {
      bad_input("the model's {} is damaged: {} must give files' SHA-256", kAdapterJobFile,
                kBaseDigestsKey);
    }
    digests[name] = digest;
  }
  return digests;
}

std::map<std::string, std::string> digests_of_base(
    const std::map<std::string, std::string>& inputs) {
  std::map<std::string, std::string> digests;
  for (const auto& [name, digest] : inputs) {
    if (!holds_tensors(name) || std::ranges::count(kAdapterWeightsEntries, name) > 0) continue;
    digests[fs::path(name).filename()] = digest;
  }
  return digests;
}

StoredAdapter::StoredAdapter(const fs::path& folder)
    : config_(read_adapter_config(folder)),
      file_name_(weights_entry(folder)),
      file_(open_tensor_file(folder / file_name_)) {
  const std::string a_ending = lora_a_name("");
  const std::string b_ending = lora_b_name("");
  for (const auto& [stored_name, entry] : file_->entries()) {
    if (!stored_name.starts_with(kPeftPrefix)) {
      bad_input("the model's {} has {:.200?}, but PEFT's names begin with {}", file_name_,
                stored_name, kPeftPrefix);
    }
    const std::string name = stored_name.substr(kPeftPrefix.size());
    const StoredTensor tensor{file_.get(), &entry};
    if (name.ends_with(a_ending)) {
      factors_[name.substr(0, name.size() - a_ending.size())].a = tensor;
    } else if (name.ends_with(b_ending)) {
      factors_[name.substr(0, name.size() - b_ending.size())].b = tensor;
    } else {
      saved_[name] = tensor;
    }
  }
  if (factors_.empty()) bad_input("the model's {} has no linear layer's lora_A", file_name_);
  for (const auto& [module, pair] : factors_) check(module, pair);
}

void StoredAdapter::check(const std::string& module, const Factors& pair) const {
  for (const auto& [tensor, axis] : {std::pair(pair.a, 0), std::pair(pair.b, 1)}) {
    if (tensor.entry == nullptr) {
      bad_input("the model's {} lacks {:.200?}", file_name_,
                axis == 0 ? lora_a_name(module) : lora_b_name(module));
    }
    const std::vector<int64_t>& shape = tensor.entry->shape;
    if (shape.size() == 2 && shape[axis] == config_.rank) continue;
    bad_input("the model's {} has {:.200?} with shape [{}], but its {} has r: {}", file_name_,
              tensor.entry->name, fmt::join(shape, ", "), kAdapterFile, config_.rank);
  }
  const auto names_it = [&](const std::string& target) {
    return module == target || module.ends_with("." + target);
  };
  if (config_.targets.empty() || std::ranges::any_of(config_.targets, names_it)) return;
  bad_input(
      "the model's {} has an adapter for {:.200?}, which is not among its {}'s target_modules",
      file_name_, module, kAdapterFile);
}

}  // namespace berth
