#include "launch/local_launch.h"

#include <unistd.h>

#include <map>

#include "common/artifact_store.h"
#include "common/disk.h"
#include "common/failure.h"
#include "common/retries.h"
#include "common/sha256.h"
#include "common/text.h"
#include "engine/devices/measure_links.h"
#include "engine/hf/folder.h"
#include "engine/plan/planner.h"
#include "engine/train/checkpoint/store.h"
#include "launch/interruption.h"
#include "launch/launch_memory.h"

namespace berth {
namespace {

class TableInMemory final : public RendezvousTable {
 public:
  void put(const std::string& key, const std::string& value,
           const std::stop_token& /*stop*/) override {
    const std::lock_guard lock(mutex_);
    values_[key] = value;
    changed_.notify_all();
  }

  std::optional<std::string> get(const std::string& key, const std::stop_token& stop) override {
    std::unique_lock lock(mutex_);
    const auto is_there = [&] { return values_.contains(key); };
    if (changed_.wait_for(lock, stop, std::chrono::seconds(2), is_there)) return values_[key];
    if (stop.stop_requested()) throw Stopped();
    return std::nullopt;
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::map<std::string, std::string> values_;
};

// Runs every rank of the plan. On `halt` they checkpoint and end, and on `abandon` they are killed.
// Returns whether the job is finished.
bool run_all_ranks(v1::RankOrder order, const v1::Plan& plan, RankGroupOptions listeners,
                   const std::stop_token& halt, const std::stop_token& abandon) {
  order.set_host("127.0.0.1");
  v1::Assignment& assignment = *order.mutable_assignment();
  *assignment.mutable_plan() = plan;
  for (int rank = 0; rank < plan.devices_size(); ++rank) assignment.add_ranks(rank);
  TableInMemory table;
  RankGroup ranks(order, table, std::move(listeners));
  const std::stop_callback on_halt(halt, [&] { ranks.ask_to_stop(); });
  return ranks.run(abandon);
}

// The ranks work in a private folder, so that the user may move the job's files, or even remove the
// output folder, once training has begun.
class LocalTraining {
 public:
  LocalTraining(const TrainRequest& request, TrainRun& run, LaunchView& view)
      : request_(request), run_(run), view_(view) {}

  // Leaves the result for the run to publish. Throws Stopped, with the ranks gone, if the job is
  // left unfinished on request.
  void train() {
    devices_ = request_.chosen_devices.empty() ? find_devices() : request_.chosen_devices;
    lay_out_inputs();
    plan_ = run_.plan(order_.assignment().job(), devices_);
    if (stop_on_signals().stop_requested()) throw Stopped();
    const v1::PreparedJob& job = order_.assignment().job();
    const ResultSize size = result_size(job, plan_, order_.model_dir());
    require_temp_room(size.total());
    run_.accept(job, plan_);
    run_.result().write_in(std::move(folder_), size.finished());
    order_.set_output_dir(run_.result().source());
    order_.set_checkpoint_dir(run_.checkpoint_dir());

    const std::stop_callback announce(request_.stop(), [&] { announce_stop(); });
    if (!run_with_retries()) throw Stopped();
  }

 private:
  std::vector<v1::Device> find_devices() const {
    DeviceList list = parse_devices(request_.devices, DeviceUse::kRun, run_.machine());
    for (const DeviceNote& note : list.notes) view_.say(note.text);
    find_links(list.devices);
    return std::move(list.devices);
  }

  void lay_out_inputs() {
    const LocalJob& job = run_.job();
    order_.set_began_in(job.began_in);
    order_.set_model_dir(folder_->path() / "model");
    order_.set_tokens_dir(folder_->path() / "tokens");
    // The small files are needed after training, and so are any frozen weights. Those are too large
    // to copy, so the ranks reach them through files that this process keeps open.
    for (const std::string& name : job.model_files) {
      const fs::path place = make_place_for(order_.model_dir(), name);
      if (holds_tensors(name)) {
        const File& file = weights_.emplace_back(File::open(job.files.model_dir / name));
        fs::create_symlink(fmt::format("/proc/{}/fd/{}", ::getpid(), file.descriptor()), place);
      } else {
        copy_contents(job.files.model_dir / name, place);
      }
    }
    v1::Assignment& assignment = *order_.mutable_assignment();
    for (const auto& [artifact, file] : run_.inputs().files) *assignment.add_inputs() = artifact;
    fs::create_directory(order_.tokens_dir());
    *assignment.mutable_job() = prepare_locally(job, order_.tokens_dir());
  }

