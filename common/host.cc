#include "common/host.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "common/error.h"
#include "common/files.h"
#include "common/units.h"

namespace berth {
namespace {

// The positive numbers that a file starts with. No limit reads "max" or -1, and so gives none.
std::vector<int64_t> read_limits(const fs::path& path) {
  std::ifstream file(path);
  std::vector<int64_t> limits;
  for (int64_t value = 0; file >> value && value > 0;) limits.push_back(value);
  return limits;
}

int64_t available_memory(const fs::path& root) {
  std::ifstream meminfo(root / "proc/meminfo");
  int64_t kibibytes = 0;
  for (std::string word; meminfo >> word;) {
    if (word == "MemAvailable:" && meminfo >> kibibytes) return kibibytes * kKiB;
  }
  fail(ErrorKind::kSystem, "cannot read MemAvailable from /proc/meminfo");
}

// The folders of this process's cgroups and of their ancestors, any of which may set a limit.
std::vector<fs::path> cgroup_folders(const fs::path& root) {
  std::vector<fs::path> folders;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(memberships, id, ':') &&
                                           std::getline(memberships, controllers, ':') &&
                                           std::getline(memberships, group);) {
    folders.push_back(root / "sys/fs/cgroup" / controllers);
    for (const fs::path& part : fs::path(group).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

}  // namespace

HostResources measure_host(const fs::path& root) {
  HostResources host{.memory_bytes = available_memory(root)};
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) host.cores = CPU_COUNT(&allowed);

  for (const fs::path& folder : cgroup_folders(root)) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      for (const int64_t limit : read_limits(folder / name)) {
        host.memory_bytes = std::min(host.memory_bytes, limit);
      }
    }
    std::vector<int64_t> quota_and_period;
    for (const char* name : {"cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
      for (const int64_t value : read_limits(folder / name)) quota_and_period.push_back(value);
    }
    if (quota_and_period.size() == 2) {
      const int64_t cores = ceil_div(quota_and_period[0], quota_and_period[1]);
      host.cores = static_cast<int>(std::min<int64_t>(host.cores, cores));
    }
  }
  return host;
}

}  // namespace berth
