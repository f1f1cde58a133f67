#include "cli/job_inputs.h"

#include "cli/terminal.h"
#include "common/error.h"
#include "engine/hf/folder.h"
#include "engine/hf/stored_weights.h"
#include "engine/job/prepare.h"

namespace berth {
namespace {

LocalModel locate_alone(const std::string& model, const std::string& revision, ModelParts parts) {
  TransferView view("Downloading");
  LocalModel found = locate_model(
      model, revision, parts,
      [&](const std::string& file, int64_t done, int64_t total) { view.show(file, done, total); },
      [&](const std::string& reason, std::chrono::seconds time) {
        view.say(fmt::format("Trying again in {} s, since {}.", time.count(), reason));
        pause_silently(reason, time);
      });
  if (!found.outage.empty()) {
    print_message(fmt::format("Using the cache's copy of {}, of commit {}, since {}.", model,
                              found.commit, found.outage));
  }
  return found;
}

fs::path checked_data_file(const char* key, const std::string& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) bad_input("cannot read {} {}: {}", key, path, error.message());
  if (fs::is_directory(status)) {
    bad_input(
        "{} {} is a folder, not a file. If it has a folder of texts for each class, gather them "
        "with `{}`",
        key, path,
        R"(for f in FOLDER/*/*; do jq -cRs --arg f "$f" '{text: ., "label": ($f / "/")[-2]}' "$f"; done > rows.jsonl)");
  }
  // It is read more than once, which a pipe does not allow.
  if (!fs::is_regular_file(status)) bad_input("{} {} is not a regular file", key, path);
  return path;
}

}  // namespace

fs::path locate_data_file(const char* key, const std::string& path, CollectionUse use,
                          const std::string& role, JobFiles& files) {
  if (path.empty()) return {};
  fs::path file = checked_data_file(key, judgements_in(path, use));
  if (file != path)
    print_message(fmt::format("Reading the judgements in {}.", printable(file.string())));
  files.collection_files.merge(collection_files(file, role));
  return file;
}

LocalModel locate_model_visibly(const std::string& model, const std::string& revision,
                                ModelParts parts, const BaseChoice& base) {
  const ModelLocator locate = [&](const std::string& name, const std::string& at) {
    return locate_alone(name, at, parts);
  };
  return with_base(model, locate(model, revision), base, locate);
}

void refuse_guessed_pooling(const v1::JobSpec& spec, const LocalModel& model) {
  const std::string& unknown = model.unknown_sentence_file;
  const bool may_be_plain = unknown == kModulesFile;
  if (!reads_sentence_files(spec) || unknown.empty() || (may_be_plain && spec.has_pooling()))
    return;
  bad_input(
      "the hub is out of reach, and the cache does not say whether {0} has a {1}, which decides "
      "how it embeds a text. Run `berth pull {0}` with a network{2}",
      spec.model(), unknown,
      may_be_plain ? ", or set `pooling` to mean or cls to take it for a plain transformer" : "");
}

LocalJob locate_inputs(v1::JobSpec spec, InputUse use) {
  LocalJob job;
  JobFiles& files = job.files;
  files.train_file =
      locate_data_file("train_file", spec.train_file(), CollectionUse::kTrain, "train", files);
  files.validation_file = locate_data_file("validation_file", spec.validation_file(),
                                           CollectionUse::kValidate, "validation", files);
  if (spec.has_train_file()) spec.set_train_file(files.train_file);
  if (spec.has_validation_file()) spec.set_validation_file(files.validation_file);
  ModelParts parts = job.files.train_file.empty() ? ModelParts::kConfig : ModelParts::kShapes;
  if (use == InputUse::kTrain) {
    if (job.files.train_file.empty()) bad_input("train_file is missing: a job needs data");
    parts = ModelParts::kWeights;
  }

  const LocalModel model = locate_model_visibly(spec, parts);
  refuse_guessed_pooling(spec, model);
  // A damaged file is refused by its header, before all of it is hashed or sent.
  if (parts == ModelParts::kWeights) const StoredWeights sound(model.dir);
  if (!model.commit.empty()) spec.set_model_revision(model.commit);
  if (model.joined) {
    spec.set_base_model(model.joined->base);
    if (!model.joined->base_commit.empty()) spec.set_base_model_revision(model.joined->base_commit);
    job.joined = model.joined->links;
  }
  job.spec = std::move(spec);
  job.files.model_dir = fs::absolute(model.dir);
  job.model_files = model.files;
  return job;
}

void note_local_base(const v1::JobSpec& spec, const HashedInputs& inputs) {
  const bool is_adapter = spec.has_base_model();
  const bool trains_adapter = spec.has_lora_r() ? spec.lora_r() > 0 : is_adapter;
  const bool is_on_hub = is_adapter ? spec.has_base_model_revision() : spec.has_model_revision();
  if (!trains_adapter || is_on_hub) return;
  remember_base(is_adapter ? spec.base_model() : spec.model(), hashes_by_name(inputs));
}

}  // namespace berth
