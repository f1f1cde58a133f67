#include "launch/mpi_relay.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "common/artifact_store.h"
#include "common/units.h"
#include "engine/train/checkpoint/store.h"
#include "launch/mpi_team.h"

namespace berth {
namespace {

constexpr size_t kRelayPieceBytes = 2 * kMiB;

// Every list on the line ends with an empty text.
void send_text(Communicator& line, const std::string& text) {
  broadcast_text(line, text, line.rank());
}

std::string receive_text(Communicator& line) { return broadcast_text(line, {}, 1 - line.rank()); }

void send_files(Communicator& line, const fs::path& folder) {
  for (const std::string& name : artifact_names_in(folder)) {
    send_text(line, name);
    File file = File::open(folder / name);
    for (std::string piece(kRelayPieceBytes, '\0'); !piece.empty();) {
      piece.resize(file.read(piece.data(), piece.size()));
      send_text(line, piece);
    }
  }
  send_text(line, "");
}

void receive_files(Communicator& line, const fs::path& folder) {
  for (std::string name; !(name = receive_text(line)).empty();) {
    File file = File::create(make_place_for(folder, name));
    for (std::string piece; !(piece = receive_text(line)).empty();) file.write(piece);
    file.sync();
  }
}

// Names all the checkpoints in `dir`, and sends those from `first_step` on as they are, so that one
// that is damaged stays so.
void send_checkpoints(Communicator& line, const fs::path& dir, int64_t first_step) {
  for (const Checkpoint& checkpoint : list_checkpoints(dir)) {
    send_text(line, checkpoint.folder.filename());
    send_text(line, checkpoint.step >= first_step ? "follows" : "unchanged");
    if (checkpoint.step >= first_step) send_files(line, checkpoint.folder);
  }
  send_text(line, "");
}

// Leaves in `dir` the checkpoints that were named, and no others.
void receive_checkpoints(Communicator& line, const fs::path& dir) {
  std::vector<fs::path> named;
  for (std::string name; !(name = receive_text(line)).empty();) {
    named.push_back(dir / name);
    if (receive_text(line) == "follows") {
      adopt_checkpoint(named.back(), [&](const fs::path& staged) { receive_files(line, staged); });
    }
  }
  for (const Checkpoint& checkpoint : list_checkpoints(dir)) {
    if (std::count(named.begin(), named.end(), checkpoint.folder) == 0) {
      discard_checkpoint(checkpoint);
    }
  }
}

// After these, the first rank's checkpoints are no longer what the leader has.
bool changes_checkpoints(const v1::Progress& progress) {
  return progress.has_saved() || progress.has_resumed();
}

}  // namespace

void serve_first_rank(Communicator& line, const RunFolders& folders, bool same_host,
                      const ProgressSink& show, const std::function<void()>& before_result) {
  send_text(line, folders.checkpoints);
  send_text(line, folders.result);
  if (!same_host) send_checkpoints(line, folders.checkpoints, /*first_step=*/0);
  for (std::string encoded; !(encoded = receive_text(line)).empty();) {
    v1::Progress progress;
    progress.ParseFromString(encoded);
    if (!same_host && changes_checkpoints(progress)) {
      receive_checkpoints(line, folders.checkpoints);
      prune_checkpoints(folders.checkpoints, /*keep=*/std::numeric_limits<int>::max());
    }
    show(progress);
  }
  before_result();
  if (!same_host) receive_files(line, folders.result);
}

LineToLeader::LineToLeader(Communicator& line, bool same_host, const fs::path& scratch)
    : line_(line) {
  folders_.checkpoints = receive_text(line);
  folders_.result = receive_text(line);
  if (same_host) return;
  const fs::path& copy = copy_.emplace(scratch).path();
  if (!folders_.checkpoints.empty()) folders_.checkpoints = copy / "checkpoints";
  folders_.result = copy / "result";
  fs::create_directory(folders_.result);
  receive_checkpoints(line, folders_.checkpoints);
}

void LineToLeader::report(const v1::Progress& progress) {
  send_text(line_, progress.SerializeAsString());
  if (copy_ && changes_checkpoints(progress)) {
    send_checkpoints(
        line_, folders_.checkpoints,
        progress.has_saved() ? progress.saved().step() : progress.resumed().step() + 1);
  }
}

void LineToLeader::close() {
  send_text(line_, "");
  if (copy_) send_files(line_, folders_.result);
}

}  // namespace berth
