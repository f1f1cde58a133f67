// worker_test's main(). A worker starts its ranks from its own program, so this one is also a rank.
// It meets the others and then, without training, does what its job's run_name says.

#include <gtest/gtest.h>

#include <csignal>
#include <cstdio>

#include "berth/v1/internal.pb.h"
#include "common/child_process.h"
#include "common/failure.h"
#include "engine/train/checkpoint/store.h"
#include "launch/rank_process.h"
#include "launch/rank_pulse.h"

namespace berth {
namespace {

class ScriptedRank {
 public:
  void run() {
    start_pulse();
    order_.ParseFromString(parent_.receive().value_or(""));
    const std::stop_token stop = stop_on_parents_request();
    meet();
    std::fprintf(stderr, "rank %d has met the others\n", order_.rank());
    if (order_.rank() > 0) return wait_for_stop({});  // The end of rank 0 ends it.

    const std::string& script = order_.assignment().job().job().run_name();
    const bool is_first_attempt = order_.assignment().attempt().number() == 1;
    v1::RankMessage last;
    if (const auto checkpoint = newest_checkpoint(order_.checkpoint_dir())) {
      step_ = checkpoint->step;
    }
    step_and_save();
    if (script == "freeze" && is_first_attempt) {
      std::raise(SIGSTOP);
    } else if (script == "go on" && is_first_attempt) {
      while (!stop.stop_requested()) step_and_save();
      last.mutable_stopped();
    } else if (script == "fill the disk" || script == "speak of a full disk") {
      *last.mutable_failure() = to_failure(Error(ErrorKind::kSystem, "No space left on device"));
      last.set_disk_is_full(script == "fill the disk");
    } else if (script == "find bad input" || (script == "lose a file" && is_first_attempt)) {
      if (script == "lose a file") fs::remove_all(order_.tokens_dir());
      *last.mutable_failure() = to_failure(Error(ErrorKind::kBadInput, "cannot read"));
    } else {
      write_file(fs::path(order_.output_dir()) / "steps", std::to_string(step_));
      last.mutable_success();
    }
    parent_.send(last.SerializeAsString());
  }

 private:
  void meet() const {
    v1::RankMessage message;
    message.mutable_put()->set_key(std::to_string(order_.rank()));
    parent_.send(message.SerializeAsString());
    for (int rank = 0; rank < order_.assignment().plan().devices_size(); ++rank) {
      message.mutable_get()->set_key(std::to_string(rank));
      parent_.send(message.SerializeAsString());
      parent_.receive();
    }
  }

  void step_and_save() {
    v1::RankMessage message;
    message.mutable_progress()->mutable_step()->set_step(++step_);
    parent_.send(message.SerializeAsString());
    CheckpointWriter writer(order_.checkpoint_dir());
    writer.begin_file("weights");
    writer.write(std::to_string(step_));
    writer.publish({.step = step_, .job = "{}", .totals = "{}"});
    prune_checkpoints(order_.checkpoint_dir(), /*keep=*/2);
    message.mutable_progress()->mutable_saved()->set_step(step_);
    parent_.send(message.SerializeAsString());
  }

  const ProcessLink parent_ = attach_to_parent("berth-rank");
  v1::RankOrder order_;
  int64_t step_ = 0;
};

}  // namespace
}  // namespace berth

int main(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[1]) == berth::kRankSubcommand) {
    berth::ScriptedRank().run();
    std::_Exit(0);
  }
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
