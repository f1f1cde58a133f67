#include "engine/tasks/cross_encoder.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "engine/hf/folder.h"
#include "engine/hf/sentence_folder.h"

namespace berth {
namespace {

// Of config.json: the key of versions 4 and 5, which holds an object, and that of earlier ones.
constexpr const char* kLibraryKey = "sentence_transformers";
constexpr const char* kOlderActivationKey = "sbert_ce_default_activation_function";
constexpr const char* kIdentityClass = "torch.nn.modules.linear.Identity";
constexpr const char* kSigmoidClass = "torch.nn.modules.activation.Sigmoid";

// Empty if it names none.
std::string activation_in(const nlohmann::json& config) {
  nlohmann::json name = config.value(kOlderActivationKey, nlohmann::json());
  if (config.contains(kLibraryKey) && config[kLibraryKey].contains("activation_fn")) {
    name = config[kLibraryKey]["activation_fn"];
  }
  return name.is_string() ? name.get<std::string>() : "";
}

void set_activation(nlohmann::json& config, const std::string& name) {
  config[kLibraryKey] = {{"activation_fn", name}};
  config[kOlderActivationKey] = name;
}

}  // namespace

void follow_cross_encoder(const Preparation& given) {
  v1::PreparedJob& job = given.prepared;
  nlohmann::json config = nlohmann::json::parse(job.model_config());
  if (const auto settings = read_cross_encoder_settings(given.model_dir)) {
    if (!settings->default_prompt.empty()) {
      bad_input(
          "the model is a CrossEncoder with a default prompt, which this version of berth does not "
          "implement. Put the prompt before each first text, and remove default_prompt_name from "
          "its {}",
          kPromptsFile);
    }
    if (!settings->activation.empty()) {
      set_activation(config, settings->activation);
    } else if (activation_in(config).empty() && given.config.labels.size() == 1) {
      set_activation(config, kSigmoidClass);
    }
    job.set_model_config(config.dump());
  }

  if (&task_of(job.job()) == &kRerankingTask) score_activation(job);
  if (&task_of(job.job()) != &kRegressionTask) return;
  score_activation(job);  // Refuses one that berth lacks.
  const std::string name = activation_in(config);
  if (job.purpose() != v1::PURPOSE_TRAIN || name.empty() || is_torch_class(name, "Identity"))
    return;
  job.add_notes(fmt::format(
      "Regression fits the head's own output to the labels, so the result has no {:.80} after it.",
      name.substr(name.rfind('.') + 1)));
}

ScoreActivation score_activation(const v1::PreparedJob& job) {
  const bool trains = job.purpose() == v1::PURPOSE_TRAIN;
  std::string name = trains ? "" : activation_in(nlohmann::json::parse(job.model_config()));
  if (name.empty() && !trains && &task_of(job.job()) == &kRerankingTask) name = kSigmoidClass;
  if (name.empty() || is_torch_class(name, "Identity")) return [](float x) { return x; };
  if (is_torch_class(name, "Sigmoid")) return [](float x) { return 1 / (1 + std::exp(-x)); };
  if (is_torch_class(name, "Tanh")) return [](float x) { return std::tanh(x); };
  bad_input(
      "the model's activation_fn is {:.200?}, and this version of berth implements only torch's "
      "Identity, Sigmoid and Tanh",
      name);
}

void write_activation(const v1::PreparedJob& job, nlohmann::json& config) {
  // Where none is named, the library gives a single output a sigmoid.
  if (&task_of(job.job()) == &kRegressionTask) return set_activation(config, kIdentityClass);
  if (&task_of(job.job()) == &kRerankingTask) {
    const std::string own = job.head_rows().empty() ? "" : activation_in(config);
    return set_activation(config, own.empty() ? kSigmoidClass : own);
  }
  // Multi-label's scores are probabilities, as the library's are where it finds no name.
  if (&task_of(job.job()) == &kMultiLabelTask && !activation_in(config).empty())
    return set_activation(config, kSigmoidClass);
  if (!job.head_rows().empty()) return;
  config.erase(kLibraryKey);
  config.erase(kOlderActivationKey);
}

}  // namespace berth
