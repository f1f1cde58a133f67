#include "launch/rank_process.h"

#include <optional>
#include <stop_token>

#include "berth/v1/internal.pb.h"
#include "common/child_process.h"
#include "common/disk.h"
#include "common/failure.h"
#include "common/text.h"
#include "engine/train/checkpoint/first_rank_work.h"
#include "engine/train/model_saver.h"
#include "engine/train/rank.h"
#include "engine/train/stop_after_a_step.h"
#include "launch/rank_pulse.h"

namespace berth {
namespace {

std::string receive_from(const ProcessLink& parent) {
  std::optional<std::string> message = parent.receive();
  if (!message) fail(ErrorKind::kPeerLost, "the launcher has gone");
  return std::move(*message);
}

class RendezvousThroughParent final : public Rendezvous {
 public:
  explicit RendezvousThroughParent(const ProcessLink& parent) : parent_(parent) {}

  void put(const std::string& key, const std::string& bytes) override {
    v1::RankMessage message;
    message.mutable_put()->set_key(key);
    message.mutable_put()->set_value(bytes);
    parent_.send(message.SerializeAsString());
  }

  // The launcher keeps the deadline, and ends this process when it passes.
  std::string get(const std::string& key) override {
    v1::RankMessage message;
    message.mutable_get()->set_key(key);
    parent_.send(message.SerializeAsString());
    return receive_from(parent_);
  }

 private:
  const ProcessLink& parent_;
};

v1::RankOrder receive_order(const ProcessLink& parent) {
  v1::RankOrder order;
  if (!order.ParseFromString(receive_from(parent))) {
    fail(ErrorKind::kInternal, "a rank cannot read its order");
  }
  return order;
}

RankTask make_task(const v1::RankOrder& order, std::stop_token stop) {
  RankTask task{.job = order.assignment().job(),
                .plan = order.assignment().plan(),
                .rank = order.rank(),
                .model_dir = order.model_dir(),
                .tokens_dir = order.tokens_dir(),
                .output_dir = order.output_dir(),
                .began_in = order.began_in(),
                .host = order.host(),
                .checkpoint_dir = order.checkpoint_dir(),
                .can_move = order.assignment().has_attempt(),
                .stop = std::move(stop),
                .furnishes_checkpoints = !order.assignment().has_attempt()};
  for (const v1::Artifact& input : order.assignment().inputs()) {
    task.input_hashes[input.name()] = input.sha256();
  }
  return task;
}

}  // namespace

void serve_rank() {
  const ProcessLink parent = attach_to_parent("berth-rank");
  start_pulse();
  v1::RankMessage last;
  bool is_first = true;
  try {
    const v1::RankOrder order = receive_order(parent);
    is_first = order.rank() == 0;
    RendezvousThroughParent rendezvous(parent);
    const std::stop_token request = stop_on_parents_request();
    StopAfterAStep stop(request);
    const auto relay = [&](const v1::Progress& progress) {
      stop.see(progress);
      v1::RankMessage message;
      *message.mutable_progress() = progress;
      // A note may name a path, which need not be UTF-8.
      if (progress.has_note()) message.mutable_progress()->set_note(printable(progress.note()));
      parent.send(message.SerializeAsString());
    };
    RankTask task = make_task(order, order.stops_at_once() ? request : stop.token());
    if (is_first && !order.description_dir().empty())
      describe_unfinished_model(task, order.description_dir());
    if (!order.assignment().has_attempt()) {
      task.predictions = [&](std::string_view lines) {
        v1::RankMessage message;
        message.set_predictions(lines.data(), lines.size());
        parent.send(message.SerializeAsString());
      };
    }
    if (run_rank(task, rendezvous, relay) == RunEnd::kFinished) {
      last.mutable_success();
    } else {
      last.mutable_stopped();
    }
  } catch (const std::exception& error) {
    *last.mutable_failure() = to_failure(error);
    // The first rank tells of its own machine's fault, so that no other is blamed for it.
    if (!is_first && kind_of(error) == ErrorKind::kSystem &&
        dynamic_cast<const OnFirstRank*>(&error) != nullptr) {
      last.mutable_failure()->set_kind(v1::FAILURE_KIND_PEER_LOST);
    } else {
      last.set_disk_is_full(is_disk_full(error));
    }
  }
  parent.send(last.SerializeAsString());
}

}  // namespace berth
