#pragma once

// Submitting a job and following it, for the commands that wait for its result.

#include <string>

#include "client/client.h"
#include "launch/local_job.h"

namespace berth {

// Where the rows lie, or the result goes, does not make it another job.
v1::JobSpec without_folders(v1::JobSpec spec);

// The idempotency key follows from the job itself, so the same command finds the same job again,
// and nothing need be remembered here. Shows and throws a refusal.
v1::SubmitJobResponse submit_once(const Client& client, const LocalJob& job, bool as_json);
// Likewise, but if that job was cancelled, or failed by no fault of its own, this gives its retry.
v1::SubmitJobResponse submit_or_rejoin(const Client& client, const LocalJob& job, bool as_json);

// Returns if the job succeeded. Otherwise throws the error that gives its exit code.
void require_success(const v1::Job& job);

// Shows the job's events from its beginning, or prints them as JSON. Throws as require_success.
v1::Job follow_to_success(const Client& client, const std::string& id, bool as_json);

}  // namespace berth
