#pragma once

#include <map>
#include <string>
#include <vector>

#include "coordinator/janitor.h"
#include "coordinator/roster.h"

namespace berth {

// Who may use which of the server's files, and how much of its disk. For one thread at a time.
//
// A digest is no secret, so it gives no access. A user may use the files of their own jobs, and
// those that they have uploaded, which shows that they have the bytes. A worker may use what its
// running attempts need. To anyone else the file is not there.
class FileKeeper {
 public:
  // `user_share` is a fraction of the disk. The references must outlive the keeper.
  FileKeeper(const ArtifactStore& artifacts, const Store& store, const Roster& roster,
             Janitor& janitor, double user_share);

  bool may_use(const Caller& caller, const std::string& sha256) const;
  // The results of shared jobs too, apart from their predictions.
  bool may_download(const Caller& caller, const std::string& sha256) const;
  // Throws kBadInput as if a file had not been uploaded, unless the caller may use or download it.
  void require_use(const Caller& caller, const std::set<std::string>& digests) const;

  // What uploads must leave free, so that the store can still be written. Users leave more than
  // workers, who bring checkpoints and results.
  int64_t bytes_kept_free_of(const Caller& caller) const;
  // Removes unused uploads, if that is what it takes for `bytes` more to fit on the disk and in
  // the caller's share. Those go into `unlinked`. Throws kDoesNotFit if the share is too small.
  void make_room(const Caller& caller, int64_t bytes, std::vector<File>& unlinked);
  // A user's uploads count from when they begin. `bytes` is negative when one ends.
  void count_in_transit(const Caller& caller, int64_t bytes);
  // Whether the user's jobs alone hold more than their share.
  bool exceeds_share(const std::string& user) const;
  // The store has been told that a job's files are no longer as `before`. Either may be empty.
  void recount(const v1::JobRecord& before, const v1::JobRecord& after);

 private:
  bool is_for_attempt_of(const Caller& worker, const std::string& sha256) const;
  int64_t bytes_in_jobs_of(const std::string& user) const;

  const ArtifactStore& artifacts_;
  const Store& store_;
  const Roster& roster_;
  Janitor& janitor_;
  const double user_share_;
  mutable std::map<std::string, int64_t> bytes_in_jobs_;
  std::map<std::string, int64_t> bytes_in_transit_;
};

}  // namespace berth
