#pragma once

#include <functional>
#include <map>
#include <stop_token>
#include <string>
#include <string_view>

#include "berth/v1/job.pb.h"
#include "berth/v1/plan.pb.h"
#include "berth/v1/progress.pb.h"
#include "common/files.h"
#include "engine/comm/communicator.h"
#include "kernels/backend.h"

namespace berth {

// One rank's part in a job.
struct RankTask {
  v1::PreparedJob job;
  v1::Plan plan;
  int rank = 0;
  fs::path model_dir;   // The model's configuration, weights and tokenizer.
  fs::path tokens_dir;  // What prepare_job wrote.
  // An empty folder. Rank 0 leaves there the model, its tokenizer, the logs and the reports.
  fs::path output_dir;
  // The SHA-256 of each input file, by name, for report.json.
  std::map<std::string, std::string> input_hashes;
  // For a run that was migrated from an earlier release, that release. The job has the keys for it.
  std::string began_in;
  // The address on which a CPU rank listens for the others.
  std::string host = "127.0.0.1";
  // Where rank 0 keeps checkpoints; no other rank looks there. Training carries on from the newest
  // sound one. Empty for a job that keeps none.
  fs::path checkpoint_dir;
  // Whether a coordinator can move the job, which then need not wait long for this disk to mend.
  bool can_move = false;
  // Whether a request to stop may be followed by a kill before a checkpoint can be written.
  bool may_be_cut_off = false;
  // A request on any one rank makes them all checkpoint and return, after the step in hand.
  std::stop_token stop;
  // Whether each checkpoint also gets what makes a model of it. See furnish_checkpoint().
  bool furnishes_checkpoints = false;
  // For a job that predicts or mines: gets whole lines, in order, on rank 0 alone. If it is null,
  // they go to a file in the output folder.
  std::function<void(std::string_view)> predictions;
};

// After kStopped the output folder holds no result, and the checkpoints hold every step that has
// been trained, which may be none. They outlast kFinished too, until the caller removes them.
enum class RunEnd { kFinished, kStopped };

// Called on rank 0 alone, after every step, evaluation and checkpoint, and with any note.
// What it throws ends the job.
using ProgressSink = std::function<void(const v1::Progress&)>;

inline v1::Progress progress_note(const std::string& text) {
  v1::Progress progress;
  progress.set_note(text);
  return progress;
}

// Opens the rank's device, joins the other ranks, and trains to the end. A job that does not train
// counts its batches as steps, and reports after each round of them. Then it reports any result,
// which it leaves as kEvaluationFile. It heeds no stop.
RunEnd run_rank(const RankTask& task, Rendezvous& rendezvous, const ProgressSink& progress);

// The same, among ranks whose hosts are joined already, as `hosts`. CPU ranks use that as it is,
// and GPU ranks meet through `rendezvous` to start NCCL.
RunEnd run_rank(const RankTask& task, Communicator& hosts, Rendezvous& rendezvous,
                const ProgressSink& progress);

// The same, on a device and among ranks that the caller has set up.
RunEnd run_rank(const RankTask& task, Backend& backend, Communicator& ranks,
                const ProgressSink& progress);

}  // namespace berth
