#include "cli/server_files.h"

#include <algorithm>

#include "cli/job_view.h"
#include "common/job_data.h"
#include "common/sha256.h"
#include "common/text.h"
#include "engine/hf/folder.h"
#include "engine/hf/hub/hub.h"
#include "engine/report/files.h"

namespace berth {

HashedInputs upload_inputs(const Client& client, const LocalJob& job) {
  HashedInputs hashed = hash_inputs(job);
  TransferView view("Uploading");
  for (const auto& entry : hashed.files) {
    client.upload(entry.first, entry.second, [&](int64_t sent) {
      view.show(entry.second.filename(), sent, entry.first.size_bytes());
    });
  }
  return hashed;
}

void download_file(const Client& client, const v1::Artifact& file, const fs::path& to,
                   TransferView& view) {
  write_verified(to, file.sha256(), file.size_bytes(), [&](const ByteSink& sink) {
    int64_t done = 0;
    client.download(file.sha256(), [&](std::string_view bytes) {
      sink(bytes);
      view.show(file.name(), done += std::ssize(bytes), file.size_bytes());
    });
  });
}

bool holds_all(const fs::path& folder, const ArtifactList& files) {
  return std::all_of(files.begin(), files.end(), [&](const v1::Artifact& file) {
    require_artifact_name(file.name());
    if (file.name() == kModelCard) return true;  // It is its owner's to edit.
    const fs::path path = folder / file.name();
    return fs::is_regular_file(path) && sha256_of_file(path) == file.sha256();
  });
}

void download_into(const OutputDir& output, const Client& client, const ArtifactList& files) {
  int64_t total_bytes = 0;
  for (const v1::Artifact& file : files) total_bytes += file.size_bytes();
  output.require_room(total_bytes);
  TransferView view("Downloading");
  output.write(files, [&](const v1::Artifact& file, const fs::path& to) {
    download_file(client, file, to, view);
  });
}

const v1::Artifact* find_output(const v1::Job& job, std::string_view name) {
  const auto found = std::ranges::find(job.outputs(), name, &v1::Artifact::name);
  return found == job.outputs().end() ? nullptr : &*found;
}

std::optional<std::string> job_named_as_model(const std::string& model, bool has_server) {
  constexpr std::string_view kPrefix = "job:";
  constexpr size_t kIdDigits = 12, kFewestDigits = 4;
  if (std::error_code absent; fs::exists(model, absent)) return std::nullopt;
  if (model.starts_with(kPrefix)) return model.substr(kPrefix.size());
  const bool is_id = is_hex(model) && model.size() <= kIdDigits &&
                     model.size() >= (has_server ? kFewestDigits : kIdDigits);
  return is_id ? std::optional(model) : std::nullopt;
}

void take_model_of_job(const Client& client, const std::string& name, bool here, LocalJob& job) {
  if (job.spec.has_model_revision() || job.spec.has_base_model()) {
    bad_input("the model is a job's, which has no model_revision and no base_model");
  }
  const v1::Job made = client.get(name);
  if (made.state() != v1::JOB_STATE_SUCCEEDED || made.purpose() != v1::PURPOSE_TRAIN) {
    bad_input("job {} has no model: {}. {}", made.id(),
              made.purpose() == v1::PURPOSE_TRAIN ? "it is " + state_name(made.state())
                                                  : "it does not train",
              checkpoint_advice(made));
  }
  const fs::path folder = job.temporary.emplace_back(std::make_shared<TempDir>())->path();
  TransferView view("Downloading");
  for (const v1::Artifact& file : made.outputs()) {
    const std::string& own = file.name();
    if (own == kMetricsLog || own == kEvaluationsLog || own == kReportPage ||
        is_predictions_file(own) || *fs::path(own).begin() == kAdapterFolder) {
      continue;
    }
    const fs::path place = make_place_for(folder, own);
    if (here || !holds_tensors(own)) {
      download_file(client, file, place, view);
    } else {
      write_file(place, "");
      job.remote_files[own] = file;
    }
  }
  job.spec.set_model("job:" + made.id());
  job.files.model_dir = folder;
  job.model_files = locate_model(folder, "", ModelParts::kWeights, {}).files;
}

}  // namespace berth
