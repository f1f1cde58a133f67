#pragma once

#include <map>
#include <optional>
#include <string>

#include "coordinator/cluster.h"

namespace berth {

// A worker is set aside when it has lost this many attempts in a row.
inline constexpr int kLossesToSetAside = 3;

// For how many leases a worker that has gone is expected back.
inline constexpr int kLeasesRemembered = 240;

// How the attempts on each worker have gone lately: a circuit breaker for each. For one thread at a
// time.
class Standings {
 public:
  // `now` is the coordinator's clock, and must outlive this.
  Standings(const Millis& now, Millis lease) : now_(now), lease_(lease) {}

  Standing of(const std::string& worker_id) const;
  // While all of a worker's losses are of one user's jobs, it rests for that user alone.
  std::optional<std::string> barred_user(const std::string& worker_id) const;
  // Empty for one that is sound.
  std::string why_set_aside(const std::string& worker_id) const;
  // Whether the last that is known of it is a success or a checkpoint.
  bool is_proven(const std::string& worker_id) const;

  // These two return whether that has set the worker aside, or brought it back.
  bool lose(const std::string& worker_id, const v1::Job& job);
  bool prove(const std::string& worker_id);
  void pardon(const std::string& worker_id) { histories_.erase(worker_id); }

  // A worker that keeps dying keeps its losses, through all the ids that it has.
  void retire(const std::string& worker_id);
  void enrol(const std::string& worker_id, const std::string& previous_id);

  // Returns whether a rest has ended.
  bool expire();

 private:
  struct History {
    int losses = 0;  // In a row. With none, it is proven.
    std::string last_job;
    std::string last_owner;
    bool jobs_differ = false;
    bool owners_differ = false;
    int rests = 0;
    std::optional<Millis> rests_until;
    std::optional<Millis> forgotten_at;  // Once it has gone.
  };

  const Millis& now_;
  const Millis lease_;
  std::map<std::string, History> histories_;
};

}  // namespace berth
