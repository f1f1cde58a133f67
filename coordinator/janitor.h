#pragma once

#include <compare>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "coordinator/caller.h"
#include "coordinator/cluster.h"
#include "coordinator/store.h"

namespace berth {

// Removes the artifacts that no job uses. Whoever uploads a file, or is told that it is there, has
// a claim on it until they put it to use or a grace period passes. A worker's claim also ends with
// the attempts that it was running. Users' uploads are stored, and so outlast a restart;
// workers send theirs again.
//
// For one thread at a time, which must also be the only one to give jobs new files. Files that are
// removed are returned open, because freeing a large one is slow and happens when it is closed.
class Janitor {
 public:
  // `now` is the coordinator's clock. The references must outlive the janitor.
  Janitor(const ArtifactStore& artifacts, Store& store, const Millis& now, Millis grace);

  // `attempts` are for a worker.
  void claim(const Caller& caller, const std::string& sha256, const AttemptKeys& attempts = {});
  // The same for a file that the caller has just shown to have.
  void claim_upload(const Caller& caller, const std::string& sha256, const AttemptKeys& attempts);
  bool has_claim(const Caller& caller, const std::string& sha256) const;
  // The sizes of the files that the user has claimed, and no job of theirs uses.
  std::vector<int64_t> unused_uploads_of(const Caller& user) const;

  // A job has put these to use, which ends the caller's claims on them.
  void redeem(const Caller& caller, const std::set<std::string>& digests);
  // They were for a request that came to nothing. They stay for a second try, but give way first.
  void spend(const Caller& caller, const std::set<std::string>& digests);
  // A job no longer uses this one. It goes at the next sweep, unless it is claimed or used.
  void release(const std::string& sha256);
  void attempt_ended(const AttemptKey& attempt);

  // Between these two, the file is not removed.
  void pin(const std::string& sha256) { ++watched_[sha256].pins; }
  void unpin(const std::string& sha256) { --watched_.at(sha256).pins; }

  // Ends the oldest claims that are spent or long idle, until about `bytes` are freed. If `user`
  // is not null, only theirs.
  [[nodiscard]] std::vector<File> evict(int64_t bytes, const Caller* user);
  // Unlinks some of what is due.
  [[nodiscard]] std::vector<File> sweep();
  // Removes from the store the uploads whose claims have ended.
  void forget_uploads();

 private:
  struct Claimant {
    bool is_worker = false;
    std::string name;  // A worker's credential.

    std::strong_ordering operator<=>(const Claimant&) const = default;
  };
  struct Claim {
    Millis since{0};
    bool is_spent = false;
    AttemptKeys attempts;
    bool is_stored = false;
  };
  using Claims = std::map<Claimant, Claim>;
  struct Watched {
    Claims claims;
    int pins = 0;
  };

  static Claimant claimant_of(const Caller& caller);
  Claim* find_claim(const Claimant& claimant, const std::string& sha256);
  void end_claim(const std::string& sha256, const Claimant& claimant);
  int64_t size_of(const std::string& sha256) const;
  void remove_if_unwanted(const std::string& sha256, std::vector<File>& unlinked);

  const ArtifactStore& artifacts_;
  Store& store_;
  const Millis& now_;
  const Millis grace_;
  std::map<std::string, Watched> watched_;  // Every file that may come to be removed.
  std::vector<Upload> ended_uploads_;
  Millis next_search_{0};
};

}  // namespace berth
