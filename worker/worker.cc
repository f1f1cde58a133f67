#include "worker/worker.h"

#include <algorithm>
#include <utility>

#include "common/disk.h"
#include "common/failure.h"
#include "common/host.h"
#include "common/text.h"
#include "common/waiting.h"
#include "engine/job/resolve.h"
#include "worker/job_files.h"

namespace berth {
namespace {

// An attempt waits for the coordinator until a heartbeat ends it. Heartbeats themselves fail
// soon, so that an outage is logged.
constexpr Patience kEndless{.at_first = std::chrono::years(10),
                            .after_contact = std::chrono::years(10)};
constexpr Patience kBrief{.at_first = std::chrono::seconds(1),
                          .after_contact = std::chrono::seconds(1)};
constexpr Patience kNone{.at_first = {}, .after_contact = {}};
constexpr std::chrono::milliseconds kPauseAfterTrouble{200};
constexpr std::chrono::milliseconds kPauseForEnds{50};

bool same_attempt(const v1::AttemptId& a, const v1::AttemptId& b) {
  return a.job_id() == b.job_id() && a.number() == b.number();
}

// Whether the two would share a folder of checkpoints, a GPU or the machine's memory.
bool would_collide(const v1::Assignment& a, const v1::Assignment& b) {
  for (const int in_a : a.ranks()) {
    for (const int in_b : b.ranks()) {
      const v1::Device& device = a.plan().devices(in_a).device();
      if (device.name() == b.plan().devices(in_b).device().name()) return true;
    }
  }
  return a.attempt().job_id() == b.attempt().job_id();
}

}  // namespace

Worker::Worker(const Client& client, ArtifactStore& cache, WorkerOptions options)
    : options_(std::move(options)),
      meter_(options_.devices),
      network_(options_.devices.front(), options_.log),
      context_{.worker_id = options_.id,
               .machine = printable(host_name()),
               .advertised_address = options_.advertised_address,
               .client = client.with(kEndless),
               .cache = cache,
               .checkpoints = KeptCheckpoints(options_.checkpoints),
               .rank_timeout = options_.rank_timeout,
               .meter = meter_,
               .log = options_.log} {
  if (!options_.pool.empty()) require_pool_name(options_.pool);
}

void Worker::enrol(const std::stop_token& stop) {
  v1::RegisterWorkerRequest request;
  if (fs::exists(options_.id_file)) request.set_previous_id(printable(read_file(options_.id_file)));
  if (const Address own{.host = own_address(context_)}; !own.is_local())
    request.set_address(own.host);
  v1::Worker& worker = *request.mutable_worker();
  worker.set_id(options_.id);
  worker.set_name(context_.machine);
  worker.set_version(BERTH_VERSION);
  worker.set_pool(options_.pool);
  worker.mutable_devices()->Assign(options_.devices.begin(), options_.devices.end());
  network_.describe(request);
  request.set_seeks_peer(seeks_peer());
  const Client client = context_.client.with(kBrief).until(stop);
  // It gets no job before its first heartbeat, so none is planned without the network's speed.
  if (const v1::RegisterWorkerResponse response = client.register_worker(request);
      response.has_peer() && network_.time_against(response.peer(), stop)) {
    network_.describe(request);
    request.clear_seeks_peer();
    client.register_worker(request);
  }
  enrolled_ = true;
  // No sooner, or a worker that never got through would lose its predecessor's drain.
  if (!options_.id_file.empty() && request.previous_id() != options_.id) {
    write_file(options_.id_file, options_.id);
  }
  options_.log({fmt::format("worker {} has registered with {}", options_.id,
                            context_.client.address().text())});
}

void Worker::run(const std::stop_token& stop) {
  serve(stop);
  if (!attempts_.empty()) hand_back_jobs();
  leave();
}

void Worker::serve(const std::stop_token& stop) {
  for (bool in_trouble = false; !stop.stop_requested() && !(leaving_ && attempts_.empty());) {
    try {
      if (in_trouble) sleep_or_stop(kPauseAfterTrouble, stop);
      beat(stop);
      in_trouble = false;
    } catch (const Stopped&) {
      break;
    } catch (const NotFound&) {
      enrolled_ = false;
    } catch (const std::exception& error) {
      // After a heartbeat that is turned down, as for its token, registering has the last word.
      if (kind_of(error) == ErrorKind::kBadInput && !enrolled_.exchange(false)) throw;
      if (!in_trouble) {
        options_.log({fmt::format("{}; still trying", error.what()), LogLevel::kWarning});
      }
      in_trouble = true;
    }
  }
}

void Worker::beat(const std::stop_token& stop) {
  if (!enrolled_) enrol(stop);
  // The coordinator answers at once for as long as we hold an attempt that is over.
  if (std::ranges::any_of(attempts_, &Attempt::is_abandoned)) sleep_or_stop(kPauseForEnds, stop);
  attempts_.remove_if([](const Attempt& held) { return held.is_abandoned() && held.is_gone(); });
  if (leaving_ && attempts_.empty()) return;

  v1::HeartbeatRequest request;
  request.set_worker_id(options_.id);
  request.set_leaving(leaving_);
  for (const Attempt& held : attempts_) {
    *request.add_held() = held.id();
    if (held.is_halting()) *request.add_halting() = held.id();
  }
  for (const std::string& job_id : context_.checkpoints.jobs()) request.add_kept_jobs(job_id);
  for (const DeviceReading& reading : readings()) {
    request.add_used_bytes(reading.used_bytes.value_or(0));
  }
  request.set_seeks_peer(seeks_peer());
  const v1::HeartbeatResponse response =
      context_.client.with(kBrief).until(stop).heartbeat(request);
  reconcile(response);
  if (response.has_peer() && network_.time_against(response.peer(), stop)) enrol(stop);
}

void Worker::reconcile(const v1::HeartbeatResponse& wanted) {
  for (Attempt& held : attempts_) {
    const bool is_wanted = std::ranges::any_of(wanted.assignments(), [&](const auto& assignment) {
      return same_attempt(assignment.attempt(), held.id());
    });
    if (!is_wanted) held.abandon();
  }
  for (const v1::Assignment& assignment : wanted.assignments()) {
    const auto is_it = [&](const Attempt& held) {
      return same_attempt(assignment.attempt(), held.id());
    };
    if (std::ranges::none_of(attempts_, is_it)) start(assignment);
    const auto held = std::ranges::find_if(attempts_, is_it);
    if (held != attempts_.end() && (assignment.halt() || leaving_)) held->halt();
  }
  for (const std::string& job_id : wanted.ended_jobs()) {
    const auto is_of_the_job = [&](const Attempt& held) { return held.id().job_id() == job_id; };
    if (std::ranges::none_of(attempts_, is_of_the_job)) context_.checkpoints.remove(job_id);
  }
}

// Does nothing while an older attempt is in the way: the next heartbeat brings this one again.
void Worker::start(const v1::Assignment& assignment) {
  for (const Attempt& held : attempts_) {
    if (held.is_abandoned() && would_collide(held.assignment(), assignment)) return;
  }
  make_room_for(assignment);
  attempts_.emplace_back(context_, assignment);
}

// Trouble with the disk is left for the attempt to meet, since only that can report it.
void Worker::make_room_for(const v1::Assignment& assignment) {
  std::vector in_use{&assignment};
  for (const Attempt& held : attempts_) in_use.push_back(&held.assignment());
  ArtifactStore& cache = context_.cache;
  try {
    const int64_t room = free_disk_bytes(cache.scratch());
    trim_cache(cache, room < disk_bytes_for(assignment, cache) ? 0 : options_.cache_bytes, in_use);
  } catch (const fs::filesystem_error& error) {
    options_.log({fmt::format("cannot trim the cache: {}", error.what()), LogLevel::kWarning});
  }
}

// The ranks are asked from here, so that they checkpoint even if the coordinator is away. An
// attempt is held until the coordinator ends it, since another worker may be uploading its
// checkpoint.
void Worker::hand_back_jobs() {
  const double seconds = std::chrono::duration<double>(options_.stop_timeout).count();
  options_.log({fmt::format("stopping after a checkpoint of each job, within {:g} s", seconds)});
  leaving_ = true;
  for (Attempt& held : attempts_) held.halt();
  std::stop_source deadline;
  const std::jthread timer([&](const std::stop_token& done) {
    wait_for_stop(done, std::chrono::steady_clock::now() + options_.stop_timeout);
    deadline.request_stop();
  });
  serve(deadline.get_token());
  if (!attempts_.empty()) options_.log({"the time for stopping has run out", LogLevel::kWarning});
}

void Worker::leave() {
  for (Attempt& held : attempts_) held.abandon();
  attempts_.clear();
  try {
    if (enrolled_) context_.client.with(kNone).deregister_worker(options_.id);
  } catch (const Error& error) {
    options_.log({fmt::format("leaving unannounced: {}", error.what()), LogLevel::kWarning});
  }
}

}  // namespace berth
