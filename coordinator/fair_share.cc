#include "coordinator/fair_share.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <tuple>

namespace berth {
namespace {

constexpr double kHalfLifeSeconds = 6 * 3600;
constexpr double kSecondsToCome = 300;

}  // namespace

void FairShare::pass_time(Millis elapsed) {
  const double seconds = std::chrono::duration<double>(elapsed).count();
  for (auto& [user, use] : device_seconds_) use *= std::exp2(-seconds / kHalfLifeSeconds);
  for (const auto& [number, job] : jobs_.running()) {
    device_seconds_[job->record.job().owner()] += seconds * job->record.slots_size();
  }
}

std::vector<LiveJobPtr> FairShare::queue() const {
  std::map<std::string, double> use = device_seconds_;
  for (const auto& [number, job] : jobs_.running()) {
    use[job->record.job().owner()] += kSecondsToCome * job->record.slots_size();
  }
  std::vector<std::tuple<int64_t, double, int64_t, const LiveJobPtr*>> ranked;
  // By user and pool: a job that waits for one pool takes no turn in another.
  std::map<std::pair<std::string_view, std::string_view>, int> ahead;
  ranked.reserve(jobs_.queued().size());
  for (const auto& [place, job] : jobs_.queued()) {
    const v1::Job& shown = job->record.job();
    const int turns = ahead[{shown.owner(), shown.spec().pool()}]++;
    ranked.emplace_back(place.first, use[shown.owner()] + kSecondsToCome * turns, place.second,
                        &job);
  }
  std::ranges::sort(ranked);
  std::vector<LiveJobPtr> queue;
  queue.reserve(ranked.size());
  for (const auto& entry : ranked) queue.push_back(*std::get<const LiveJobPtr*>(entry));
  return queue;
}

}  // namespace berth
