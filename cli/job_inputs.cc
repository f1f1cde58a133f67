#include "cli/job_inputs.h"

#include "cli/interruption.h"
#include "cli/terminal.h"
#include "common/digest_cache.h"
#include "common/error.h"
#include "common/host.h"
#include "common/text.h"
#include "coordinator/preparation.h"
#include "engine/hf/stored_weights.h"
#include "engine/job/prepare.h"

namespace berth {

fs::path checked_data_file(const char* key, const std::string& path) {
  if (path.empty()) return {};
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) bad_input("cannot read {} {}: {}", key, path, error.message());
  // It is read more than once, which a pipe does not allow.
  if (!fs::is_regular_file(status)) {
    bad_input("{} {} is {}", key, path,
              fs::is_directory(status) ? "a folder, not a file" : "not a regular file");
  }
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

HashedInputs hash_inputs(const LocalJob& job) {
  const DigestCache digests{.cache_dir = default_cache_dir()};
  HashedInputs hashed;
  const auto describe = [&](v1::Artifact& artifact, const std::string& name, const fs::path& file) {
    artifact.set_name(name);
    artifact.set_sha256(digests.sha256_of(file));
    artifact.set_size_bytes(static_cast<int64_t>(fs::file_size(file)));
    hashed.files.emplace_back(artifact, file);
  };
  v1::JobInputs& inputs = hashed.inputs;
  for (const std::string& name : job.model_files) {
    describe(*inputs.add_model_files(), name, job.files.model_dir / name);
  }
  if (!job.files.train_file.empty()) {
    describe(*inputs.mutable_train_file(), "train_file", job.files.train_file);
  }
  if (!job.files.validation_file.empty()) {
    describe(*inputs.mutable_validation_file(), "validation_file", job.files.validation_file);
  }
  return hashed;
}

std::map<std::string, std::string> hashes_by_name(const HashedInputs& hashed) {
  std::map<std::string, std::string> hashes;
  for (const auto& [artifact, file] : hashed.files) hashes[artifact.name()] = artifact.sha256();
  return hashes;
}

v1::SubmitJobRequest make_submission(const LocalJob& job, const HashedInputs& hashed) {
  v1::SubmitJobRequest request;
  *request.mutable_spec() = job.spec;
  *request.mutable_inputs() = hashed.inputs;
  request.set_idempotency_key(random_hex(32));
  return request;
}

v1::PreparedJob prepare_locally(const LocalJob& job) {
  stop_on_signals();  // Before there is a folder to clean up.
  return prepare_locally(job, TempDir().path());
}

v1::PreparedJob prepare_locally(const LocalJob& job, const fs::path& tokens_dir,
                                v1::Purpose purpose) {
  const std::stop_token stop = stop_on_signals();
  v1::PreparationOrder order;
  *order.mutable_spec() = job.spec;
  order.set_model_dir(job.files.model_dir);
  order.set_train_file(job.files.train_file);
  order.set_validation_file(job.files.validation_file);
  order.set_out_dir(tokens_dir);
  order.set_purpose(purpose);
  return prepare_in_child(order, [&] { return stop.stop_requested(); });
}

}  // namespace berth
