// What a job makes of a model's configuration, before training and after.

#include <nlohmann/json.hpp>

#include "common/error.h"
#include "engine/hf/folder.h"
#include "engine/hf/sentence_folder.h"
#include "engine/hf/settings_file.h"
#include "engine/models/config.h"
#include "engine/nn/lora.h"
#include "engine/tasks/cross_encoder.h"
#include "engine/tasks/task.h"
#include "engine/tasks/values.h"

namespace berth {
namespace {

// A layer of the head that trains whole has no use for an adapter.
std::set<std::string> adapted_modules(const v1::PreparedJob& job, const ModelSpec& config) {
  const std::set<std::string> chosen(job.lora_modules().begin(), job.lora_modules().end());
  const v1::JobSpec& spec = job.job();
  const int lowest =
      spec.freeze_layers() > 0 || spec.freeze_embeddings() ? spec.freeze_layers() : -1;
  std::set<std::string> adapted;
  for (const LinearModule& module : linear_modules(config)) {
    const bool trains_whole = module.block == std::ssize(config.blocks) &&
                              !config.frozen.head_modules.contains(module.name);
    if (module.block < lowest || trains_whole) continue;
    if (chosen.empty() ? module.is_usual_target : chosen.contains(module.name)) {
      adapted.insert(module.name);
    }
  }
  return adapted;
}

void choose_what_trains(const v1::PreparedJob& job, ModelSpec& config) {
  const v1::JobSpec& spec = job.job();
  const auto layers = static_cast<int32_t>(config.blocks.size());
  if (spec.freeze_layers() > layers) {
    bad_key("freeze_layers", "is {}, but the model has only {} layers", spec.freeze_layers(),
            layers);
  }
  config.frozen = {spec.freeze_embeddings(), spec.freeze_layers()};
  if (spec.lora_r() == 0) return;
  config.frozen = {
      .embeddings = true,
      .blocks = layers,
      .head_modules = {job.frozen_head_modules().begin(), job.frozen_head_modules().end()}};
  config.lora = {spec.lora_r(),
                 static_cast<float>(spec.has_lora_alpha() ? spec.lora_alpha() : kUsualLoraAlpha),
                 static_cast<float>(spec.lora_dropout()), adapted_modules(job, config)};
}

}  // namespace

ModelConfig config_for_job(const v1::PreparedJob& job) {
  const v1::JobSpec& spec = job.job();
  ModelConfig config = parse_model_config(
      job.model_config(), spec.has_dropout() ? std::optional<float>(spec.dropout()) : std::nullopt);
  const TaskDefinition& task = task_of(spec);
  config.head = task.head;
  if (config.unimplemented_heads.contains(task.head)) {
    bad_input("the model's config.json has {}, and this version of berth lacks that head for {}",
              config.unimplemented_heads.at(task.head), task.name);
  }
  config.pooling.clear();
  if (task.head == Head::kSequence) config.pooling = {config.sequence_pooling};
  config.texts_per_row = std::max(1, job.data().texts_per_row());
  config.labels = label_names(job.data());
  if (task.configure != nullptr) task.configure(job, config);
  if (job.purpose() == v1::PURPOSE_TRAIN) choose_what_trains(job, config);
  return config;
}

void follow_model_folder(const Preparation& given) {
  v1::JobSpec& job = *given.prepared.mutable_job();
  const Head head = task_of(job).head;
  // A language model's max_length cuts no text: it is the size of a block.
  if (!job.has_max_length() && head != Head::kVocabulary) {
    if (const std::optional<int32_t> limit = tokenizer_length_limit(given.model_dir)) {
      job.set_max_length(std::min(*limit, given.config.longest_text()));
    }
  }

  TokenizerOptions& tokenizer = given.use.tokenizer;
  // A model that berth has trained is run as it was trained.
  tokenizer.check_case = given.use.purpose == v1::PURPOSE_TRAIN ||
                         !fs::exists(given.model_dir / job_settings_file(given.model_dir));
  tokenizer.check_residues = job.max_unknown_share() < 1;
  if (job.has_do_lower_case()) tokenizer.do_lower_case = job.do_lower_case();
  if (head != Head::kSequence) return;
  if (given.config.family->causal) {
    const nlohmann::json id = nlohmann::json::parse(given.prepared.model_config())["pad_token_id"];
    if (id.is_number_integer()) tokenizer.final_padding = id.get<int32_t>();
    tokenizer.prefer_batch_padding = given.use.purpose == v1::PURPOSE_TRAIN;
  }
  follow_cross_encoder(given);
}

std::string finetuned_config_json(const v1::PreparedJob& job) {
  const ModelConfig config = config_for_job(job);
  nlohmann::json fields = nlohmann::json::parse(job.model_config());
  erase_paths(fields);
  for (const char* stale : {"_num_labels", "num_labels", "id2label", "label2id", "problem_type"}) {
    fields.erase(stale);
  }
  for (const char* key : {"dtype", "torch_dtype"}) {
    if (fields.contains(key)) fields[key] = "float32";
  }
  write_activation(job, fields);
  if (config.family->complete_config != nullptr) config.family->complete_config(config, fields);
  fields["model_type"] = config.family->model_type;
  fields["architectures"] = {config.architecture()};
  if (const auto type = task_of(job.job()).problem_type; !type.empty())
    fields["problem_type"] = type;
  for (int id = 0; config.head != Head::kPooling && id < std::ssize(config.labels); ++id) {
    fields["id2label"][std::to_string(id)] = config.labels[id];
    fields["label2id"][config.labels[id]] = id;
  }
  return fields.dump(2) + "\n";
}

}  // namespace berth
