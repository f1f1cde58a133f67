#pragma once

// How a launcher tells a frozen rank from one that is busy or waits for others. A thread of the
// rank writes a zero byte to standard error a few times a second. That stream is always being read,
// whereas the rank's messages may wait while a worker asks the coordinator, or a pipe is full.

#include <chrono>
#include <functional>
#include <string_view>

#include "common/child_process.h"

namespace berth {

// In a rank: beats until the process ends.
void start_pulse();

// In its launcher: hands over the lines of a rank's captured output, without the pulse. Returns
// true once the rank has gone, or false once it has been silent for `timeout`. Time for which this
// process was itself suspended does not count.
bool follow_pulse(const ChildProcess& rank, std::chrono::milliseconds timeout,
                  const std::function<void(std::string_view)>& on_line);

}  // namespace berth
