#include "engine/train/model_saver.h"

#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "common/artifact_store.h"
#include "common/error.h"
#include "engine/hf/adapter_folder.h"
#include "engine/hf/folder.h"
#include "engine/hf/safetensors.h"
#include "engine/hf/sentence_folder.h"
#include "engine/hf/settings_file.h"
#include "engine/hf/weight_files.h"
#include "engine/job/json.h"
#include "engine/job/record.h"
#include "engine/job/weight_sources.h"
#include "engine/nn/model.h"
#include "engine/tasks/prompts.h"
#include "engine/tasks/score/scorer.h"
#include "engine/tasks/task.h"
#include "engine/tokenizer/save.h"
#include "engine/train/adapter_files.h"
#include "engine/train/checkpoint/first_rank_work.h"
#include "engine/train/whole_model.h"

namespace berth {
namespace {

TokenizerUse tokenizer_use(const fs::path& model_dir, const v1::PreparedJob& prepared,
                           const ModelConfig& config) {
  const v1::JobSpec& job = prepared.job();
  const bool is_language_model = config.head == Head::kVocabulary;
  TokenizerUse use{.split_words = config.head == Head::kToken && !prepared.data().has_raw_text(),
                   .padded_batches = config.family->causal && !is_language_model,
                   .token_types = config.type_vocab_size > 1};
  // Training on short blocks does not shorten what a language model can take.
  if (!is_language_model ||
      tokenizer_length_limit(model_dir).value_or(job.max_length()) < job.max_length()) {
    use.max_length = job.max_length();
  }
  if (job.has_do_lower_case()) use.do_lower_case = job.do_lower_case();
  return use;
}

// All of the job's model folder but the weights.
void write_model_description(const fs::path& model_dir, const v1::PreparedJob& job,
                             const fs::path& output_dir, const char* config_name = kConfigFile) {
  const ModelConfig config = config_for_job(job);
  const std::optional<int32_t> pad_id =
      save_tokenizer(model_dir, output_dir, tokenizer_use(model_dir, job, config));
  const bool generates = config.family->causal && config.head == Head::kVocabulary;
  for (const std::string& name : side_files(model_dir)) {
    if (name == kGenerationFile && !generates) continue;
    write_file(make_place_for(output_dir, name), read_file(model_dir / name));
  }

  auto fields = nlohmann::json::parse(finetuned_config_json(job));
  // By this, transformers finds the last token of each text in a batch.
  if (pad_id) fields["pad_token_id"] = *pad_id;
  write_settings(output_dir, config_name, fields);

  if (config.head != Head::kPooling) return;
  SentenceSettings settings = sentence_settings_for(job.job(), model_dir);
  settings.normalize = job.normalize_embeddings();
  settings.max_seq_length = job.job().max_length();
  write_sentence_files(output_dir, settings, config.hidden_size);
}

// As much of a report as `berth predict` follows.
nlohmann::ordered_json job_settings(const RankTask& task) {
  const std::string job = job_record(task.job.job(), task.input_hashes, task.began_in);
  return {{"berth_version", BERTH_VERSION},
          {"job", nlohmann::ordered_json::parse(job)},
          {"plan", {{"data", to_json(publishable_plan(task.plan, task.job).data())}}}};
}

// sentence-transformers looks for them beside an adapter too.
void write_frozen_dense_modules(const RankTask& task, const fs::path& folder) {
  if (task.job.dense_modules().empty()) return;
  const WeightSources sources(task.model_dir, task.job);
  std::vector<const NamedParameter*> parameters;
  std::vector<StateTensor> tensors;
  for (const NamedParameter& named : sources.parameters()) {
    if (!is_of_dense_module(named.name)) continue;
    parameters.push_back(&named);
    tensors.push_back({named.name, named.shape});
  }
  WeightFiles files(folder, tensors);
  for (const NamedParameter* named : parameters) {
    pass_whole(*named, sources.values(*named), [&](auto piece) { files.append(piece); });
  }
}

// All of an adapter's folder but the weights.
void write_adapter_description(const RankTask& task, const fs::path& folder, TiedDecoder decoder) {
  write_model_description(task.model_dir, task.job, folder, kTrainedConfigFile);
  write_frozen_dense_modules(task, folder);
  write_file(folder / kAdapterFile, adapter_config_json(task.job, decoder));
  nlohmann::ordered_json settings = job_settings(task);
  settings[kBaseDigestsKey] = digests_of_base(task.input_hashes);
  write_file(folder / kAdapterJobFile, settings.dump(2) + "\n");
}

// With the index that joins them to a checkpoint's.
void write_frozen_shard(const RankTask& task, const Parameters& parameters,
                        const fs::path& folder) {
  constexpr const char* kShard = "frozen.safetensors";
  nlohmann::json shards;
  for (const NamedParameter& named : parameters.named()) {
    if (named.role != ParameterRole::kNotSaved) shards[named.name] = kTrainedWeightsFile;
  }
  std::vector<const NamedParameter*> frozen;
  std::vector<StateTensor> tensors;
  for (const FrozenParameter& each : parameters.frozen()) {
    if (each.named.role == ParameterRole::kNotSaved) continue;
    frozen.push_back(&each.named);
    tensors.push_back({each.named.name, each.named.shape});
    shards[each.named.name] = kShard;
  }
  const WeightSources sources(task.model_dir, task.job);
  SafetensorsWriter writer(folder / kShard, tensors);
  for (const NamedParameter* named : frozen) {
    pass_whole(*named, sources.values(*named), [&](auto piece) { writer.append(piece); });
  }
  write_settings(folder, kWeightsEntries[1],
                 {{"metadata", nlohmann::json::object()}, {"weight_map", shards}});
}

}  // namespace

ModelSaver::ModelSaver(const RankTask& task, const Trainer& trainer, const FrozenWeights& frozen)
    : task_(task), trainer_(trainer), frozen_(frozen) {
  if (trainer.groups().all.rank() != 0 || trainer.model().config().head != Head::kPooling) return;
  const WeightSources sources(task.model_dir, task.job);
  for (const NamedParameter& named : sources.bare_pooler()) {
    untrained_.push_back({named.name, named.shape});
    const int64_t count = named.rows() * named.cols();
    untrained_values_.resize(untrained_values_.size() + count);
    sources.values(named)(0, std::span(untrained_values_).last(count));
  }
}

void ModelSaver::save(const fs::path& output_dir) const {
  std::optional<WeightFiles> writer;
  std::optional<AdapterWriter> adapter;
  const PieceSink append = [&](std::span<const float> piece) { writer->append(piece); };
  WholeModel whole(trainer_, frozen_, append);
  FirstRankWork on_disk(trainer_.groups().all);
  on_disk([&] {
    // The small files go first, before anything else can take the room that was freed for them.
    write_model_description(task_.model_dir, task_.job, output_dir);
    if (const ModelConfig config = config_for_job(task_.job); config.lora) {
      const fs::path folder = output_dir / kAdapterFolder;
      fs::create_directory(folder);
      write_adapter_description(task_, folder, TiedDecoder::kSaved);
      adapter.emplace(folder / kAdapterWeightsFile, config, trainer_, frozen_);
    }
    std::vector<StateTensor> tensors = whole.tensors();
    tensors.insert(tensors.end(), untrained_.begin(), untrained_.end());
    writer.emplace(output_dir, tensors);
  });
  export_state(trainer_, StatePart::kWeights, [&](const std::string& name, auto piece) {
    on_disk([&] {
      // A step's loss is from before its update, so nothing has yet vouched for the last one.
      if (!all_finite(piece)) {
        fail(ErrorKind::kDiverged,
             "training diverged in the last step: {} is not finite; try a lower learning_rate",
             name);
      }
      whole.add_trained(name, piece);
      if (adapter) adapter->add_trained(name, piece);
    });
  });
  on_disk([&] {
    whole.add_the_rest();
    append(untrained_values_);
    if (adapter) adapter->add_the_rest();
  });
  on_disk.raise_on_every_rank();
}

void describe_unfinished_model(const RankTask& task, const fs::path& folder) {
  const ModelConfig config = config_for_job(task.job);
  if (config.lora) return write_adapter_description(task, folder, TiedDecoder::kLeftOut);
  write_model_description(task.model_dir, task.job, folder);
  write_file(folder / kUnfinishedJobFile, job_settings(task).dump(2) + "\n");
  const Parameters parameters = list_parameters(config);
  if (!parameters.frozen().empty()) write_frozen_shard(task, parameters, folder);
}

}  // namespace berth
