#include "coordinator/admission.h"

#include <algorithm>
#include <chrono>
#include <set>

#include "common/failure.h"
#include "common/job_data.h"
#include "common/sha256.h"
#include "coordinator/job_record.h"

namespace berth {
namespace {

constexpr size_t kMaxPreparations = 2;
constexpr int kMaxFolderFiles = 1024;
constexpr size_t kRememberedAdmissions = 64;

void require_uploaded(const ArtifactStore& artifacts, const v1::Artifact& artifact) {
  std::error_code absent;
  const auto size = static_cast<int64_t>(fs::file_size(artifacts.path(artifact.sha256()), absent));
  if (absent) refuse_as_not_uploaded(artifact.sha256());
  if (size != artifact.size_bytes()) {
    bad_input("artifact {} has {} bytes, not {}", artifact.sha256(), size, artifact.size_bytes());
  }
}

void require_rows(const v1::SubmitJobRequest& request) {
  const v1::JobInputs& inputs = request.inputs();
  if (!v1::Purpose_IsValid(request.purpose())) bad_input("the job has a purpose that is not known");
  if (request.purpose() == v1::PURPOSE_TRAIN) {
    if (!inputs.has_train_file()) bad_input("a job needs a train_file");
  } else if (inputs.has_train_file() || !inputs.has_validation_file()) {
    bad_input("a job that does not train has a validation_file, and no train_file");
  }
}

bool is_companion_name(std::string_view name) {
  for (const char* role : {"train", "validation"}) {
    for (const char* part : {"corpus", "queries", "features"}) {
      if (name == fmt::format("{}_{}", role, part)) return true;
    }
  }
  return false;
}

}  // namespace

void refuse_as_not_uploaded(const std::string& sha256) {
  bad_input("artifact {} has not been uploaded", sha256);
}

void require_folder(const ArtifactStore& artifacts,
                    const google::protobuf::RepeatedPtrField<v1::Artifact>& files) {
  if (files.size() > kMaxFolderFiles) {
    bad_input("a folder may have at most {} files, not {}", kMaxFolderFiles, files.size());
  }
  std::set<std::string_view> names;
  for (const v1::Artifact& file : files) {
    require_artifact_name(file.name());
    if (!names.insert(file.name()).second) bad_input("two files are named {}", file.name());
    require_uploaded(artifacts, file);
  }
}

bool has_files_of(const ArtifactStore& artifacts, const v1::JobRecord& record) {
  std::set<std::string> needed = digests_of(record.inputs());
  needed.merge(digests_of(record.token_files()));
  return std::ranges::all_of(needed,
                             [&](const std::string& sha256) { return artifacts.has(sha256); });
}

class Admission::Turn {
 public:
  Turn(Admission& owner, const std::string& user, const Abandoned& abandoned) : owner_(owner) {
    std::unique_lock lock(owner_.mutex_);
    place_ = owner_.waiting_.insert(owner_.waiting_.end(), user);
    const auto may_start = [&](const std::string& name) {
      return name.empty() || std::ranges::count(owner_.turns_, name) == 0;
    };
    while (owner_.turns_.size() == kMaxPreparations ||
           std::ranges::find_if(owner_.waiting_, may_start) != place_) {
      if (abandoned()) {
        owner_.waiting_.erase(place_);
        throw Stopped();
      }
      owner_.turn_ended_.wait_for(lock, std::chrono::milliseconds(100));
    }
    owner_.turns_.splice(owner_.turns_.end(), owner_.waiting_, place_);
    owner_.turn_ended_.notify_all();
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    const std::lock_guard lock(owner_.mutex_);
    owner_.turns_.erase(place_);
    owner_.turn_ended_.notify_all();
  }

