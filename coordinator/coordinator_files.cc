// The coordinator's part in moving files: who may, and whether there is room.

#include "common/disk.h"
#include "common/failure.h"
#include "coordinator/coordinator.h"

namespace berth {

v1::HasArtifactsResponse Coordinator::has_artifacts(const v1::HasArtifactsRequest& request,
                                                    const Caller& caller) {
  const Lock lock(mutex_);
  const AttemptKeys attempts = roster_.attempts_of(caller);
  v1::HasArtifactsResponse response;
  std::set<std::string> present;
  for (const std::string& sha256 : request.sha256()) {
    if (!artifacts_.has(sha256) || !files_.may_use(caller, sha256)) {
      response.add_missing(sha256);
    } else if (present.insert(sha256).second) {
      janitor_.claim(caller, sha256, attempts);
    }
  }
  return response;
}

void Coordinator::require_download(const std::string& sha256, const Caller& caller) const {
  const bool is_there = artifacts_.has(sha256);
  const Lock lock(mutex_);
  if (!is_there || !files_.may_download(caller, sha256)) {
    throw NotFound("the server has no artifact " + sha256);
  }
}

void Coordinator::take_upload(const std::string& sha256, int64_t size, const Caller& caller,
                              const std::function<void(int64_t)>& receive) {
  std::vector<File> unlinked;
  Lock lock(mutex_);
  const AttemptKeys attempts = roster_.attempts_of(caller);
  const auto require_attempt = [&] {
    AttemptKeys running = roster_.attempts_of(caller);
    std::erase_if(running, [&](const AttemptKey& attempt) { return !attempts.contains(attempt); });
    if (caller.is_worker() && running.empty()) {
      throw NotFound("this worker runs no attempt that could have a file to upload");
    }
    return running;
  };
  require_attempt();
  files_.make_room(caller, size, unlinked);
  const int64_t kept_free = files_.bytes_kept_free_of(caller);
  janitor_.pin(sha256);
  files_.count_in_transit(caller, size);
  const auto end_transit = [&] {
    lock.lock();
    janitor_.unpin(sha256);
    files_.count_in_transit(caller, -size);
  };
  lock.unlock();
  unlinked.clear();
  try {
    receive(kept_free);
  } catch (const std::exception& error) {
    end_transit();
    if (is_disk_full(error) || kind_of(error) == ErrorKind::kDoesNotFit) {
      log_trouble("take an upload", error);
      // A worker whose result waits for room is not silent.
      for (const LiveJobPtr& job : roster_.jobs_of(caller)) jobs_.excuse_silence(*job);
    }
    throw;
  }
  end_transit();
  janitor_.claim_upload(caller, sha256, require_attempt());
}

bool Coordinator::awaits_uploads_from(const std::string& credential) const {
  const Lock lock(mutex_);
  return !roster_.attempts_of({.credential = credential}).empty();
}

}  // namespace berth
