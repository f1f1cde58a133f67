#pragma once

#include <string>

#include "common/log.h"

namespace berth {

enum class LogFormat { kText, kJson };

// The server's or a worker's log, a line for each entry on standard error. A worker gives its id,
// which every entry then has.
Log open_service_log(LogFormat format, const std::string& worker_id = "");

}  // namespace berth
