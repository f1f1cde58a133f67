#include "launch/local_job.h"

#include "common/digest_cache.h"
#include "common/host.h"
#include "common/job_data.h"
#include "launch/interruption.h"
#include "launch/preparation.h"

namespace berth {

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
    if (const auto remote = job.remote_files.find(name); remote != job.remote_files.end()) {
      *inputs.add_model_files() = remote->second;
    } else {
      describe(*inputs.add_model_files(), name, job.files.model_dir / name);
    }
  }
  if (!job.files.train_file.empty()) {
    describe(*inputs.mutable_train_file(), "train_file", job.files.train_file);
  }
  if (!job.files.validation_file.empty()) {
    describe(*inputs.mutable_validation_file(), "validation_file", job.files.validation_file);
  }
  for (const auto& [name, file] : job.files.companion_files) {
    describe(*inputs.add_companion_files(), name, file);
  }
  const auto describe_parts = [&](const char* role, const std::vector<DataPart>& parts,
                                  const v1::Artifact& first, auto& artifacts) {
    for (size_t i = 0; i < parts.size(); ++i) {
      v1::Artifact& part = *artifacts.Add() = first;
      if (i > 0) describe(part, name_of_part(role, i), parts[i].path);
      part.set_name(parts[i].name);
    }
  };
  describe_parts("train", job.files.train_parts, inputs.train_file(),
                 *inputs.mutable_train_parts());
  describe_parts("validation", job.files.validation_parts, inputs.validation_file(),
                 *inputs.mutable_validation_parts());
  return hashed;
}

std::map<std::string, std::string> hashes_by_name(const HashedInputs& hashed) {
  std::map<std::string, std::string> hashes;
  for (const auto& [artifact, file] : hashed.files) hashes[artifact.name()] = artifact.sha256();
  return hashes;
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
  for (const auto& [name, file] : job.files.companion_files) {
    (*order.mutable_companion_files())[name] = file;
  }
  const auto list_parts = [](const std::vector<DataPart>& parts, auto& listed) {
    for (const DataPart& part : parts) {
      listed.Add()->set_path(part.path);
      listed.rbegin()->set_name(part.name);
    }
  };
  list_parts(job.files.train_parts, *order.mutable_train_parts());
  list_parts(job.files.validation_parts, *order.mutable_validation_parts());
  if (job.tokens && job.began_in.empty()) {
    *order.mutable_tokenized() = job.tokens->data;
    for (const fs::directory_entry& file : fs::directory_iterator(job.tokens->folder.path())) {
      fs::create_symlink(file.path(), tokens_dir / file.path().filename());
    }
  }
  order.set_out_dir(tokens_dir);
  order.set_purpose(purpose);
  *order.mutable_mining() = job.mining;
  order.set_is_migrated(!job.began_in.empty());
  return prepare_in_child(order, [&] { return stop.stop_requested(); });
}

}  // namespace berth
