#ifndef BERTH_PROTO_CLIENT_H_
#define BERTH_PROTO_CLIENT_H_

#include <chrono>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "berth/v1/api.pb.h"
#include "berth/v1/worker.pb.h"
#include "common/artifact_store.h"
#include "proto/address.h"

namespace berth {

// How long a call keeps trying to reach the coordinator before it throws kPeerLost.
struct Patience {
  std::chrono::seconds at_first{2};  // While it has never answered: the address may be wrong.
  std::chrono::seconds after_contact{120};  // It may be restarting.
};

// Sleeps, or throws Stopped as soon as `stop` is requested.
void sleep_or_stop(std::chrono::milliseconds time, const std::stop_token& stop);

// A coordinator's calls, for users and for workers. Errors arrive as the exceptions that the
// coordinator threw. Copies share one connection, and any thread may use any of them.
class Client {
 public:
  explicit Client(const Address& address);

  // A copy whose calls throw Stopped once `stop` is requested.
  Client until(std::stop_token stop) const;
  Client with(Patience patience) const;

  const Address& address() const;

  // Sends `file`, unless the coordinator has the artifact already. `sent` gets each piece's end.
  void upload(const v1::Artifact& artifact, const fs::path& file,
              const std::function<void(int64_t)>& sent = {}) const;
  void download(const std::string& sha256, const ByteSink& sink) const;

  // The request must have an idempotency key, since it may be sent more than once.
  v1::SubmitJobResponse submit(const v1::SubmitJobRequest& request) const;
  v1::Plan plan(const v1::PlanJobRequest& request) const;
  v1::Job get(const std::string& job_id) const;
  v1::ListJobsResponse list_jobs(const std::string& page_token) const;
  // Hands over each of the job's events once, in order, and returns when the job has ended.
  void watch(const std::string& job_id, const std::function<void(const v1::JobEvent&)>& sink) const;
  v1::Job cancel(const std::string& job_id) const;
  v1::ListWorkersResponse list_workers() const;

  void register_worker(const v1::RegisterWorkerRequest& request) const;
  v1::HeartbeatResponse heartbeat(const v1::HeartbeatRequest& request) const;
  void deregister_worker(const std::string& worker_id) const;
  void report(const v1::ReportAttemptRequest& request) const;
  void put_rendezvous(const v1::PutRendezvousRequest& request) const;
  v1::GetRendezvousResponse get_rendezvous(const v1::GetRendezvousRequest& request) const;

 private:
  struct Connection;
  class Caller;

  std::shared_ptr<Connection> connection_;
  std::stop_token stop_;
  Patience patience_;
};

}  // namespace berth

#endif  // BERTH_PROTO_CLIENT_H_
