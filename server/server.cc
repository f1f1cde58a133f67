#include "server/server.h"

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <thread>
#include <vector>

#include "berth/v1/api.grpc.pb.h"
#include "berth/v1/worker.grpc.pb.h"
#include "proto/client.h"
#include "proto/failure.h"
#include "proto/transport.h"

namespace berth {
namespace {

using grpc::ServerContext;
using grpc::Status;

constexpr std::chrono::milliseconds kTick{250};

Status answer(const std::function<void()>& handle) {
  try {
    handle();
    return Status::OK;
  } catch (const std::exception& error) {
    return to_status(error);
  }
}

class ArtifactFront final : public v1::ArtifactService::Service {
 public:
  explicit ArtifactFront(ArtifactStore& artifacts) : artifacts_(artifacts) {}

  Status HasArtifacts(ServerContext*, const v1::HasArtifactsRequest* request,
                      v1::HasArtifactsResponse* response) override {
    return answer([&] {
      for (const std::string& sha256 : request->sha256()) {
        if (!artifacts_.has(sha256)) response->add_missing(sha256);
      }
    });
  }

  Status UploadArtifact(ServerContext*, grpc::ServerReader<v1::UploadArtifactRequest>* reader,
                        v1::UploadArtifactResponse*) override {
    return answer([&] {
      v1::UploadArtifactRequest first;
      reader->Read(&first);
      artifacts_.put(first.sha256(), first.size_bytes(), [&](const ByteSink& sink) {
        sink(first.chunk());
        for (v1::UploadArtifactRequest piece; reader->Read(&piece);) sink(piece.chunk());
      });
    });
  }

  Status DownloadArtifact(ServerContext*, const v1::DownloadArtifactRequest* request,
                          grpc::ServerWriter<v1::DownloadArtifactResponse>* writer) override {
    return answer([&] {
      const std::string& sha256 = request->sha256();
      if (!artifacts_.has(sha256)) throw NotFound("the server has no artifact " + sha256);
      const File file = File::open(artifacts_.path(sha256));
      const int64_t size = file.size();
      if (request->offset() < 0 || request->offset() > size) {
        bad_input("offset {} is outside an artifact of {} bytes", request->offset(), size);
      }
      v1::DownloadArtifactResponse piece;
      std::string& chunk = *piece.mutable_chunk();
      for (int64_t offset = request->offset(); offset < size; offset += std::ssize(chunk)) {
        chunk.resize(std::min<size_t>(kChunkBytes, size - offset));
        file.read_at(offset, chunk.data(), chunk.size());
        if (!writer->Write(piece)) throw Stopped();
      }
    });
  }

 private:
  ArtifactStore& artifacts_;
};

class JobFront final : public v1::JobService::Service {
 public:
  explicit JobFront(Coordinator& coordinator) : coordinator_(coordinator) {}

  Status SubmitJob(ServerContext* context, const v1::SubmitJobRequest* request,
                   v1::SubmitJobResponse* response) override {
    return answer([&] { *response = coordinator_.submit(*request, abandoned(context)); });
  }

  Status PlanJob(ServerContext* context, const v1::PlanJobRequest* request,
                 v1::PlanJobResponse* response) override {
    return answer(
        [&] { *response->mutable_plan() = coordinator_.plan(*request, abandoned(context)); });
  }

  Status GetJob(ServerContext*, const v1::GetJobRequest* request,
                v1::GetJobResponse* response) override {
    return answer([&] { *response->mutable_job() = coordinator_.get(request->job_id()); });
  }

  Status ListJobs(ServerContext*, const v1::ListJobsRequest* request,
                  v1::ListJobsResponse* response) override {
    return answer([&] { *response = coordinator_.list_jobs(*request); });
  }

  Status WatchJob(ServerContext* context, const v1::WatchJobRequest* request,
                  grpc::ServerWriter<v1::WatchJobResponse>* writer) override {
    return answer([&] {
      int64_t sequence = request->after_sequence();
      while (const auto events = coordinator_.events_after(request->job_id(), sequence)) {
        if (context->IsCancelled()) throw Stopped();
        if (events->empty()) continue;
        v1::WatchJobResponse batch;
        batch.mutable_events()->Assign(events->begin(), events->end());
        if (!writer->Write(batch)) throw Stopped();
        sequence = events->back().sequence();
      }
    });
  }

