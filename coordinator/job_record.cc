#include "coordinator/job_record.h"

#include <algorithm>

#include "common/job_data.h"

namespace berth {

namespace {

using FileSizes = std::map<std::string, int64_t>;

void add_sizes(FileSizes& sizes, const google::protobuf::RepeatedPtrField<v1::Artifact>& files) {
  for (const v1::Artifact& file : files) sizes.emplace(file.sha256(), file.size_bytes());
}

void add_sizes(FileSizes& sizes, const v1::JobInputs& inputs) {
  add_sizes(sizes, inputs.model_files());
  add_sizes(sizes, inputs.companion_files());
  add_sizes(sizes, inputs.train_parts());
  add_sizes(sizes, inputs.validation_parts());
  const auto add = [&](const v1::Artifact& file) {
    sizes.emplace(file.sha256(), file.size_bytes());
  };
  if (inputs.has_train_file()) add(inputs.train_file());
  if (inputs.has_validation_file()) add(inputs.validation_file());
}

void add_sizes(FileSizes& sizes, const v1::StoredCheckpoint& checkpoint) {
  add_sizes(sizes, checkpoint.files());
  add_sizes(sizes, checkpoint.description());
}

template <typename... Parts>
FileSizes sizes_in(const Parts&... parts) {
  FileSizes sizes;
  (add_sizes(sizes, parts), ...);
  return sizes;
}

FileSizes workers_sizes_of(const v1::JobRecord& record) {
  FileSizes sizes =
      sizes_in(record.inputs().model_files(), record.token_files(), record.job().outputs());
  for (const v1::StoredCheckpoint& checkpoint : record.checkpoints()) add_sizes(sizes, checkpoint);
  return sizes;
}

std::set<std::string> digests_in(const FileSizes& sizes) {
  std::set<std::string> digests;
  for (const auto& [sha256, size] : sizes) digests.insert(digests.end(), sha256);
  return digests;
}

}  // namespace

std::set<std::string> digests_of(const google::protobuf::RepeatedPtrField<v1::Artifact>& files) {
  return digests_in(sizes_in(files));
}

std::set<std::string> digests_of(const v1::JobInputs& inputs) {
  return digests_in(sizes_in(inputs));
}

std::set<std::string> digests_of(const v1::StoredCheckpoint& checkpoint) {
  return digests_in(sizes_in(checkpoint));
}

std::map<std::string, int64_t> file_sizes_of(const v1::JobRecord& record) {
  FileSizes sizes = workers_sizes_of(record);
  add_sizes(sizes, record.inputs());
  return sizes;
}

std::set<std::string> files_of(const v1::JobRecord& record) {
  return digests_in(file_sizes_of(record));
}

std::set<std::string> workers_files_of(const v1::JobRecord& record) {
  return digests_in(workers_sizes_of(record));
}

v1::Job without_predictions(v1::Job job) {
  auto& outputs = *job.mutable_outputs();
  const auto has_rows = [](const v1::Artifact& file) { return is_predictions_file(file.name()); };
  outputs.erase(std::remove_if(outputs.begin(), outputs.end(), has_rows), outputs.end());
  return job;
}

v1::JobRecord successor_of(const v1::JobRecord& ended) {
  v1::JobRecord record;
  *record.mutable_prepared() = ended.prepared();
  *record.mutable_inputs() = ended.inputs();
  *record.mutable_token_files() = ended.token_files();
  record.set_precision(ended.precision());
  record.set_has_fitted(ended.has_fitted());
  v1::Job& job = *record.mutable_job();
  *job.mutable_spec() = ended.job().spec();
  job.set_purpose(ended.job().purpose());
  job.set_owner(ended.job().owner());
  job.set_shared(ended.job().shared());
  job.set_retry_of(ended.job().id());
  if (ended.checkpoints().empty()) return record;
  *record.mutable_checkpoints() = ended.checkpoints();
  record.set_furthest_checkpoint(ended.job().checkpoint_step());
  record.set_checkpoint_ms(ended.checkpoint_ms());
  job.set_checkpoint_step(ended.job().checkpoint_step());
  *job.mutable_plan() = ended.job().plan();
  return record;
}

std::set<std::string> workers_of(const v1::JobRecord& record) {
  std::set<std::string> ids;
  for (const v1::Slot& slot : record.slots()) ids.insert(slot.worker_id());
  return ids;
}

std::vector<int> ranks_on(const v1::JobRecord& record, const std::string& worker_id) {
  std::vector<int> ranks;
  for (int rank = 0; rank < record.slots_size(); ++rank) {
    if (record.slots(rank).worker_id() == worker_id) ranks.push_back(rank);
  }
  return ranks;
}

v1::Assignment assignment_for(const v1::JobRecord& record, const std::string& worker_id) {
  v1::Assignment assignment;
  assignment.mutable_attempt()->set_job_id(record.job().id());
  assignment.mutable_attempt()->set_number(record.job().attempt());
  *assignment.mutable_job() = record.prepared();
  *assignment.mutable_plan() = record.job().plan();
  for (const int rank : ranks_on(record, worker_id)) {
    assignment.add_ranks(rank);
    assignment.add_devices(record.slots(rank).device());
  }
  const v1::JobInputs& inputs = record.inputs();
  *assignment.mutable_model_files() = inputs.model_files();
  *assignment.mutable_token_files() = record.token_files();
  *assignment.mutable_inputs() = inputs.model_files();
  if (inputs.has_train_file())
    (*assignment.add_inputs() = inputs.train_file()).set_name("train_file");
  if (inputs.has_validation_file()) {
    (*assignment.add_inputs() = inputs.validation_file()).set_name("validation_file");
  }
  assignment.mutable_inputs()->MergeFrom(inputs.companion_files());
  for (const auto& [role, parts] : {std::pair("train", &inputs.train_parts()),
                                    std::pair("validation", &inputs.validation_parts())}) {
    for (int i = 1; i < parts->size(); ++i) {
      (*assignment.add_inputs() = parts->Get(i)).set_name(name_of_part(role, i));
    }
  }
  *assignment.mutable_checkpoints() = record.checkpoints();
  assignment.set_halt(is_halting(record));
  return assignment;
}

}  // namespace berth
