#include "cli/local_cluster.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/error.h"
#include "coordinator/preparation.h"
#include "engine/plan/planner.h"

namespace berth {
namespace {

// The worker cannot die without the coordinator, so it is never taken for lost.
constexpr std::chrono::years kLocalLease{1};

// The job's events tell the user all that these logs would.
void discard_log(const std::string& /*line*/) {}

}  // namespace

CoordinatorOptions real_coordinator_options(Log log, std::chrono::milliseconds lease) {
  return {.planner = plan_job, .preparer = prepare_in_child, .log = std::move(log), .lease = lease};
}

LocalCluster::ShortPath::ShortPath(const fs::path& folder)
    : descriptor_(::open(folder.c_str(), O_PATH | O_CLOEXEC)) {
  if (descriptor_ < 0) fail(ErrorKind::kSystem, "cannot open {}", folder.string());
}

LocalCluster::ShortPath::~ShortPath() { ::close(descriptor_); }

fs::path LocalCluster::ShortPath::path() const {
  return fmt::format("/proc/self/fd/{}", descriptor_);
}

LocalCluster::LocalCluster(std::vector<v1::Device> devices, const std::stop_token& stop)
    : short_path_(folder_.path()),
      artifacts_(folder_.path() / "artifacts", folder_.path() / "scratch", Durability::kThrowAway),
      store_(folder_.path() / "jobs.sqlite", Durability::kThrowAway),
      coordinator_(store_, artifacts_, real_coordinator_options(discard_log, kLocalLease)),
      server_({.socket = short_path_.path() / "socket"}, coordinator_, artifacts_),
      client_(Client(server_.address()).until(stop)),
      worker_(Client(server_.address()), artifacts_,
              {.id = "local", .devices = std::move(devices), .log = discard_log}) {
  worker_.enrol(stop);
  worker_thread_ = std::jthread([this](const std::stop_token& done) { worker_.run(done); });
}

}  // namespace berth