  Status CancelJob(ServerContext*, const v1::CancelJobRequest* request,
                   v1::CancelJobResponse* response) override {
    return answer([&] { *response->mutable_job() = coordinator_.cancel(request->job_id()); });
  }

  Status ListWorkers(ServerContext*, const v1::ListWorkersRequest*,
                     v1::ListWorkersResponse* response) override {
    return answer([&] { *response = coordinator_.list_workers(); });
  }

 private:
  static Abandoned abandoned(ServerContext* context) {
    return [context] { return context->IsCancelled(); };
  }

  Coordinator& coordinator_;
};

class WorkerFront final : public v1::WorkerService::Service {
 public:
  explicit WorkerFront(Coordinator& coordinator) : coordinator_(coordinator) {}

  Status RegisterWorker(ServerContext*, const v1::RegisterWorkerRequest* request,
                        v1::RegisterWorkerResponse*) override {
    return answer([&] { coordinator_.register_worker(*request); });
  }

  Status Heartbeat(ServerContext*, const v1::HeartbeatRequest* request,
                   v1::HeartbeatResponse* response) override {
    return answer([&] { *response = coordinator_.heartbeat(*request); });
  }

  Status DeregisterWorker(ServerContext*, const v1::DeregisterWorkerRequest* request,
                          v1::DeregisterWorkerResponse*) override {
    return answer([&] { coordinator_.deregister_worker(request->worker_id()); });
  }

  Status ReportAttempt(ServerContext*, const v1::ReportAttemptRequest* request,
                       v1::ReportAttemptResponse*) override {
    return answer([&] { coordinator_.report(*request); });
  }

  Status PutRendezvous(ServerContext*, const v1::PutRendezvousRequest* request,
                       v1::PutRendezvousResponse*) override {
    return answer([&] { coordinator_.put_rendezvous(*request); });
  }

  Status GetRendezvous(ServerContext*, const v1::GetRendezvousRequest* request,
                       v1::GetRendezvousResponse* response) override {
    return answer([&] { *response = coordinator_.get_rendezvous(*request); });
  }

 private:
  Coordinator& coordinator_;
};

void keep_time(const std::stop_token& stop, Coordinator& coordinator) {
  try {
    while (true) {
      sleep_or_stop(kTick, stop);
      coordinator.pass_time(kTick);
    }
  } catch (const Stopped&) {
    return;
  }
}

}  // namespace

struct Server::Parts {
  Coordinator& coordinator;
  std::vector<std::unique_ptr<grpc::Service>> services;
  std::unique_ptr<grpc::Server> server;
  std::jthread clock;
};

Server::Server(Address address, Coordinator& coordinator, ArtifactStore& artifacts)
    : address_(std::move(address)), parts_(new Parts{.coordinator = coordinator}) {
  parts_->services.push_back(std::make_unique<ArtifactFront>(artifacts));
  parts_->services.push_back(std::make_unique<JobFront>(coordinator));
  parts_->services.push_back(std::make_unique<WorkerFront>(coordinator));
  grpc::ServerBuilder builder;
  for (const auto& [key, value] : channel_settings(address_))
    builder.AddChannelArgument(key, value);
  int port = 0;
  builder.AddListeningPort(address_.text(), grpc::InsecureServerCredentials(), &port);
  for (const auto& service : parts_->services) builder.RegisterService(service.get());
  parts_->server = builder.BuildAndStart();
  if (!parts_->server) {
    fail(
        ErrorKind::kSystem,
        "cannot listen on {}: the port is in use or reserved, or the address is not this machine's",
        address_.text());
  }
  address_.port = port;
  parts_->clock = std::jthread(keep_time, std::ref(coordinator));
}

Server::~Server() {
  parts_->coordinator.stop();
  parts_->server->Shutdown(std::chrono::system_clock::now());
}

}  // namespace berth
