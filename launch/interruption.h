#pragma once

#include <chrono>
#include <stop_token>

namespace berth {

// From the first call on, SIGINT, SIGTERM, SIGHUP and SIGUSR1 request a stop on the returned token
// instead of ending the process. Call it before making anything that must be cleaned up. A later
// SIGINT or SIGTERM ends the process at once.
//
// Make the first call on the main thread, before starting any thread that will run CPU ops: only
// the caller and its later threads are safe from being interrupted by the handler.
std::stop_token stop_on_signals();

// The same, or once the command has run for `limit`. The first call's limit stands.
std::stop_token stop_on_signals_or_after(std::chrono::milliseconds limit);

// Has that later signal request a stop on the returned token, and leave the process a moment in
// which to clean up and end by itself.
std::stop_token stop_on_second_signal();

}  // namespace berth
