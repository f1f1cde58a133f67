#include "cli/job_inputs.h"

#include "cli/terminal.h"
#include "common/error.h"
#include "engine/hf/stored_weights.h"
#include "engine/job/prepare.h"

namespace berth {

fs::path checked_data_file(const char* key, const std::string& path) {
  if (path.empty()) return {};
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

LocalModel locate_model_visibly(const std::string& model, const std::string& revision,
                                ModelParts parts, SentenceFiles sentence) {
  TransferView view("Downloading");
  return locate_model(
      model, revision, parts, sentence,
      [&](const std::string& file, int64_t done, int64_t total) { view.show(file, done, total); });
}

void warn_of_guessed_pooling(const v1::JobSpec& spec, const LocalModel& model) {
  if (!reads_sentence_files(spec) || spec.has_pooling() || !model.sentence_files_unknown) return;
  print_message(fmt::format(
      "Warning: the hub is out of reach, and the cache does not say whether {0} has a "
      "modules.json. It is taken for a plain transformer, with mean pooling, which is wrong for "
      "some embedding models. To settle it, run `berth pull {0}` with a network, or set `pooling`.",
      spec.model()));
}

LocalJob locate_inputs(v1::JobSpec spec, InputUse use) {
  LocalJob job;
  job.files.train_file = checked_data_file("train_file", spec.train_file());
  job.files.validation_file = checked_data_file("validation_file", spec.validation_file());
  ModelParts parts = job.files.train_file.empty() ? ModelParts::kConfig : ModelParts::kTokenizer;
  if (use == InputUse::kTrain) {
    if (job.files.train_file.empty()) bad_input("train_file is missing: a job needs data");
    parts = ModelParts::kWeights;
  }

  const SentenceFiles sentence =
      reads_sentence_files(spec) ? SentenceFiles::kTake : SentenceFiles::kLeave;
  const LocalModel model =
      locate_model_visibly(spec.model(), spec.model_revision(), parts, sentence);
  warn_of_guessed_pooling(spec, model);
  // A damaged file is refused by its header, before all of it is hashed or sent.
  if (parts == ModelParts::kWeights) const StoredWeights sound(model.dir);
  if (!model.commit.empty()) spec.set_model_revision(model.commit);
  job.spec = std::move(spec);
  job.files.model_dir = fs::absolute(model.dir);
  job.model_files = model.files;
  return job;
}

}  // namespace berth
