#include "coordinator/file_keeper.h"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "common/disk.h"
#include "common/job_data.h"
#include "coordinator/admission.h"

namespace berth {
namespace {

constexpr int64_t kMostKeptFree = 256 * kMiB;
// Each is looked at whenever its user sends another.
constexpr size_t kMaxUnusedUploads = 1300;
// The largest job's model and data, and a few companions, all wait there until it is submitted.
static_assert(kMaxUnusedUploads >= kMaxModelFiles + 2 * kMostDataParts + 16);

int64_t part_of_disk(const ArtifactStore& artifacts, double part) {
  return static_cast<int64_t>(part * static_cast<double>(fs::space(artifacts.scratch()).capacity));
}

// A server without tokens has one user, who has no name and the whole disk.
bool has_share(const Caller& caller) { return !caller.is_worker() && !caller.name.empty(); }

}  // namespace

FileKeeper::FileKeeper(const ArtifactStore& artifacts, const Store& store, const Roster& roster,
                       Janitor& janitor, double user_share)
    : artifacts_(artifacts),
      store_(store),
      roster_(roster),
      janitor_(janitor),
      user_share_(user_share) {}

bool FileKeeper::is_for_attempt_of(const Caller& worker, const std::string& sha256) const {
  return std::ranges::any_of(roster_.jobs_of(worker), [&](const LiveJobPtr& job) {
    return workers_files_of(job->record).contains(sha256);
  });
}

bool FileKeeper::may_use(const Caller& caller, const std::string& sha256) const {
  if (janitor_.has_claim(caller, sha256)) return true;
  if (caller.is_worker()) return is_for_attempt_of(caller, sha256);
  return caller.admin || store_.is_used_by(caller.name, sha256);
}

bool FileKeeper::may_download(const Caller& caller, const std::string& sha256) const {
  // Not by a claim, which would outlast the attempt while another runs on.
  if (caller.is_worker()) return is_for_attempt_of(caller, sha256);
  return may_use(caller, sha256) ||
         std::ranges::any_of(store_.shared_jobs_using(sha256), [&](const v1::JobRecord& record) {
           return digests_of(without_predictions(record.job()).outputs()).contains(sha256) ||
                  digests_of(record.job().checkpoint_model()).contains(sha256);
         });
}

void FileKeeper::require_use(const Caller& caller, const std::set<std::string>& digests) const {
  for (const std::string& sha256 : digests) {
    require_sha256(sha256);
    if (!may_use(caller, sha256) && !may_download(caller, sha256)) refuse_as_not_uploaded(sha256);
  }
}

int64_t FileKeeper::bytes_kept_free_of(const Caller& caller) const {
  return std::min(kMostKeptFree, part_of_disk(artifacts_, 1.0 / 16)) * (caller.is_worker() ? 1 : 2);
}

void FileKeeper::make_room(const Caller& caller, int64_t bytes, std::vector<File>& unlinked) {
  const auto evict = [&](int64_t excess, const Caller* user) {
    if (excess > 0) std::ranges::move(janitor_.evict(excess, user), std::back_inserter(unlinked));
  };
  if (has_share(caller)) {
    const int64_t share = part_of_disk(artifacts_, user_share_);
    std::vector<int64_t> unused = janitor_.unused_uploads_of(caller);
    const auto held = [&] {
      return std::reduce(unused.begin(), unused.end(),
                         bytes_in_jobs_of(caller.name) + bytes_in_transit_[caller.name]);
    };
    const auto has_too_many = [&] { return unused.size() >= kMaxUnusedUploads; };
    if (has_too_many() || held() + bytes > share) {
      evict(has_too_many() ? held() : held() + bytes - share, &caller);
      unused = janitor_.unused_uploads_of(caller);
    }
    if (has_too_many()) {
      fail(ErrorKind::kDoesNotFit, "{} has {} uploads that no job uses, which is the limit",
           caller.name, kMaxUnusedUploads);
    }
    if (const int64_t now = held(); now + bytes > share) {
      const int64_t in_jobs = bytes_in_jobs_of(caller.name);
      fail(ErrorKind::kDoesNotFit,
           "each user's share is {} of the server's disk. The jobs of {} take {}, and their new "
           "files {}, token files included; {}ask for a larger --user-disk-share",
           format_bytes(share), caller.name, format_bytes(in_jobs),
           format_bytes(now + bytes - in_jobs),
           in_jobs > 0 ? "delete jobs that have ended, or " : "");
    }
  }
  evict(bytes + bytes_kept_free_of(caller) - free_disk_bytes(artifacts_.scratch()), nullptr);
}

void FileKeeper::count_in_transit(const Caller& caller, int64_t bytes) {
  if (has_share(caller)) bytes_in_transit_[caller.name] += bytes;
}

bool FileKeeper::exceeds_share(const std::string& user) const {
  return has_share({.name = user}) &&
         bytes_in_jobs_of(user) > part_of_disk(artifacts_, user_share_);
}

// A user may have thousands of jobs, so their total is not read again for each change.
void FileKeeper::recount(const v1::JobRecord& before, const v1::JobRecord& after) {
  auto total = bytes_in_jobs_.extract((after.has_job() ? after : before).job().owner());
  if (!total) return;
  const std::map<std::string, int64_t> had = file_sizes_of(before);
  const std::map<std::string, int64_t> has = file_sizes_of(after);
  try {
    for (const auto& [sha256, bytes] : had) {
      if (!has.contains(sha256) && !store_.is_used_by(total.key(), sha256)) total.mapped() -= bytes;
    }
    for (const auto& [sha256, bytes] : has) {
      if (!had.contains(sha256) && !store_.is_used_by(total.key(), sha256, after.number()))
        total.mapped() += bytes;
    }
  } catch (const Error&) {
    return;  // The change has been made, so this must not fail. The total is read when next needed.
  }
  bytes_in_jobs_.insert(std::move(total));
}

int64_t FileKeeper::bytes_in_jobs_of(const std::string& user) const {
  if (!bytes_in_jobs_.contains(user)) bytes_in_jobs_.emplace(user, store_.bytes_used_by(user));
  return bytes_in_jobs_.at(user);
}

}  // namespace berth
