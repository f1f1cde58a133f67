#include "launch/mpi_relay.h"

#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <limits>
#include <vector>

#include "common/artifact_store.h"
#include "common/error.h"
#include "common/host.h"
#include "common/units.h"
#include "engine/hf/folder.h"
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

// A failure to write is thrown only once all has come, so that the line can still be used.
void receive_files(Communicator& line, const fs::path& folder) {
  std::exception_ptr failure;
  const auto on_disk = [&](const auto& work) {
    try {
      if (!failure) work();
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
  };
  for (std::string name; !(name = receive_text(line)).empty();) {
    std::optional<File> file;
    on_disk([&] { file.emplace(File::create(make_place_for(folder, name))); });
    for (std::string piece; !(piece = receive_text(line)).empty();) {
      on_disk([&] { file->write(piece); });
    }
    on_disk([&] { file->sync(); });
  }
  if (failure) std::rethrow_exception(failure);
}

void receive_result(Communicator& line, const fs::path& folder) {
  try {
    receive_files(line, folder);
  } catch (const std::exception& error) {
    std::error_code ignored;
    fs::remove(folder / kReportName, ignored);  // It would vouch for the other files.
    send_text(line, "keep");
    fail(ErrorKind::kSystem,
         "training has finished, but this machine cannot take the model: {}. It is safe in {}; "
         "copy it from there",
         error.what(), receive_text(line));
  }
  send_text(line, "");
}

// Out of the scratch folder, which mpirun clears away.
fs::path move_to_safety(const fs::path& result) {
  TempDir kept(temp_root(), "berth-result-");
  fs::path place = kept.path() / result.filename();
  std::error_code other_file_system;
  fs::rename(result, place, other_file_system);
  if (other_file_system) fs::copy(result, place, fs::copy_options::recursive);
  kept.keep();
  return place;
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
  if (!same_host) receive_result(line, folders.result);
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
  if (!copy_) return;
  if (fs::exists(folders_.result / kReportName)) {
    send_files(line_, folders_.result);
  } else {
    send_text(line_, "");
  }
  if (receive_text(line_).empty()) return;
  send_text(line_, fmt::format("{} on {}", move_to_safety(folders_.result).string(), host_name()));
}

}  // namespace berth
