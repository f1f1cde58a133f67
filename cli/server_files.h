#pragma once

// Moving a job's files to a server and from it, with a bar.

#include <optional>
#include <string>

#include "cli/terminal.h"
#include "client/client.h"
#include "launch/local_job.h"
#include "launch/output_dir.h"

namespace berth {

// Sends those that the server lacks.
HashedInputs upload_inputs(const Client& client, const LocalJob& job);

// Throws unless its contents are right.
void download_file(const Client& client, const v1::Artifact& file, const fs::path& to,
                   TransferView& view);

using ArtifactList = google::protobuf::RepeatedPtrField<v1::Artifact>;
// Whether the folder has each of the files already.
bool holds_all(const fs::path& folder, const ArtifactList& files);
// They appear together, once all have been checked.
void download_into(const OutputDir& output, const Client& client, const ArtifactList& files);

// Null if a succeeded job has no such output.
const v1::Artifact* find_output(const v1::Job& job, std::string_view name);

// The job that a model's name stands for, if it does: job:NAME, or an id that is no folder's name.
// Only a command that has a server takes an id's first digits for one.
std::optional<std::string> job_named_as_model(const std::string& model, bool has_server);

// Gives `job` the model that the finished job of that name made. The weights stay on the server
// unless they are needed `here`.
void take_model_of_job(const Client& client, const std::string& name, bool here, LocalJob& job);

}  // namespace berth
