#include "coordinator/standings.h"

#include <fmt/core.h>

#include <algorithm>

namespace berth {
namespace {

constexpr int kMostRestDoublings = 4;

}  // namespace

Standing Standings::of(const std::string& worker_id) const {
  const auto found = histories_.find(worker_id);
  if (found == histories_.end() || found->second.losses < kLossesToSetAside) {
    return Standing::kSound;
  }
  const History& history = found->second;
  return history.rests_until && history.owners_differ ? Standing::kResting : Standing::kOnTrial;
}

std::optional<std::string> Standings::barred_user(const std::string& worker_id) const {
  if (of(worker_id) != Standing::kOnTrial) return std::nullopt;
  const History& history = histories_.at(worker_id);
  return history.rests_until ? std::optional(history.last_owner) : std::nullopt;
}

std::string Standings::why_set_aside(const std::string& worker_id) const {
  if (of(worker_id) == Standing::kSound) return "";
  const History& history = histories_.at(worker_id);
  const std::string then =
      history.rests_until
          ? fmt::format(
                "is tried again in {} s",
                std::chrono::ceil<std::chrono::seconds>(*history.rests_until - now_).count())
          : "gets one job at a time until one goes well";
  return fmt::format("it has lost {} attempts in a row, and {}", history.losses, then);
}

bool Standings::is_proven(const std::string& worker_id) const {
  const auto found = histories_.find(worker_id);
  return found != histories_.end() && found->second.losses == 0;
}

bool Standings::lose(const std::string& worker_id, const v1::Job& job) {
  History& history = histories_[worker_id];
  history.jobs_differ |= history.losses > 0 && job.id() != history.last_job;
  history.owners_differ |= history.losses > 0 && job.owner() != history.last_owner;
  history.last_job = job.id();
  history.last_owner = job.owner();
  // One job's losses may be its own doing, and must not keep the worker from all others.
  if (++history.losses >= kLossesToSetAside && history.jobs_differ && !history.rests_until) {
    history.rests_until = now_ + lease_ * (1 << std::min(history.rests++, kMostRestDoublings));
  }
  return history.losses == kLossesToSetAside;
}

bool Standings::prove(const std::string& worker_id) {
  const bool was_set_aside = of(worker_id) != Standing::kSound;
  histories_[worker_id] = {};
  return was_set_aside;
}

void Standings::retire(const std::string& worker_id) {
  if (is_proven(worker_id)) pardon(worker_id);
  if (const auto found = histories_.find(worker_id); found != histories_.end()) {
    found->second.forgotten_at = now_ + kLeasesRemembered * lease_;
  }
}

void Standings::enrol(const std::string& worker_id, const std::string& previous_id) {
  for (const std::string& id : {previous_id, worker_id}) {
    const auto found = histories_.find(id);
    if (found == histories_.end() || !found->second.forgotten_at) continue;
    History history = std::move(histories_.extract(found).mapped());
    history.forgotten_at.reset();
    histories_[worker_id] = std::move(history);
  }
}

bool Standings::expire() {
  std::erase_if(histories_, [&](const auto& entry) {
    return entry.second.forgotten_at && now_ >= *entry.second.forgotten_at;
  });
  bool ended = false;
  for (auto& [id, history] : histories_) {
    if (!history.rests_until || now_ < *history.rests_until) continue;
    history.rests_until.reset();
    ended = true;
  }
  return ended;
}

}  // namespace berth
