#include "worker/job_files.h"

#include <algorithm>
#include <set>
#include <vector>

#include "common/failure.h"
#include "common/sha256.h"
#include "engine/job/cadence.h"
#include "engine/train/checkpoint/store.h"
#include "launch/rank_group.h"

namespace berth {
namespace {

std::vector<v1::Artifact> inputs_of(const v1::Assignment& assignment) {
  std::vector files(assignment.model_files().begin(), assignment.model_files().end());
  files.insert(files.end(), assignment.token_files().begin(), assignment.token_files().end());
  return files;
}

}  // namespace

int64_t disk_bytes_for(const v1::Assignment& assignment, const ArtifactStore& cache) {
  int64_t bytes = output_disk_bytes(assignment, assignment.ranks(0));
  // On a tight disk a checkpoint goes once it is uploaded, and so need not fit beside the result.
  const v1::JobSpec& job = assignment.job().job();
  const bool saves = assignment.ranks(0) == 0 && assignment.job().purpose() == v1::PURPOSE_TRAIN;
  if (saves && save_policy(job, assignment.plan().steps()).is_required) {
    bytes = std::max(bytes, one_checkpoint_bytes(job, assignment.plan()));
  }
  // What makes a model of a checkpoint: see describe_unfinished_model.
  if (saves && assignment.plan().adapter_parameters() == 0) {
    bytes += assignment.plan().frozen_parameters() * int64_t{sizeof(float)};
  }
  for (const v1::Artifact& file : inputs_of(assignment)) {
    if (!cache.has(file.sha256())) bytes += file.size_bytes();
  }
  return bytes;
}

void fetch_inputs(const v1::Assignment& assignment, ArtifactStore& cache, const Client& client,
                  Outbox& outbox) {
  for (const v1::Artifact& file : inputs_of(assignment)) {
    if (cache.has(file.sha256())) {
      if (sha256_of_file(cache.path(file.sha256())) == file.sha256()) continue;
      outbox.remark(fmt::format("the cached {} is damaged, and is fetched again", file.name()));
    }
    cache.put(file.sha256(), file.size_bytes(),
              [&](const ByteSink& sink) { client.download(file.sha256(), sink); });
  }
}

v1::RankOrder lay_out_folders(const v1::Assignment& assignment, const ArtifactStore& cache,
                              const fs::path& folder) {
  v1::RankOrder order;
  *order.mutable_assignment() = assignment;
  order.set_model_dir(folder / "model");
  order.set_tokens_dir(folder / "tokens");
  order.set_output_dir(folder / "output");
  order.set_description_dir(folder / "description");
  for (const v1::Artifact& file : assignment.model_files()) {
    cache.link(file.sha256(), order.model_dir(), file.name());
  }
  for (const v1::Artifact& file : assignment.token_files()) {
    cache.link(file.sha256(), order.tokens_dir(), file.name());
  }
  fs::create_directory(order.output_dir());
  fs::create_directory(order.description_dir());
  return order;
}

std::string spoilt_input(const v1::RankOrder& order) {
  const v1::Assignment& assignment = order.assignment();
  for (const auto& [folder, files] : {std::pair(order.model_dir(), &assignment.model_files()),
                                      std::pair(order.tokens_dir(), &assignment.token_files())}) {
    for (const v1::Artifact& file : *files) {
      try {
        if (sha256_of_file(fs::path(folder) / file.name()) != file.sha256()) return file.name();
      } catch (const Error&) {
        return file.name();
      }
    }
  }
  return "";
}

void trim_cache(ArtifactStore& cache, int64_t bytes,
                std::span<const v1::Assignment* const> in_use) {
  std::set<std::string> needed;
  for (const v1::Assignment* assignment : in_use) {
    for (const v1::Artifact& file : inputs_of(*assignment)) {
      if (needed.insert(file.sha256()).second) bytes -= file.size_bytes();
    }
  }
  cache.trim(bytes, needed);
}

v1::Success describe_outputs(const fs::path& folder) {
  v1::Success success;
  for (const std::string& name : artifact_names_in(folder)) {
    const fs::path file = folder / name;
    v1::Artifact& output = *success.add_outputs();
    output.set_name(name);
    output.set_size_bytes(static_cast<int64_t>(fs::file_size(file)));
    output.set_sha256(sha256_of_file(file));
  }
  return success;
}

void deliver(const Client& client, std::span<const Parcel> parcels,
             const v1::ReportAttemptRequest& report) {
  // A server that restarts on the way forgets the files that it had been sent.
  constexpr int kTries = 3;
  for (int tries = 1;; ++tries) {
    for (const Parcel& parcel : parcels) client.upload(parcel.artifact, parcel.path);
    try {
      return client.report(report);
    } catch (const NotFound&) {
      throw;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kBadInput || tries == kTries) throw;
    }
  }
}

}  // namespace berth