 private:
  Admission& owner_;
  std::list<std::string>::iterator place_;
};

v1::JobRecord Admission::admit(const v1::SubmitJobRequest& request, const std::string& user,
                               const Abandoned& abandoned) {
  require_rows(request);
  const auto digest_with = [&](const std::string& spec) {
    return Sha256()
        .update(Sha256().update(spec).finish())
        .update(Sha256().update(request.mining().SerializeAsString()).finish())
        .update(fmt::format("{} ", static_cast<int>(request.purpose())))
        .update(request.inputs().SerializeAsString())
        .finish();
  };
  Admitted admitted{.digest = digest_with(request.spec().SerializeAsString()),
                    .tokens_digest = digest_with(tokenization_of(request.spec()))};
  if (auto known = admitted_before(&Admitted::digest, admitted.digest)) return std::move(*known);

  const TempDir tokens(artifacts_.scratch(), "tokens-");
  v1::PreparationOrder order;
  *order.mutable_spec() = request.spec();
  order.set_purpose(request.purpose());
  *order.mutable_mining() = request.mining();
  order.set_out_dir(tokens.path());
  v1::JobRecord& record = admitted.record;
  if (const auto alike = admitted_before(&Admitted::tokens_digest, admitted.tokens_digest)) {
    *order.mutable_tokenized() = alike->prepared().data();
    *record.mutable_token_files() = alike->token_files();
    for (const v1::Artifact& file : alike->token_files()) {
      artifacts_.link(file.sha256(), tokens.path(), file.name());
    }
  }
  *record.mutable_prepared() = prepare(order, request.inputs(), user, abandoned);
  *record.mutable_job()->mutable_spec() = record.prepared().job();
  record.mutable_job()->set_purpose(request.purpose());
  *record.mutable_inputs() = request.inputs();
  for (const auto& entry : fs::directory_iterator(tokens.path())) {
    if (order.has_tokenized()) break;
    v1::Artifact& file = *record.add_token_files();
    file.set_name(entry.path().filename());
    file.set_size_bytes(static_cast<int64_t>(entry.file_size()));
    file.set_sha256(artifacts_.take(entry.path()));
  }
  const std::lock_guard lock(mutex_);
  admitted_.push_back(admitted);
  if (admitted_.size() > kRememberedAdmissions) admitted_.pop_front();
  return record;
}

std::optional<v1::JobRecord> Admission::admitted_before(std::string Admitted::* kind,
                                                        const std::string& digest) {
  std::unique_lock lock(mutex_);
  const auto known = std::ranges::find(admitted_.rbegin(), admitted_.rend(), digest, kind);
  if (known == admitted_.rend()) return std::nullopt;
  v1::JobRecord record = known->record;
  lock.unlock();
  return has_files_of(artifacts_, record) ? std::optional(std::move(record)) : std::nullopt;
}

v1::PreparedJob Admission::inspect(const v1::JobSpec& spec, const v1::JobInputs& inputs,
                                   const std::string& user, const Abandoned& abandoned) {
  const TempDir tokens(artifacts_.scratch(), "tokens-");
  v1::PreparationOrder order;
  *order.mutable_spec() = spec;
  order.set_out_dir(tokens.path());
  return prepare(std::move(order), inputs, user, abandoned);
}

v1::PreparedJob Admission::prepare(v1::PreparationOrder order, const v1::JobInputs& inputs,
                                   const std::string& user, const Abandoned& abandoned) {
  if (inputs.model_files_size() > kMaxModelFiles) {
    bad_input("a model may have at most {} files, not {}", kMaxModelFiles,
              inputs.model_files_size());
  }
  const TempDir model(artifacts_.scratch(), "model-");
  for (const v1::Artifact& file : inputs.model_files()) {
    require_uploaded(artifacts_, file);
    artifacts_.link(file.sha256(), model.path(), file.name());
  }
  const auto stored = [&](const v1::Artifact& file) {
    require_uploaded(artifacts_, file);
    return artifacts_.path(file.sha256()).string();
  };
  order.set_model_dir(model.path());
  if (inputs.has_train_file()) order.set_train_file(stored(inputs.train_file()));
  if (inputs.has_validation_file()) order.set_validation_file(stored(inputs.validation_file()));
  for (const v1::Artifact& file : inputs.companion_files()) {
    const std::string& name = file.name();
    const bool is_known = is_companion_name(name);
    if (!is_known || order.companion_files().count(name) > 0) {
      bad_input("companion_files cannot have {:.80?}{}", name, is_known ? " twice" : "");
    }
    (*order.mutable_companion_files())[name] = stored(file);
  }
  const auto take_parts = [&](const auto& parts, const v1::Artifact& first, auto& listed) {
    if (parts.empty()) return;
    if (parts.size() > kMostDataParts || parts[0].sha256() != first.sha256()) {
      bad_input("a data file has at most {} parts, and is itself the first", kMostDataParts);
    }
    for (const v1::Artifact& part : parts) {
      listed.Add()->set_path(stored(part));
      listed.rbegin()->set_name(part.name());
    }
  };
  take_parts(inputs.train_parts(), inputs.train_file(), *order.mutable_train_parts());
  take_parts(inputs.validation_parts(), inputs.validation_file(),
             *order.mutable_validation_parts());

  const Turn turn(*this, user, abandoned);
  return preparer_(order, abandoned);
}

}  // namespace berth
