#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "berth/v1/api.pb.h"
#include "berth/v1/worker.pb.h"
#include "client/address.h"
#include "client/credentials.h"
#include "common/artifact_store.h"
#include "common/waiting.h"

namespace berth {

// How long a call keeps trying to reach the coordinator before it throws kPeerLost.
struct Patience {
  // While it has never answered, the address may be wrong. Afterwards it may be restarting.
  std::chrono::milliseconds at_first = std::chrono::seconds(2);
  std::chrono::milliseconds after_contact = std::chrono::seconds(120);
};

// An error that ended a call is also one of these.
struct RpcStatus {
  int code = 0;  // A grpc::StatusCode.
};

// A coordinator's calls, for users and for workers. Errors arrive as the exceptions that the
// coordinator threw, and a token that it turns down is kBadInput. A connection that has fallen
// silent is given up within 10 seconds. Copies share one connection, and any thread may use any of
// them.
class Client {
 public:
  explicit Client(const Address& address, const Credentials& credentials = {});

  // A copy whose calls throw Stopped once `stop` is requested.
  Client until(std::stop_token stop) const;
  Client with(Patience patience) const;

  const Address& address() const;

  // Sends `file`, unless the coordinator has the artifact already, carrying on from what it has
  // kept of earlier tries. `sent` gets each piece's end.
  void upload(const v1::Artifact& artifact, const fs::path& file,
              const std::function<void(int64_t)>& sent = {}) const;
  void download(const std::string& sha256, const ByteSink& sink) const;

  // The request must have an idempotency key, since it may be sent more than once.
  v1::SubmitJobResponse submit(const v1::SubmitJobRequest& request) const;
  v1::Plan plan(const v1::PlanJobRequest& request) const;
  // Takes an id, its first digits or a run_name. What the last two stand for may change between a
  // call's tries, so the calls below should be given the id that this returns.
  v1::Job get(const std::string& job_id) const;
  // Those of every page.
  std::vector<v1::Job> list_jobs(v1::ListJobsRequest filter) const;
  // Hands over each of the job's events once, in order, and returns when the job has ended.
  void watch(const std::string& job_id, const std::function<void(const v1::JobEvent&)>& sink) const;
  // Likewise for the lines of its log. Unless it is to `follow`, it returns after those so far.
  void logs(const std::string& job_id, bool follow,
            const std::function<void(const v1::LogLine&)>& sink) const;
  v1::Job cancel(const std::string& job_id) const;
  // Returns the new job. The key is as for submit.
  v1::Job retry(const std::string& job_id, const std::string& idempotency_key) const;
  v1::Job share(const std::string& job_id, bool undo) const;
  void delete_job(const std::string& job_id) const;
  v1::ListWorkersResponse list_workers() const;
  v1::DrainWorkerResponse drain(const std::string& worker, bool undo) const;

  v1::RegisterWorkerResponse register_worker(const v1::RegisterWorkerRequest& request) const;
  v1::HeartbeatResponse heartbeat(const v1::HeartbeatRequest& request) const;
  void deregister_worker(const std::string& worker_id) const;
  void report(const v1::ReportAttemptRequest& request) const;
  void put_rendezvous(const v1::PutRendezvousRequest& request) const;
  v1::GetRendezvousResponse get_rendezvous(const v1::GetRendezvousRequest& request) const;

 private:
  struct Connection;
  class Call;

  int64_t received_of(const v1::Artifact& artifact) const;

  std::shared_ptr<Connection> connection_;
  std::stop_token stop_;
  Patience patience_;
};

}  // namespace berth
