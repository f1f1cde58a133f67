#include "berth/v1/api.grpc.pb.h"
#include "client/transport.h"
#include "common/failure.h"
#include "server/services.h"

namespace berth {
namespace {

using grpc::ServerContext;
using grpc::Status;

Abandoned once_cancelled(ServerContext* context) {
  return [context] { return context->IsCancelled(); };
}

// The API promises FAILED_PRECONDITION for a full queue.
void queueing(const std::function<void()>& add_job) {
  try {
    add_job();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kLimitReached) throw;
    throw Error(ErrorKind::kWrongState, error.what());
  }
}

// Streams a job's events or log lines, until `read_after(sequence)` says that none will follow.
template <typename Batch, typename Entry, typename Read>
void send_entries(ServerContext* context, grpc::ServerWriter<Batch>* writer,
                  google::protobuf::RepeatedPtrField<Entry>* (Batch::*field)(), int64_t sequence,
                  const Read& read_after) {
  // A job may have no news for hours, and its watcher must know that the server is there.
  context->AddInitialMetadata(kFollowingKey, "1");
  writer->SendInitialMetadata();
  while (const std::optional<std::vector<Entry>> entries = read_after(sequence)) {
    if (context->IsCancelled()) throw Stopped();
    if (entries->empty()) continue;
    Batch batch;
    (batch.*field)()->Assign(entries->begin(), entries->end());
    if (!writer->Write(batch)) throw Stopped();
    sequence = entries->back().sequence();
  }
}

class JobFront final : public v1::JobService::Service {
 public:
  JobFront(Gate& gate, Coordinator& coordinator) : gate_(gate), coordinator_(coordinator) {}

  Status SubmitJob(ServerContext* context, const v1::SubmitJobRequest* request,
                   v1::SubmitJobResponse* response) override {
    return gate_.serve_transfer(context, kPeople, [&](const Caller& caller) {
      queueing([&] { *response = coordinator_.submit(*request, once_cancelled(context), caller); });
    });
  }

  Status PlanJob(ServerContext* context, const v1::PlanJobRequest* request,
                 v1::PlanJobResponse* response) override {
    return gate_.serve_transfer(context, kPeople, [&](const Caller& caller) {
      *response->mutable_plan() = coordinator_.plan(*request, once_cancelled(context), caller);
    });
  }

  Status GetJob(ServerContext* context, const v1::GetJobRequest* request,
                v1::GetJobResponse* response) override {
    return gate_.serve(context, kPeople, [&](const Caller& caller) {
      *response->mutable_job() = coordinator_.get(request->job_id(), caller);
    });
  }

  Status ListJobs(ServerContext* context, const v1::ListJobsRequest* request,
                  v1::ListJobsResponse* response) override {
    return gate_.serve(context, kPeople, [&](const Caller& caller) {
      *response = coordinator_.list_jobs(*request, caller);
    });
  }

  Status WatchJob(ServerContext* context, const v1::WatchJobRequest* request,
                  grpc::ServerWriter<v1::WatchJobResponse>* writer) override {
    return gate_.serve(context, kPeople, [&](const Caller& caller) {
      const std::shared_ptr<void> place = coordinator_.admit_watcher(caller);
      const std::string id = coordinator_.get(request->job_id(), caller).id();
      send_entries(context, writer, &v1::WatchJobResponse::mutable_events,
                   request->after_sequence(),
                   [&](int64_t seen) { return coordinator_.events_after(id, seen, caller); });
    });
  }

  Status GetJobLogs(ServerContext* context, const v1::GetJobLogsRequest* request,
                    grpc::ServerWriter<v1::GetJobLogsResponse>* writer) override {
    const auto send_lines = [&](const Caller& caller) {
      const std::shared_ptr<void> place =
          request->follow() ? coordinator_.admit_watcher(caller) : nullptr;
      const std::string id = coordinator_.get(request->job_id(), caller).id();
      send_entries(context, writer, &v1::GetJobLogsResponse::mutable_lines,
                   request->after_sequence(), [&](int64_t seen) {
                     return coordinator_.logs_after(id, seen, request->follow(), caller);
                   });
    };
    return request->follow() ? gate_.serve(context, kPeople, send_lines)
                             : gate_.serve_transfer(context, kPeople, send_lines);
  }

  Status CancelJob(ServerContext* context, const v1::CancelJobRequest* request,
                   v1::CancelJobResponse* response) override {
    return gate_.serve(context, kPeople, [&](const Caller& caller) {
      *response->mutable_job() = coordinator_.cancel(request->job_id(), caller);
    });
  }

  Status RetryJob(ServerContext* context, const v1::RetryJobRequest* request,
                  v1::RetryJobResponse* response) override {
    return gate_.serve(context, kPeople, [&](const Caller& caller) {
      queueing([&] { *response->mutable_job() = coordinator_.retry(*request, caller); });
    });
  }

  Status ShareJob(ServerContext* context, const v1::ShareJobRequest* request,
                  v1::ShareJobResponse* response) override {
    return gate_.serve(context, kPeople, [&](const Caller& caller) {
      *response->mutable_job() = coordinator_.share(*request, caller);
    });
  }

  Status DeleteJob(ServerContext* context, const v1::DeleteJobRequest* request,
                   v1::DeleteJobResponse*) override {
    return gate_.serve(context, kPeople, [&](const Caller& caller) {
      coordinator_.delete_job(request->job_id(), caller);
    });
  }

  Status ListWorkers(ServerContext* context, const v1::ListWorkersRequest*,
                     v1::ListWorkersResponse* response) override {
    return gate_.serve(context, kPeople,
                       [&](const Caller&) { *response = coordinator_.list_workers(); });
  }

  Status DrainWorker(ServerContext* context, const v1::DrainWorkerRequest* request,
                     v1::DrainWorkerResponse* response) override {
    return gate_.serve(context, kAdmins,
                       [&](const Caller&) { *response = coordinator_.drain(*request); });
  }

 private:
  Gate& gate_;
  Coordinator& coordinator_;
};

}  // namespace

std::unique_ptr<grpc::Service> make_job_service(Gate& gate, Coordinator& coordinator) {
  return std::make_unique<JobFront>(gate, coordinator);
}

}  // namespace berth
