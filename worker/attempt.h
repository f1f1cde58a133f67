#ifndef BERTH_WORKER_ATTEMPT_H_
#define BERTH_WORKER_ATTEMPT_H_

#include <stop_token>
#include <string>
#include <thread>

#include "berth/v1/internal.pb.h"
#include "common/text.h"
#include "proto/client.h"

namespace berth {

// What the attempts on a worker share.
struct WorkerContext {
  std::string worker_id;
  Client client;
  ArtifactStore& cache;
  Log log;
};

// This worker's part in one attempt, on threads of its own: it fetches the inputs, runs a process
// for each rank, uploads the output, and reports how things ended.
class Attempt {
 public:
  Attempt(const WorkerContext& context, v1::Assignment assignment);
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;
  // Returns once its processes and files have gone, which frees its devices.
  ~Attempt();

  const v1::AttemptId& id() const { return assignment_.attempt(); }

 private:
  void run() noexcept;
  v1::RankOrder fetch_inputs(const fs::path& folder);
  void run_ranks(v1::RankOrder order);
  void supervise(const v1::RankOrder& order, const std::stop_token& stop);
  std::string await_rendezvous(const Client& client, v1::GetRendezvousRequest request) const;
  v1::Success upload_outputs(const fs::path& folder);
  v1::ReportAttemptRequest new_report() const;
  void deliver(const v1::ReportAttemptRequest& report);

  const WorkerContext& context_;
  const v1::Assignment assignment_;
  std::stop_source stop_;
  const Client client_;
  std::thread thread_;
};

}  // namespace berth

#endif  // BERTH_WORKER_ATTEMPT_H_
