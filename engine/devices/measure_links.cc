#include "engine/devices/measure_links.h"

#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <set>
#include <vector>

#include "common/files.h"
#include "common/host.h"
#include "common/sha256.h"
#include "engine/devices/catalogue.h"
#include "engine/devices/links.h"
#include "engine/devices/measure.h"
#include "engine/devices/self_check/trial.h"
#include "kernels/device.h"

namespace berth {
namespace {

using Clock = std::chrono::steady_clock;

// A rate of zero is kept for GPUs on which NCCL hung, so that not every command waits for that.
std::optional<v1::Link> recall_link(const fs::path& file) {
  double rate = 0;
  double latency = 0;
  if (!(std::ifstream(file) >> rate >> latency) || rate < 0 || latency < 0) return std::nullopt;
  v1::Link link = link_of(rate, latency);
  link.set_source(v1::LINK_SOURCE_MEASURED);
  return link;
}

void remember_link(const fs::path& file, const v1::Link& link) {
  if (file.empty()) return;
  try {
    fs::create_directories(file.parent_path());
    const TempDir drafts(file.parent_path());
    const fs::path draft = drafts.path() / "link";
    write_file(draft, fmt::format("{} {}\n", link.bytes_per_second(), link.latency_seconds()));
    fs::rename(draft, file);
  } catch (const std::exception&) {
    return;  // The next command goes by its own timing.
  }
}

bool is_within(double factor, double a, double b) { return a <= factor * b && b <= factor * a; }

}  // namespace

v1::Link time_link(int ranks, int64_t most_bytes,
                   const std::function<double(int64_t bytes)>& sum_seconds) {
  constexpr double kLongEnough = 0.04;
  const auto shortest = [&](int tries, int64_t bytes) {
    double seconds = HUGE_VAL;
    for (int i = 0; i < tries; ++i) seconds = std::min(seconds, sum_seconds(bytes));
    return std::max(seconds, 1e-6);
  };
  const double fixed = shortest(8, size_of(DType::kF32));
  const auto is_too_short = [&](int64_t bytes) {
    const double enough = kLongEnough + 4 * fixed;
    // A second try tells a slow link from a slow moment.
    return sum_seconds(bytes) < enough || shortest(1, bytes) < enough;
  };
  int64_t bytes = std::min(64 * kKiB, most_bytes);
  while (bytes < most_bytes && is_too_short(bytes)) bytes = std::min(4 * bytes, most_bytes);
  const double whole = shortest(3, bytes);

  // A sum goes twice round the ring, a part at a time.
  const double hops = 2 * (ranks - 1);
  v1::Link link = link_of(coarsely(hops * bytes / ranks / std::max(whole - fixed, whole / 2)),
                          std::exp2(std::round(std::log2(fixed / hops))));
  link.set_source(v1::LINK_SOURCE_MEASURED);
  return link;
}

v1::Link time_link(Communicator& ranks, Backend& backend, int64_t most_bytes) {
  Device device(backend, most_bytes);
  const Tensor all = device.arena().tensor(DType::kF32, 1, most_bytes / size_of(DType::kF32));
  device.run(Zero{all});
  return time_link(ranks.size(), most_bytes, [&](int64_t bytes) {
    const Clock::time_point start = Clock::now();
    ranks.all_reduce(all.view(0, 1, bytes / size_of(DType::kF32)));
    float awaited = 0;
    device.download(&awaited, all.view(0, 1, 1));
    // This also lines the ranks up for the next try.
    return std::ranges::max(
        ranks.gather(std::chrono::duration<double>(Clock::now() - start).count()));
  });
}

v1::Link steady_link(const v1::Link& timed, const std::string& name, const fs::path& cache_dir) {
  constexpr double kRateDrift = 1.5;
  constexpr double kLatencyDrift = 4;
  const fs::path file = rates_file(cache_dir, name);
  const std::optional<v1::Link> kept = recall_link(file);
  if (kept && is_within(kRateDrift, kept->bytes_per_second(), timed.bytes_per_second()) &&
      is_within(kLatencyDrift, kept->latency_seconds(), timed.latency_seconds())) {
    return *kept;
  }
  remember_link(file, timed);
  return timed;
}

std::optional<v1::Link> measure_gpu_link(std::span<const v1::Device> gpus,
                                         const fs::path& cache_dir,
                                         const std::function<FoundGpus()>& find_gpus) {
  constexpr std::chrono::hours kPauseAfterHang{1};
  std::set<int> indices;
  for (const v1::Device& gpu : gpus) indices.insert(gpu.cuda_index());
  if (indices.size() < 2) return std::nullopt;
  // A launcher may number the same GPUs differently each time.
  std::set<std::string> uuids;
  for (const Gpu& gpu : find_gpus().gpus) {
    if (indices.contains(gpu.index)) uuids.insert(gpu.uuid);
  }
  Sha256 digest;
  for (const std::string& uuid : uuids) digest.update(uuid);
  const fs::path file = rates_file(cache_dir, "link-" + digest.finish());

  if (std::optional<v1::Link> kept = recall_link(file)) {
    if (kept->bytes_per_second() > 0) return kept;
    std::error_code gone;
    const auto hung_at = fs::last_write_time(file, gone);
    if (fs::file_time_type::clock::now() - kPauseAfterHang < hung_at) return std::nullopt;
  }
  // GPUs that are too full just now are tried again at once.
  const Clock::time_point deadline = Clock::now() + trial_time_limit();
  std::optional<v1::Link> link = time_collectives(std::vector(indices.begin(), indices.end()));
  if (link || Clock::now() >= deadline) remember_link(file, link.value_or(v1::Link()));
  return link;
}

std::optional<v1::Link> usable_rdma_link(const RdmaFacts& facts) {
  const char* net = std::getenv("NCCL_NET");
  const bool takes_sockets = net != nullptr && ::strcasecmp(net, "Socket") == 0;
  const bool is_served = facts.verbs_adapters > 0 && (!facts.is_efa || facts.why_no_plugin.empty());
  return is_served && !takes_sockets ? facts.link : std::nullopt;
}

void set_gpu_link(v1::Device& gpu, const v1::Link& timed) {
  v1::Link& link = *gpu.mutable_rates()->mutable_local_link();
  link.set_bytes_per_second(timed.bytes_per_second());
  link.set_source(timed.source());
}

void find_links(std::span<v1::Device> devices, const std::optional<v1::Link>& stated) {
  std::vector<v1::Device> gpus;
  for (const v1::Device& device : devices) {
    if (is_present_gpu(device) && device.limit_bytes() > 0) gpus.push_back(device);
  }
  const std::optional<v1::Link> local = measure_gpu_link(gpus, default_cache_dir());
  const std::optional<v1::Link> rdma =
      gpus.empty() ? std::nullopt : usable_rdma_link(gather_rdma_facts());
  for (v1::Device& device : devices) {
    v1::Rates& rates = *device.mutable_rates();
    if (is_present_gpu(device) && local) set_gpu_link(device, *local);
    if (is_present_gpu(device) && rdma) *rates.mutable_network_link() = *rdma;
    if (stated) *rates.mutable_network_link() = *stated;
  }
}

}  // namespace berth