  static void require_temp_room(int64_t bytes) {
    try {
      require_disk_room(temp_root(), bytes);
    } catch (const Error& error) {
      fail(error.kind(), "{}; make room, or set TMPDIR to a folder on another disk", error.what());
    }
  }

  void announce_stop() const {
    if (run_.checkpoint_dir().empty()) return;
    view_.say(stop_on_signals().stop_requested()
                  ? "Stopping with a checkpoint after this step. Ctrl-C again leaves at once."
                  : "The time limit has passed: stopping with a checkpoint after the next step.");
  }

  bool run_with_retries() {
    std::vector<v1::Failure> losses;
    for (int attempt = 1, shortages = 0;; ++attempt) {
      try {
        if (attempt > 1) require_same_weights();
        return run_once();
      } catch (const Stopped&) {
        return false;
      } catch (const ShortOfMemory& lack) {
        if (++shortages == kMaxShortages) throw to_error(too_many_shortages(lack.shortage()));
        view_.show_setback(attempt, to_failure(lack));
        plan_within(lack.shortage());
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kPeerLost) throw;
        losses.push_back(to_failure(error));
        if (losses.size() == kMaxLosses) {
          throw to_error(too_many_losses(losses.front(), losses.back(), kMaxLosses));
        }
        view_.show_setback(attempt, losses.back());
      }
    }
  }

  // Unless a checkpoint has them all, the next attempt reads them anew.
  void require_same_weights() const {
    const fs::path& checkpoints = run_.checkpoint_dir();
    if (plan_.frozen_parameters() == 0 && !checkpoints.empty() && newest_checkpoint(checkpoints)) {
      return;
    }
    for (const v1::Artifact& file : run_.inputs().inputs.model_files()) {
      if (holds_tensors(file.name()) &&
          sha256_of_file(fs::path(order_.model_dir()) / file.name()) != file.sha256()) {
        bad_input(
            "the model's {} was written over while the job ran. Put the model back as it was, and "
            "run the job again",
            file.name());
      }
    }
  }

  bool run_once() {
    fs::remove_all(order_.output_dir());
    fs::create_directory(order_.output_dir());
    view_.show_start(with_sample(plan_, order_.assignment().job()));
    return run_all_ranks(
        order_, plan_,
        {.on_progress = [&](const v1::Progress& progress) { view_.show_progress(progress); },
         .on_output = [&](const auto& /*rank*/, auto line) { view_.say(printable(line)); }},
        request_.stop(),
        run_.checkpoint_dir().empty() ? stop_on_signals() : stop_on_second_signal());
  }

  // Idle devices are lowered too, as the next plan may choose them.
  void plan_within(const v1::Shortage& shortage) {
    for (const v1::MemoryPool& pool : shortage.pools()) {
      std::vector<v1::Device*> sharers;
      for (v1::Device& device : devices_) {
        if (pool.of_host()) {
          device.set_host_limit_bytes(
              std::min(device.host_limit_bytes(), steady_part(pool.free_bytes())));
        } else if (device.name() == pool.device()) {
          sharers.push_back(&device);
        }
      }
      share_pool(std::move(sharers), pool.free_bytes());
    }
    plan_ = run_.plan(order_.assignment().job(), devices_);
  }

  const TrainRequest& request_;
  TrainRun& run_;
  LaunchView& view_;
  std::unique_ptr<TempDir> folder_ = std::make_unique<TempDir>();  // Until the run takes it over.
  std::vector<File> weights_;
  std::vector<v1::Device> devices_;
  v1::RankOrder order_;  // All but what follows from the plan.
  v1::Plan plan_;
};

}  // namespace

fs::path train_locally(const TrainRequest& request, LaunchView& view) {
  TrainRun run(request, view);
  if (!run.is_finished()) {
    try {
      LocalTraining(request, run, view).train();
    } catch (const Stopped&) {
      run.throw_stop();
    }
    run.publish();
  }
  return run.folder();
}

void infer_locally(const v1::PreparedJob& job, const v1::Plan& plan, const fs::path& model_dir,
                   const fs::path& folder, RankGroupOptions listeners) {
  v1::RankOrder order;
  *order.mutable_assignment()->mutable_job() = job;
  order.set_model_dir(model_dir);
  order.set_tokens_dir(folder);
  order.set_output_dir(folder);
  run_all_ranks(std::move(order), plan, std::move(listeners), /*halt=*/{}, stop_on_signals());
}

}  // namespace berth
