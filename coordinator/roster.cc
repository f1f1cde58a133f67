#include "coordinator/roster.h"

#include <algorithm>

#include "common/failure.h"
#include "common/host_sharing.h"
#include "coordinator/registration.h"
#include "coordinator/shortage.h"

namespace berth {
namespace {

// By rank.
std::vector<int64_t> host_needs(const v1::JobRecord& record) {
  std::vector<int64_t> needs;
  for (const v1::DevicePlan& rank : record.job().plan().devices()) needs.push_back(host_need(rank));
  needs.resize(record.slots_size());
  return needs;
}

}  // namespace

Roster::Roster(Store& store, const JobTable& jobs, const Millis& now, Millis lease)
    : store_(store),
      jobs_(jobs),
      now_(now),
      lease_(lease),
      restarted_(store.last_number() > 0),
      drained_(store.drained_workers()),
      standings_(now, lease) {
  for (const auto& [number, job] : jobs_.running()) occupy(job->record);
}

bool Roster::is_registered(const std::string& worker_id) const {
  const auto found = members_.find(worker_id);
  return found != members_.end() && found->second.registration != nullptr;
}

bool Roster::awaits_workers() const {
  if (restarted_ && now_ < lease_) return true;
  return std::ranges::any_of(members_,
                             [](const auto& entry) { return !entry.second.registration; });
}

const std::string& Roster::name_of(const std::string& worker_id) const {
  return members_.at(worker_id).registration->worker().name();
}

const std::string& Roster::credential_of(const std::string& worker_id) const {
  return members_.at(worker_id).credential;
}

bool Roster::may_speak_for(const Caller& caller, const std::string& worker_id) const {
  const auto found = members_.find(worker_id);
  return caller.admin || found == members_.end() || found->second.credential.empty() ||
         found->second.credential == caller.credential;
}

std::string Roster::peer_address_of(const v1::JobRecord& record) const {
  for (const std::string& id : workers_of(record)) {
    if (!is_registered(id)) continue;
    const std::string& address = members_.at(id).registration->address();
    if (!address.empty()) return address;
  }
  return "";
}

// The next by id. Ids are random, so workers that start together do not all pick the same.
const v1::EchoEndpoint* Roster::reserve_peer_to_time(const std::string& worker_id) {
  constexpr Millis kLongestTiming{6000};
  if (!is_registered(worker_id)) return nullptr;
  const auto seeker = members_.find(worker_id);
  if (now_ < seeker->second.timed_until) return nullptr;
  const v1::Worker& own = seeker->second.registration->worker();
  const auto suits = [&](const auto& entry) {
    const Member& member = entry.second;
    if (!member.registration || !member.registration->has_echo()) return false;
    const v1::Device& here = own.devices(0);
    const v1::Device& there = member.registration->worker().devices(0);
    return member.running.empty() && now_ >= member.timed_until &&
           member.registration->worker().pool() == own.pool() && there.kind() == here.kind() &&
           host_of(there) != host_of(here);
  };
  auto peer = std::find_if(seeker, members_.end(), suits);
  if (peer == members_.end()) peer = std::find_if(members_.begin(), seeker, suits);
  if (peer == seeker) return nullptr;
  seeker->second.timed_until = peer->second.timed_until = now_ + kLongestTiming;
  return &peer->second.registration->echo();
}

void Roster::enrol(const v1::RegisterWorkerRequest& request, const Caller& caller) {
  const std::string& id = request.worker().id();
  if (request.previous_id() != id && drained_.contains(request.previous_id())) {
    set_drained({id}, true);
    set_drained({request.previous_id()}, false);
  }
  Member& member = members_[id];
  member.registration = std::make_shared<const v1::RegisterWorkerRequest>(request);
  member.credential = caller.credential;
  member.last_heard = now_;
  standings_.enrol(id, request.previous_id());
  note_change_of_devices();
}

void Roster::remove(const std::string& worker_id) {
  if (members_.size() >= full_size_) {
    full_size_ = members_.size();
    expected_until_ = now_ + kLeasesRemembered * lease_;
  }
  const auto member = members_.extract(worker_id);
  for (const AttemptKey& attempt : member.mapped().remains) release(worker_id, attempt);
  standings_.retire(worker_id);
  note_change_of_devices();
}

bool Roster::hear(const v1::HeartbeatRequest& request) {
  const std::string& id = request.worker_id();
  if (!is_registered(id)) throw NotFound("this worker is not registered");
  Member& member = members_.at(id);
  const std::pair before(is_ready(member), member.leaving);
  member.last_heard = now_;
  member.leaving |= request.leaving();
  const auto& used = request.used_bytes();
  member.used_bytes.assign(used.begin(), used.begin() + std::min(used.size(), kMaxWorkerDevices));
  const AttemptKeys& held = member.held.emplace(held_in(request));
  const size_t released = std::erase_if(member.remains, [&](const AttemptKey& attempt) {
    if (held.contains(attempt)) return false;
    release(id, attempt);
    return true;
  });
  return released > 0 || before != std::pair(is_ready(member), member.leaving);
}

std::set<std::string> Roster::drain(const v1::DrainWorkerRequest& request) {
  if (request.worker().empty()) bad_input("say which worker, by its id or its name");
  std::vector<std::string> ids;
  for (const auto& [id, member] : members_) {
    if (member.registration && (id == request.worker() || name_of(id) == request.worker())) {
      ids.push_back(id);
    }
  }
  if (ids.empty()) throw NotFound(fmt::format("there is no worker \"{:.64}\"", request.worker()));
  set_drained(ids, !request.undo());
  for (const std::string& id : ids) {
    if (request.undo() && standings_.of(id) != Standing::kSound) standings_.pardon(id);
  }
  return {ids.begin(), ids.end()};
}

void Roster::note_shortage(const std::string& worker_id, const v1::Shortage& shortage) {
  const Cluster before = cluster();
  Cluster after = before;
  lower_limits(after, worker_id, shortage);
  for (size_t i = 0; i < after.devices.size(); ++i) {
    const ClusterDevice& entry = after.devices[i];
    Member& member = members_.at(entry.worker().id());
    if (entry.lowered_host != before.devices[i].lowered_host) {
      member.lowered_host = entry.lowered_host;
      member.lowered_until = now_ + kShortageLeases * lease_;
    }
    if (entry.room_now() == before.devices[i].room_now()) continue;
    member.lowered_rooms[entry.index] = entry.room_now();
    member.lowered_until = now_ + kShortageLeases * lease_;
    member.disk_is_full = shortage.disk();
  }
}

bool Roster::expire() {
  bool changed = standings_.expire();
  for (auto& [id, member] : members_) {
    const bool is_lowered = !member.lowered_rooms.empty() || member.lowered_host;
    if (!is_lowered || now_ < member.lowered_until) continue;
    member.lowered_rooms.clear();
    member.lowered_host.reset();
    changed = true;
  }
  // A worker that has not let go within a lease has said so since, or is lost.
  const size_t given_up = std::erase_if(remains_, [&](const auto& entry) {
    if (now_ < entry.second.until) return false;
    for (const std::string& id : entry.second.workers) members_.at(id).remains.erase(entry.first);
    return true;
  });
  if (full_size_ > 0 && now_ >= expected_until_) {
    full_size_ = 0;
    changed = true;
  }
  if (settles_at_ && now_ >= *settles_at_) {
    settles_at_.reset();
    changed = true;
  }
  return changed || given_up > 0;
}

std::vector<std::string> Roster::silent_workers() const {
  std::vector<std::string> silent;
  for (const auto& [id, member] : members_) {
    if (now_ - member.last_heard >= lease_) silent.push_back(id);
  }
  return silent;
}

void Roster::occupy(const v1::JobRecord& record) {
  for (const v1::Slot& slot : record.slots()) {
    Member& member = members_[slot.worker_id()];
    member.running.emplace(record.job().id(), record.job().attempt());
    if (!member.registration) member.credential = slot.credential();
  }
}

void Roster::vacate(const v1::JobRecord& record) {
  const AttemptKey attempt(record.job().id(), record.job().attempt());
  Remains remains{.slots = {record.slots().begin(), record.slots().end()},
                  .host_bytes = host_needs(record),
                  .until = now_ + lease_};
  for (const std::string& id : workers_of(record)) {
    const auto member = members_.find(id);
    if (member == members_.end()) continue;
    member->second.running.erase(attempt);
    member->second.remains.insert(attempt);
    remains.workers.insert(id);
  }
  if (!remains.workers.empty()) remains_.emplace(attempt, std::move(remains));
}

std::vector<LiveJobPtr> Roster::jobs_on(const std::string& worker_id) const {
  std::vector<LiveJobPtr> jobs;
  if (const auto member = members_.find(worker_id); member != members_.end()) {
    for (const auto& [job_id, number] : member->second.running) {
      jobs.push_back(jobs_.find_live(job_id));
    }
  }
  std::ranges::sort(jobs, {}, [](const LiveJobPtr& job) { return job->record.number(); });
  return jobs;
}

std::vector<LiveJobPtr> Roster::jobs_of(const Caller& caller) const {
  std::vector<LiveJobPtr> jobs;
  for (const auto& [job_id, number] : attempts_of(caller)) jobs.push_back(jobs_.find_live(job_id));
  return jobs;
}

AttemptKeys Roster::attempts_of(const Caller& caller) const {
  AttemptKeys attempts;
  if (!caller.is_worker()) return attempts;
  for (const auto& [id, member] : members_) {
    if (member.credential == caller.credential) {
      attempts.insert(member.running.begin(), member.running.end());
    }
  }
  return attempts;
}

bool Roster::holds_a_stray(const v1::HeartbeatRequest& request) const {
  const auto member = members_.find(request.worker_id());
  return member == members_.end() || has_stray(member->second, held_in(request));
}

bool Roster::takes_jobs(const std::string& worker_id) const {
  const auto member = members_.find(worker_id);
  return member != members_.end() && is_ready(member->second) &&
         !is_draining(worker_id, member->second) && standings_.of(worker_id) != Standing::kResting;
}

Cluster Roster::cluster() const {
  Cluster cluster{.settled = !settles_at_ && members_.size() >= full_size_};
  std::map<std::string_view, std::pair<size_t, int>> ranges;  // First device and count, by worker.
  for (const auto& [id, member] : members_) {
    if (!member.registration) continue;
    ClusterDevice entry{.registration = member.registration,
                        .state = is_ready(member) ? DeviceState::kFree : DeviceState::kUnready,
                        .draining = is_draining(id, member),
                        .standing = standings_.of(id),
                        .barred_user = standings_.barred_user(id),
                        .lowered_host = member.lowered_host};
    const int count = entry.worker().devices_size();
    ranges.emplace_hint(ranges.end(), id, std::pair(cluster.devices.size(), count));
    for (; entry.index < count; ++entry.index) {
      const auto lowered = member.lowered_rooms.find(entry.index);
      ClusterDevice& added = cluster.devices.emplace_back(entry);
      if (lowered == member.lowered_rooms.end()) continue;
      added.lowered_room = lowered->second;
      added.disk_is_full = member.disk_is_full;
    }
  }
  const auto mark = [&](const auto& slots, const std::vector<int64_t>& host_bytes,
                        DeviceState state, int holder) {
    for (int rank = 0; rank < std::ssize(slots); ++rank) {
      const v1::Slot& slot = slots[rank];
      const auto range = ranges.find(slot.worker_id());
      if (range == ranges.end() || slot.device() >= range->second.second) continue;
      ClusterDevice& entry = cluster.devices[range->second.first + slot.device()];
      entry.holder = holder;
      entry.host_bytes = host_bytes[rank];
      if (entry.state != DeviceState::kUnready) entry.state = state;
    }
  };
  for (const auto& [attempt, remains] : remains_) {
    mark(remains.slots, remains.host_bytes, DeviceState::kVacating, -1);
  }
  for (const auto& [number, job] : jobs_.running()) {
    const v1::JobRecord& record = job->record;
    mark(record.slots(), host_needs(record), DeviceState::kBusy, std::ssize(cluster.running));
    cluster.running.push_back({record.prepared().job().priority(), is_halting(record)});
  }
  return cluster;
}

std::vector<v1::WorkerStatus> Roster::statuses() const {
  std::vector<v1::WorkerStatus> statuses;
  for (const auto& [id, member] : members_) {
    if (!member.registration) continue;
    v1::WorkerStatus& status = statuses.emplace_back();
    *status.mutable_worker() = member.registration->worker();
    status.set_draining(is_draining(id, member));
    const bool is_full = member.disk_is_full && !member.lowered_rooms.empty();
    status.set_set_aside_reason(is_full ? "its disk is full" : standings_.why_set_aside(id));
    while (status.job_ids_size() < status.worker().devices_size()) {
      status.add_job_ids();
      status.add_memory();
    }
    for (const LiveJobPtr& job : jobs_on(id)) {
      const v1::Plan& plan = job->record.job().plan();
      for (const int rank : ranks_on(job->record, id)) {
        const int device = job->record.slots(rank).device();
        if (device >= status.job_ids_size()) continue;
        status.set_job_ids(device, job->record.job().id());
        v1::DeviceMemory& memory = *status.mutable_memory(device);
        const v1::DevicePlan& planned = plan.devices().at(rank);
        memory.set_planned_bytes(planned.planned_bytes());
        memory.set_reserve_bytes(planned.device().reserve_bytes());
        if (device < std::ssize(member.used_bytes))
          memory.set_used_bytes(member.used_bytes[device]);
      }
    }
  }
  return statuses;
}

AttemptKeys Roster::held_in(const v1::HeartbeatRequest& request) {
  AttemptKeys held;
  for (const v1::AttemptId& attempt : request.held()) {
    held.emplace(attempt.job_id(), attempt.number());
  }
  return held;
}

bool Roster::has_stray(const Member& member, const AttemptKeys& held) {
  return std::ranges::any_of(held, [&](const AttemptKey& attempt) {
    return !member.running.contains(attempt) && !member.remains.contains(attempt);
  });
}

bool Roster::is_ready(const Member& member) const {
  return member.held && now_ - member.last_heard < lease_ && !has_stray(member, *member.held);
}

bool Roster::is_draining(const std::string& worker_id, const Member& member) const {
  return member.leaving || drained_.contains(worker_id);
}

void Roster::release(const std::string& worker_id, const AttemptKey& attempt) {
  Remains& remains = remains_.at(attempt);
  remains.workers.erase(worker_id);
  if (remains.workers.empty()) remains_.erase(attempt);
}

void Roster::set_drained(const std::vector<std::string>& worker_ids, bool drained) {
  store_.set_drained(worker_ids, drained);
  for (const std::string& id : worker_ids) {
    if (drained) {
      drained_.insert(id);
    } else {
      drained_.erase(id);
    }
  }
}

void Roster::note_change_of_devices() {
  settles_at_ = now_ + lease_;
  ++generation_;
}

}  // namespace berth
