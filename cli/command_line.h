#pragma once

#include <string>
#include <vector>

namespace berth {

// Runs the command that `words` spell, or prints help. `words` leaves out the program's name.
// Throws kBadInput for a command line that makes no sense, and whatever the command throws.
void run_command_line(const std::vector<std::string>& words);

}  // namespace berth
