#include "worker/rank_process.h"

#include <optional>
#include <stop_token>

#include "berth/v1/internal.pb.h"
#include "common/child_process.h"
#include "common/text.h"
#include "engine/train/rank.h"
#include "engine/train/stop_after_a_step.h"
#include "proto/failure.h"
#include "worker/rank_pulse.h"

namespace berth {
namespace {

std::string receive_from_worker(const ProcessLink& worker) {
  std::optional<std::string> message = worker.receive();
  if (!message) fail(ErrorKind::kPeerLost, "the worker has gone");
  return std::move(*message);
}

class RendezvousThroughWorker final : public Rendezvous {
 public:
  explicit RendezvousThroughWorker(const ProcessLink& worker) : worker_(worker) {}

  void put(const std::string& key, const std::string& bytes) override {
    v1::RankMessage message;
    message.mutable_put()->set_key(key);
    message.mutable_put()->set_value(bytes);
    worker_.send(message.SerializeAsString());
  }

  // The worker keeps the deadline, and ends this process when it passes.
  std::string get(const std::string& key) override {
    v1::RankMessage message;
    message.mutable_get()->set_key(key);
    worker_.send(message.SerializeAsString());
    return receive_from_worker(worker_);
  }

 private:
  const ProcessLink& worker_;
};

v1::RankOrder receive_order(const ProcessLink& worker) {
  v1::RankOrder order;
  if (!order.ParseFromString(receive_from_worker(worker))) {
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
                .host = order.host(),
                .checkpoint_dir = order.checkpoint_dir(),
                .stop = std::move(stop)};
  for (const v1::Artifact& input : order.assignment().inputs()) {
    task.input_hashes[input.name()] = input.sha256();
  }
  return task;
}

}  // namespace

void serve_rank() {
  const ProcessLink worker = attach_to_parent("berth-rank");
  v1::RankMessage last;
  try {
    const v1::RankOrder order = receive_order(worker);
    if (order.pulses()) start_pulse();
    RendezvousThroughWorker rendezvous(worker);
    const std::stop_token request = stop_on_parents_request();
    StopAfterAStep stop(request);
    const auto relay = [&](const v1::Progress& progress) {
      stop.see(progress);
      v1::RankMessage message;
      *message.mutable_progress() = progress;
      // A note may name a path, which need not be UTF-8.
      if (progress.has_note()) message.mutable_progress()->set_note(printable(progress.note()));
      worker.send(message.SerializeAsString());
    };
    RankTask task = make_task(order, order.stops_at_once() ? request : stop.token());
    task.predictions = [&](std::string_view lines) {
      v1::RankMessage message;
      message.set_predictions(lines.data(), lines.size());
      worker.send(message.SerializeAsString());
    };
    if (run_rank(task, rendezvous, relay) == RunEnd::kFinished) {
      last.mutable_success();
    } else {
      last.mutable_stopped();
    }
  } catch (const std::exception& error) {
    *last.mutable_failure() = to_failure(error);
  }
  worker.send(last.SerializeAsString());
}

}  // namespace berth
