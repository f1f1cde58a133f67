#pragma once

#include <cstdint>
#include <string>

#include "coordinator/store.h"

namespace berth {

// The time as records and events give it: since 1970, UTC.
int64_t unix_milliseconds();

// The source of the lines that the coordinator itself adds to a job's log.
inline constexpr const char* kOwnLogSource = "coordinator";

// Adds such a line, of which the job is the subject: "is cancelled".
void tell_log(JobChange& change, const std::string& text);
// Adds an event with a sentence for the job's watchers.
void tell_watchers(JobChange& change, const std::string& note);

// The job in the state that `news` gives, without what belonged to the last, and with the event and
// the line that say so.
JobChange entering(v1::JobRecord record, v1::StateChange news);

}  // namespace berth
