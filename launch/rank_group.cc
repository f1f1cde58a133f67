#include "launch/rank_group.h"

#include <algorithm>

#include "common/disk.h"
#include "common/failure.h"
#include "common/units.h"
#include "engine/comm/communicator.h"
#include "engine/train/result_size.h"
#include "launch/launch_memory.h"
#include "launch/rank_process.h"
#include "launch/rank_pulse.h"

namespace berth {
namespace {

// A rank that fails drops its connections before it can say why, so the others' complaints that
// it has gone are held back for this long. The user then sees the cause rather than an echo.
constexpr std::chrono::milliseconds kEchoDelay{2000};
// A process that is stuck in a driver must not hold up the report of what went wrong.
constexpr std::chrono::seconds kTimeToDie{5};

}  // namespace

int64_t output_disk_bytes(const v1::Assignment& assignment, int rank) {
  constexpr int64_t kRoomForLogs = 16 * kMiB;
  return kRoomForLogs + (rank == 0 ? result_bulk_bytes(assignment.job(), assignment.plan()) : 0);
}

RankGroup::Rank::Rank(v1::RankOrder order, std::string name)
    : order(std::move(order)),
      name(std::move(name)),
      process(kRankSubcommand, ChildOutput::kCaptured) {}

RankGroup::RankGroup(const v1::RankOrder& order, RendezvousTable& table, RankGroupOptions options)
    : table_(table), options_(std::move(options)) {
  const v1::Assignment& assignment = order.assignment();
  if (const auto shortage = shortage_before_launch(assignment)) throw ShortOfMemory(*shortage);
  for (int i = 0; i < assignment.ranks_size(); ++i) {
    const int rank = assignment.ranks(i);
    v1::RankOrder own = order;
    own.set_rank(rank);
    Rank& started =
        ranks_.emplace_back(std::move(own), fmt::format("rank {}{}", rank, options_.place));
    if (options_.on_start) started.held = options_.on_start(i, started.process.pid());
  }
}

void RankGroup::ask_to_stop() const {
  for (const Rank& rank : ranks_) rank.process.ask_to_stop();
}

bool RankGroup::run(const std::stop_token& stop) {
  const std::stop_callback forward(stop, [&] { end(); });
  std::unique_lock lock(mutex_);
  watched_ = ranks_.size();
  for (Rank& rank : ranks_) {
    rank.watcher = std::jthread([this, &rank] { watch(rank); });
    rank.listener = std::jthread([this, &rank] { listen(rank); });
  }
  changed_.wait(lock, over_.get_token(), [&] {
    return first_failure_ || (ranks_.front().order.rank() == 0 && ranks_.front().has_said_all) ||
           std::ranges::all_of(ranks_, &Rank::has_said_all);
  });
  const bool cut_short = over_.stop_requested();
  end();
  changed_.wait_for(lock, kTimeToDie, [&] { return watched_ == 0; });
  if (cut_short) throw Stopped();
  if (!first_failure_) return finished_;
  lock.unlock();
  throw_first_failure();
}

void RankGroup::throw_first_failure() const {
  try {
    std::rethrow_exception(first_failure_);
  } catch (const Error& error) {
    if (has_progressed_) throw;
    const auto shortage = shortage_behind(error, ranks_.front().order.assignment());
    if (shortage) throw ShortOfMemory(*shortage);
    throw;
  }
}

void RankGroup::listen(Rank& rank) {
  try {
    const v1::RankMessage last = converse(rank);
    if (last.has_failure()) {
      if (last.disk_is_full()) throw DiskFull(last.failure().message());
      if (last.failure().kind() != v1::FAILURE_KIND_PEER_LOST) throw to_error(last.failure());
      sleep_or_stop(kEchoDelay, over_.get_token());
      throw LostTouch(fmt::format("{}: {}", rank.name, last.failure().message()));
    }
    const std::lock_guard lock(mutex_);
    rank.has_said_all = true;
    finished_ = last.has_success();
    changed_.notify_all();
  } catch (const std::exception&) {
    blame(rank, std::current_exception());
  }
}

// Returns the rank's last message.
v1::RankMessage RankGroup::converse(const Rank& rank) {
  const ProcessLink& link = rank.process.link();
  link.send(rank.order.SerializeAsString());
  for (v1::RankMessage message;;) {
    const std::optional<std::string> bytes = link.receive();
    if (!bytes) {
      const std::string end = fmt::format("{} {}", rank.name, rank.process.describe_end());
      if (rank.process.has_crashed()) throw RankCrashed(end);
      throw Error(ErrorKind::kPeerLost, end);
    }
    if (!message.ParseFromString(*bytes)) fail(ErrorKind::kInternal, "a rank sent a bad message");
    if (message.has_progress()) {
      has_progressed_ = true;
      options_.on_progress(message.progress());
    } else if (message.has_predictions()) {
      has_progressed_ = true;
      options_.on_predictions(message.predictions());
    } else if (message.has_put() || message.has_get()) {
      meet(rank, message);
    } else {
      return message;
    }
  }
}

// Another rank may be late because its worker is still fetching the model.
void RankGroup::meet(const Rank& rank, const v1::RankMessage& request) {
  const std::stop_token lost = rank.lost.get_token();
  try {
    if (request.has_put()) return table_.put(request.put().key(), request.put().value(), lost);
    const auto deadline = std::chrono::steady_clock::now() + kCollectiveTimeout;
    while (std::chrono::steady_clock::now() < deadline) {
      const std::optional<std::string> value = table_.get(request.get().key(), lost);
      if (value) return rank.process.link().send(*value);
    }
  } catch (const Stopped&) {
    return;  // The link will tell what has become of the rank.
  }
  fail(ErrorKind::kPeerLost, "the other ranks did not join within {} minutes",
       kCollectiveTimeout.count());
}

void RankGroup::watch(Rank& rank) {
  const auto pass_on = [&](std::string_view line) { options_.on_output(rank.name, line); };
  if (!follow_pulse(rank.process, options_.timeout, pass_on)) {
    const double seconds = std::chrono::duration<double>(options_.timeout).count();
    const std::string message =
        fmt::format("{} is frozen: it has given no sign of life for {:g} s", rank.name, seconds);
    blame(rank, std::make_exception_ptr(Error(ErrorKind::kPeerLost, message)));
  }
  rank.lost.request_stop();
  const std::lock_guard lock(mutex_);
  --watched_;
  changed_.notify_all();
}

void RankGroup::blame(const Rank& rank, std::exception_ptr failure) {
  const std::lock_guard lock(mutex_);
  if (!first_failure_ && !over_.stop_requested() && !rank.has_said_all) {
    first_failure_ = std::move(failure);
  }
  changed_.notify_all();
}

void RankGroup::end() {
  over_.request_stop();
  for (const Rank& rank : ranks_) rank.process.kill();
}

}  // namespace berth
