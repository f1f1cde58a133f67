#include "worker/kept_checkpoints.h"

#include <algorithm>

#include "common/artifact_store.h"
#include "common/disk.h"
#include "common/error.h"
#include "common/sha256.h"
#include "common/text.h"
#include "engine/train/checkpoint/store.h"
#include "engine/train/result_size.h"
#include "worker/job_files.h"

namespace berth {
namespace {

// A result's folder is named for its list of files, so that it vouches for itself, and keeping it
// takes no room.
fs::path result_name(const v1::Success& files) {
  return "result-" + Sha256().update(files.SerializeAsString()).finish();
}

// A checkpoint that an attempt might resume from.
struct Candidate {
  int64_t step = 0;
  const v1::StoredCheckpoint* stored = nullptr;  // Null for one that is here.
};

// The newest first and, of two of the same step, the one that is here.
std::vector<Candidate> list_candidates(const fs::path& folder, const v1::Assignment& assignment) {
  std::vector<Candidate> candidates;
  for (const Checkpoint& kept : list_checkpoints(folder)) candidates.push_back({kept.step});
  for (const v1::StoredCheckpoint& stored : assignment.checkpoints()) {
    candidates.push_back({stored.step(), &stored});
  }
  std::ranges::stable_sort(candidates, std::greater(), &Candidate::step);
  return candidates;
}

// Returns what is wrong with the coordinator's copy as a phrase, or else nothing.
std::string download_checkpoint(const v1::StoredCheckpoint& stored, const fs::path& to,
                                const Client& client) {
  int64_t bytes = 0;
  for (const v1::Artifact& file : stored.files()) bytes += file.size_bytes();
  require_disk_room(to.parent_path(), bytes);
  std::string name;
  try {
    adopt_checkpoint(to, [&](const fs::path& staged) {
      for (const v1::Artifact& file : stored.files()) {
        name = fs::path(file.name()).filename();
        require_plain_name(name);
        write_verified(staged / name, file.sha256(), file.size_bytes(),
                       [&](const ByteSink& sink) { client.download(file.sha256(), sink); });
        File::open(staged / name).sync();
      }
    });
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kBadInput) throw;
    return fmt::format("{}: {}", name, error.what());
  }
  return "";
}

// Returns whether the candidate is now in the folder and fit to resume. If not, it is not there.
bool bring_in(const Candidate& candidate, const fs::path& folder, const v1::Plan& plan,
              const Client& client, Outbox& outbox) {
  const fs::path place = checkpoint_folder(folder, candidate.step);
  std::string damage;
  if (candidate.stored != nullptr) damage = download_checkpoint(*candidate.stored, place, client);
  if (damage.empty()) {
    const Checkpoint checkpoint = read_manifest(place, candidate.step);
    damage = candidate.stored != nullptr ? checkpoint.damage : find_damage(checkpoint);
    if (damage.empty() && checkpoint.plan.precision() == plan.precision()) return true;
    discard_checkpoint(checkpoint);
  }
  outbox.note(fmt::format("The checkpoint of step {} {} is {}.", candidate.step,
                          candidate.stored != nullptr ? "on the server" : "on this worker",
                          damage.empty() ? "of another precision, and is passed over"
                                         : "damaged, and is passed over: " + damage));
  return false;
}

}  // namespace

std::vector<std::string> KeptCheckpoints::jobs() const {
  std::vector<std::string> ids;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(folder_, absent)) {
    const std::string name = entry.path().filename();
    if (is_hex(name)) ids.push_back(name);
  }
  return ids;
}

int64_t KeptCheckpoints::bytes_of(const std::string& job_id) const {
  return bytes_in_folder(folder_of(job_id));
}

void KeptCheckpoints::remove(const std::string& job_id) const { fs::remove_all(folder_of(job_id)); }

void KeptCheckpoints::discard_before(const std::string& job_id, int64_t step) const {
  discard_checkpoints_before(folder_of(job_id), step);
}

KeptCheckpoints::Result KeptCheckpoints::keep_result(const std::string& job_id,
                                                     const fs::path& output_dir) const {
  Result result{.files = describe_outputs(output_dir)};
  result.folder = folder_of(job_id) / result_name(result.files);
  fs::create_directories(folder_of(job_id));
  fs::rename(output_dir, result.folder);
  return result;
}

std::optional<KeptCheckpoints::Result> KeptCheckpoints::result_of(const std::string& job_id) const {
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(folder_of(job_id), absent)) {
    if (!entry.path().filename().string().starts_with("result-")) continue;
    Result result{.folder = entry.path(), .files = describe_outputs(entry.path())};
    if (result.folder.filename() == result_name(result.files)) return result;
    fs::remove_all(result.folder);
  }
  return std::nullopt;
}

KeptCheckpoints::Place KeptCheckpoints::prepare(const v1::Assignment& assignment,
                                                const Client& client, Outbox& outbox) const {
  const fs::path folder = folder_of(assignment.attempt().job_id());
  const v1::Plan& plan = assignment.plan();
  fs::create_directories(folder);
  const int64_t result = result_bulk_bytes(assignment.job(), plan);
  const std::string lack =
      lack_of_room_for_checkpoints(folder, checkpoint_disk_bytes(assignment.job().job(), plan),
                                   result - bytes_in_folder(folder));
  const bool is_cramped = !lack.empty();
  if (is_cramped) {
    outbox.note(fmt::format("This worker keeps a checkpoint only until it is uploaded: {}.", lack));
    // Those that the coordinator has outdone make room.
    if (!assignment.checkpoints().empty()) {
      discard_before(assignment.attempt().job_id(), assignment.checkpoints(0).step());
    }
  }

  const std::vector<Candidate> candidates = list_candidates(folder, assignment);
  const bool resumes = std::ranges::any_of(candidates, [&](const Candidate& candidate) {
    return bring_in(candidate, folder, plan, client, outbox);
  });
  // `berth train` leaves this choice to its user, but nobody can pass --overwrite here.
  if (!resumes && !candidates.empty()) {
    outbox.note("No checkpoint is sound, so the job starts again from step 1.");
  }
  if (is_cramped) prune_checkpoints(folder, /*keep=*/1);
  return {.folder = folder, .is_cramped = is_cramped};
}

fs::path KeptCheckpoints::folder_of(const std::string& job_id) const {
  require_plain_name(job_id);
  return folder_ / job_id;
}

}  // namespace berth
