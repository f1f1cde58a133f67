#ifndef BERTH_CLI_INTERRUPTION_H_
#define BERTH_CLI_INTERRUPTION_H_

#include <stop_token>

namespace berth {

// From the first call on, SIGINT, SIGTERM and SIGHUP request a stop on the returned token instead
// of ending the process. Call it before making anything that must be cleaned up.
std::stop_token stop_on_signals();

}  // namespace berth

#endif  // BERTH_CLI_INTERRUPTION_H_
