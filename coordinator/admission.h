#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "berth/v1/internal.pb.h"
#include "common/artifact_store.h"

namespace berth {

inline constexpr int kMaxModelFiles = 256;  // Room for the most shards that a model may have.

// Asked now and then during long work: has whoever wanted it gone?
using Abandoned = std::function<bool()>;

// prepare_in_child, or a stand-in with the same contract.
using Preparer = std::function<v1::PreparedJob(const v1::PreparationOrder&, const Abandoned&)>;

// Turns a job's uploaded files into a record that is ready for the queue. Any thread may call it.
// Only a few jobs are read at a time, since each may take memory; the others wait their turn.
// A user who has a name has one turn at a time, and so cannot keep all others waiting.
class Admission {
 public:
  Admission(ArtifactStore& artifacts, Preparer preparer)
      : artifacts_(artifacts), preparer_(std::move(preparer)) {}

  // Also stores the token files. The last few answers are remembered, so that a job that is
  // submitted over and over is read once, and the runs of a sweep are tokenised once. Throws
  // kBadInput, or Stopped if abandoned.
  v1::JobRecord admit(const v1::SubmitJobRequest& request, const std::string& user,
                      const Abandoned& abandoned);
  // Stores nothing, and needs no data.
  v1::PreparedJob inspect(const v1::JobSpec& spec, const v1::JobInputs& inputs,
                          const std::string& user, const Abandoned& abandoned);

 private:
  class Turn;

  struct Admitted {
    std::string digest;
    std::string tokens_digest;  // Of all that its token files follow from.
    v1::JobRecord record;
  };

  // The newest with that digest whose files are still there.
  std::optional<v1::JobRecord> admitted_before(std::string Admitted::* kind,
                                               const std::string& digest);
  // `order` has all but the paths of the inputs.
  v1::PreparedJob prepare(v1::PreparationOrder order, const v1::JobInputs& inputs,
                          const std::string& user, const Abandoned& abandoned);

  ArtifactStore& artifacts_;
  Preparer preparer_;
  std::mutex mutex_;               // Guards all that follows.
  std::deque<Admitted> admitted_;  // The newest last.
  std::condition_variable turn_ended_;
  std::list<std::string> turns_;    // Whose files are being read.
  std::list<std::string> waiting_;  // In order of arrival.
};

[[noreturn]] void refuse_as_not_uploaded(const std::string& sha256);

// Throws kBadInput unless the files make up a folder: each is in the store at its stated size, and
// has a name of its own that stays inside.
void require_folder(const ArtifactStore& artifacts,
                    const google::protobuf::RepeatedPtrField<v1::Artifact>& files);

// Whether the store has every file that the job needs in order to start.
bool has_files_of(const ArtifactStore& artifacts, const v1::JobRecord& record);

}  // namespace berth
