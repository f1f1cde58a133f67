#include "coordinator/janitor.h"

#include <algorithm>
#include <tuple>

namespace berth {
namespace {

constexpr size_t kMaxRemovalsPerSweep = 64;
// A claim that is idle for this part of the grace period is no longer of a submission under way.
constexpr int kIdleDivisor = 6;

}  // namespace

Janitor::Janitor(const ArtifactStore& artifacts, Store& store, const Millis& now, Millis grace)
    : artifacts_(artifacts), store_(store), now_(now), grace_(grace) {
  for (const Upload& upload : store.uploads()) {
    if (store.is_used_by(upload.user, upload.sha256)) {
      ended_uploads_.push_back(upload);
    } else {
      watched_[upload.sha256].claims[claimant_of({.name = upload.user})] = {.since = now,
                                                                            .is_stored = true};
    }
  }
}

void Janitor::claim(const Caller& caller, const std::string& sha256, const AttemptKeys& attempts) {
  Claim& claim = watched_[sha256].claims[claimant_of(caller)];
  claim.is_spent = false;
  claim.since = now_;
  claim.attempts.insert(attempts.begin(), attempts.end());
}

void Janitor::claim_upload(const Caller& caller, const std::string& sha256,
                           const AttemptKeys& attempts) {
  if (!caller.is_worker()) store_.add_upload({caller.name, sha256});
  claim(caller, sha256, attempts);
  find_claim(claimant_of(caller), sha256)->is_stored = !caller.is_worker();
}

bool Janitor::has_claim(const Caller& caller, const std::string& sha256) const {
  const auto found = watched_.find(sha256);
  return found != watched_.end() && found->second.claims.contains(claimant_of(caller));
}

std::vector<int64_t> Janitor::unused_uploads_of(const Caller& user) const {
  const Claimant claimant = claimant_of(user);
  std::vector<int64_t> sizes;
  for (const auto& [sha256, file] : watched_) {
    if (file.claims.contains(claimant) && !store_.is_used_by(user.name, sha256))
      sizes.push_back(size_of(sha256));
  }
  return sizes;
}

void Janitor::redeem(const Caller& caller, const std::set<std::string>& digests) {
  const Claimant claimant = claimant_of(caller);
  for (const std::string& sha256 : digests) {
    if (find_claim(claimant, sha256) != nullptr) end_claim(sha256, claimant);
  }
}

void Janitor::spend(const Caller& caller, const std::set<std::string>& digests) {
  for (const std::string& sha256 : digests) {
    Claim* const claim = find_claim(claimant_of(caller), sha256);
    if (claim != nullptr) claim->is_spent = true;
  }
}

void Janitor::release(const std::string& sha256) {
  // What a spent claim was kept for has since become a job, which has now let go of the file.
  const Claims claims = watched_[sha256].claims;
  for (const auto& [claimant, claim] : claims) {
    if (claim.is_spent) end_claim(sha256, claimant);
  }
}

void Janitor::attempt_ended(const AttemptKey& attempt) {
  for (auto& [sha256, file] : watched_) {
    for (auto next = file.claims.begin(); next != file.claims.end();) {
      AttemptKeys& attempts = next->second.attempts;
      const bool was_the_last = attempts.erase(attempt) > 0 && attempts.empty();
      next = was_the_last ? file.claims.erase(next) : std::next(next);
    }
  }
}

std::vector<File> Janitor::evict(int64_t bytes, const Caller* user) {
  std::vector<std::tuple<Millis, std::string, Claimant>> oldest_first;
  for (const auto& [sha256, file] : watched_) {
    for (const auto& [claimant, claim] : file.claims) {
      const bool gives_way = claim.is_spent || now_ - claim.since >= grace_ / kIdleDivisor;
      if (gives_way && file.pins == 0 && (user == nullptr || claimant == claimant_of(*user))) {
        oldest_first.emplace_back(claim.since, sha256, claimant);
      }
    }
  }
  std::ranges::sort(oldest_first);
  std::vector<File> unlinked;
  for (const auto& [since, sha256, claimant] : oldest_first) {
    if (bytes <= 0) break;
    if (user == nullptr ? store_.is_used(sha256) : store_.is_used_by(user->name, sha256)) continue;
    const int64_t size = size_of(sha256);
    end_claim(sha256, claimant);
    remove_if_unwanted(sha256, unlinked);
    if (user != nullptr || !artifacts_.has(sha256)) bytes -= size;
  }
  return unlinked;
}

std::vector<File> Janitor::sweep() {
  if (now_ >= next_search_) {
    next_search_ = now_ + grace_ / 4;
    for (const std::string& sha256 : artifacts_.digests()) watched_.try_emplace(sha256);
  }
  std::vector<File> unlinked;
  for (auto next = watched_.begin();
       next != watched_.end() && unlinked.size() < kMaxRemovalsPerSweep;) {
    const std::string sha256 = next->first;
    const Claims& claims = (next++)->second.claims;
    for (auto claim = claims.begin(); claim != claims.end();) {
      const auto& [claimant, terms] = *claim++;
      if (now_ - terms.since >= grace_) end_claim(sha256, claimant);
    }
    remove_if_unwanted(sha256, unlinked);
  }
  return unlinked;
}

void Janitor::forget_uploads() {
  std::erase_if(ended_uploads_, [&](const Upload& upload) {
    const Claim* const renewed = find_claim(claimant_of({.name = upload.user}), upload.sha256);
    return renewed != nullptr && renewed->is_stored;
  });
  if (!ended_uploads_.empty()) store_.remove_uploads(ended_uploads_);
  ended_uploads_.clear();
}

Janitor::Claimant Janitor::claimant_of(const Caller& caller) {
  return {caller.is_worker(), caller.is_worker() ? caller.credential : caller.name};
}

Janitor::Claim* Janitor::find_claim(const Claimant& claimant, const std::string& sha256) {
  const auto file = watched_.find(sha256);
  if (file == watched_.end()) return nullptr;
  const auto found = file->second.claims.find(claimant);
  return found == file->second.claims.end() ? nullptr : &found->second;
}

void Janitor::end_claim(const std::string& sha256, const Claimant& claimant) {
  const auto ended = watched_.at(sha256).claims.extract(claimant);
  if (ended.mapped().is_stored) ended_uploads_.push_back({ended.key().name, sha256});
}

int64_t Janitor::size_of(const std::string& sha256) const {
  std::error_code absent;
  const auto size = static_cast<int64_t>(fs::file_size(artifacts_.path(sha256), absent));
  return absent ? 0 : size;
}

// If this fails, the next search finds the file again.
void Janitor::remove_if_unwanted(const std::string& sha256, std::vector<File>& unlinked) {
  const Watched& file = watched_.at(sha256);
  if (file.pins > 0 || !file.claims.empty()) return;
  watched_.erase(sha256);
  if (store_.is_used(sha256) || !artifacts_.has(sha256)) return;
  unlinked.push_back(File::open(artifacts_.path(sha256)));
  fs::remove(unlinked.back().path());
}

}  // namespace berth
