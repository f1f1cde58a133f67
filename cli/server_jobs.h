#pragma once

// Submitting a job and following it, for the commands that wait for its result.

#include <string>

#include "client/client.h"
#include "launch/local_job.h"

namespace berth {

// The idempotency key follows from the job itself, so the same command finds the same job again,
// and nothing need be remembered here. If that was cancelled, or failed by no fault of its own, the
// answer has its retry. Shows and throws a refusal.
v1::SubmitJobResponse submit_or_rejoin(const Client& client, const LocalJob& job, bool as_json);

// Shows the job's events from its beginning, or prints them as JSON. Throws as require_success.
v1::Job follow_to_success(const Client& client, const std::string& id, bool as_json);

}  // namespace berth
