// What a job makes of a model's configuration, before training and after.

#include <nlohmann/json.hpp>

#include "common/error.h"
#include "engine/models/config.h"

namespace berth {
namespace {

Head head_for(const std::string& task) {
  if (task == "token-classification") return Head::kToken;
  if (task == "masked-lm" || task == "causal-lm") return Head::kVocabulary;
  return task == "embedding" ? Head::kPooling : Head::kSequence;
}

Reading reading_for(const v1::JobSpec& job, const ModelConfig& config) {
  if (config.head == Head::kSequence) {
    return config.family->causal ? Reading::kLastToken : Reading::kFirstToken;
  }
  const bool first = config.head == Head::kPooling && job.pooling() == "cls";
  return first ? Reading::kFirstToken : Reading::kAllTokens;
}

void require_able(const ModelConfig& config, const v1::JobSpec& job) {
  const Family& family = *config.family;
  if (config.head == Head::kVocabulary && !config.tied_output) {
    bad_input(
        "the model's config.json has tie_word_embeddings: false, and this version of berth "
        "implements only true");
  }
  if (job.task() == (family.causal ? "masked-lm" : "causal-lm")) {
    bad_input("task is {}, but a {} model's language task is {}", job.task(), family.model_type,
              family.causal ? "causal-lm" : "masked-lm");
  }
  if (family.causal && job.task() == "embedding" && job.pooling() == "cls") {
    bad_input("pooling is cls, but a {} model's first token sees no other; use mean",
              family.model_type);
  }
}

const char* problem_type_of(const std::string& task) {
  if (task == "regression") return "regression";
  return task == "multi-label" ? "multi_label_classification" : "single_label_classification";
}

}  // namespace

ModelConfig config_for_job(const v1::PreparedJob& job) {
  const v1::JobSpec& spec = job.job();
  ModelConfig config = parse_model_config(
      job.model_config(), spec.has_dropout() ? std::optional<float>(spec.dropout()) : std::nullopt);
  config.head = head_for(spec.task());
  require_able(config, spec);
  config.reading = reading_for(spec, config);
  config.texts_per_row = std::max(1, job.data().texts_per_row());
  config.labels = {job.data().labels().begin(), job.data().labels().end()};
  if (spec.task() == "regression") config.labels = {placeholder_label(0)};
  return config;
}

std::string finetuned_config_json(const v1::PreparedJob& job) {
  const ModelConfig config = config_for_job(job);
  nlohmann::json fields = nlohmann::json::parse(job.model_config());
  for (const char* stale :
       {"_name_or_path", "_num_labels", "num_labels", "id2label", "label2id", "problem_type"}) {
    fields.erase(stale);
  }
  for (const char* key : {"dtype", "torch_dtype"}) {
    if (fields.contains(key)) fields[key] = "float32";
  }
  fields["architectures"] = {config.architecture()};
  if (config.head == Head::kSequence) fields["problem_type"] = problem_type_of(job.job().task());
  for (int id = 0; config.head != Head::kPooling && id < std::ssize(config.labels); ++id) {
    fields["id2label"][std::to_string(id)] = config.labels[id];
    fields["label2id"][config.labels[id]] = id;
  }
  return fields.dump(2) + "\n";
}

}  // namespace berth
