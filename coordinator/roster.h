#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "coordinator/caller.h"
#include "coordinator/job_table.h"
#include "coordinator/standings.h"

namespace berth {

// For how many leases a limit stands that was lowered because a launch found less memory.
inline constexpr int kShortageLeases = 4;

// The workers, their leases, and what is on each of their devices. Only drains are stored: the rest
// is rebuilt from the running jobs and from what workers say. For one thread at a time.
//
// A device is free only when no process of its last attempt can be alive. The devices of an attempt
// that is over are held together until each of its workers has reported it gone. A worker that
// holds an attempt of which nothing is known here, or does so for over a lease, gets no new work.
class Roster {
 public:
  // `now` is the coordinator's clock. The references must outlive the roster.
  Roster(Store& store, const JobTable& jobs, const Millis& now, Millis lease);

  bool contains(const std::string& worker_id) const { return members_.contains(worker_id); }
  size_t size() const { return members_.size(); }
  // Whether some worker may yet return after the coordinator's restart. Idle ones are not stored,
  // so that holds for a whole lease.
  bool awaits_workers() const;
  // Rises whenever the registered devices change.
  int64_t generation() const { return generation_; }
  // For a registered worker.
  const std::string& name_of(const std::string& worker_id) const;
  const std::string& credential_of(const std::string& worker_id) const;
  // Anyone may speak for an id that is not known.
  bool may_speak_for(const Caller& caller, const std::string& worker_id) const;
  // See Assignment.peer_address.
  std::string peer_address_of(const v1::JobRecord& record) const;
  // An idle worker of the same pool and kind, across the network from that one. May be null.
  // Neither is paired again for some seconds, since two timings would share a link.
  const v1::EchoEndpoint* reserve_peer_to_time(const std::string& worker_id);
  Standings& standings() { return standings_; }

  // The request must have passed require_sound_registration().
  void enrol(const v1::RegisterWorkerRequest& request, const Caller& caller);
  void remove(const std::string& worker_id);
  // Renews the lease, and returns whether there is now reason to schedule. Throws NotFound.
  bool hear(const v1::HeartbeatRequest& request);
  // Returns the ids of the workers that it names. Throws NotFound.
  std::set<std::string> drain(const v1::DrainWorkerRequest& request);
  void note_shortage(const std::string& worker_id, const v1::Shortage& shortage);
  // Lets what was to last for a time lapse, and returns whether there is now reason to schedule.
  bool expire();
  // Those whose lease has run out.
  std::vector<std::string> silent_workers() const;

  // An attempt has begun, or is over.
  void occupy(const v1::JobRecord& record);
  void vacate(const v1::JobRecord& record);

  std::vector<LiveJobPtr> jobs_on(const std::string& worker_id) const;
  // Those on the workers that have the caller's credential, of which a user has none.
  std::vector<LiveJobPtr> jobs_of(const Caller& caller) const;
  AttemptKeys attempts_of(const Caller& caller) const;
  // Whether an attempt that the worker reports may be on any of its devices, for all that we know.
  bool holds_a_stray(const v1::HeartbeatRequest& request) const;
  bool takes_jobs(const std::string& worker_id) const;
  // Whether a process of the job's last attempt may still be alive.
  bool lingers(const v1::Job& job) const { return remains_.contains({job.id(), job.attempt()}); }

  // Its running jobs are those of the job table, in that order.
  Cluster cluster() const;
  std::vector<v1::WorkerStatus> statuses() const;

 private:
  struct Member {
    // Null if only the store knows of it, from before a restart.
    std::shared_ptr<const v1::RegisterWorkerRequest> registration;
    std::string credential;
    Millis last_heard{0};
    std::optional<AttemptKeys> held;  // Unset until its first heartbeat.
    bool leaving = false;
    std::vector<int64_t> used_bytes;  // By device, as of its last heartbeat.
    AttemptKeys running;
    AttemptKeys remains;                   // Attempts that are over, and not reported gone.
    std::map<int, int64_t> lowered_rooms;  // By device.
    std::optional<int64_t> lowered_host;
    Millis lowered_until{0};
    Millis timed_until{0};  // Its network is being timed.
    bool disk_is_full = false;
  };

  // What an attempt that is over still ties up.
  struct Remains {
    std::vector<v1::Slot> slots;
    std::vector<int64_t> host_bytes;  // By slot.
    std::set<std::string> workers;    // That have yet to report it gone.
    Millis until{0};
  };

  static AttemptKeys held_in(const v1::HeartbeatRequest& request);
  static bool has_stray(const Member& member, const AttemptKeys& held);
  bool is_registered(const std::string& worker_id) const;
  bool is_ready(const Member& member) const;
  bool is_draining(const std::string& worker_id, const Member& member) const;
  void release(const std::string& worker_id, const AttemptKey& attempt);
  void set_drained(const std::vector<std::string>& worker_ids, bool drained);
  void note_change_of_devices();

  Store& store_;
  const JobTable& jobs_;
  const Millis& now_;
  const Millis lease_;
  const bool restarted_;
  std::map<std::string, Member> members_;
  std::map<AttemptKey, Remains> remains_;
  std::set<std::string> drained_;
  Standings standings_;
  std::optional<Millis> settles_at_;
  // How many workers there were before some went, and until when those are expected back.
  size_t full_size_ = 0;
  Millis expected_until_{0};
  int64_t generation_ = 0;
};

}  // namespace berth
