#pragma once

#include <string>
#include <vector>

#include "berth/v1/caller.pb.h"

namespace berth {

// Runs the command that `words` spell, or prints help. `words` leaves out the program's name.
// Throws kBadInput for a command line that makes no sense, and whatever the command throws.
void run_command_line(const std::vector<std::string>& words);
// The same for the Python package; see caller.h.
void run_callers_request(const v1::CallerRequest& request);

}  // namespace berth
