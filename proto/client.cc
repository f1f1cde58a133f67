#include "proto/client.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>

#include "berth/v1/api.grpc.pb.h"
#include "berth/v1/worker.grpc.pb.h"
#include "proto/failure.h"
#include "proto/transport.h"

namespace berth {
namespace {

using Artifacts = v1::ArtifactService::Stub;
using Jobs = v1::JobService::Stub;
using Workers = v1::WorkerService::Stub;

// For calls that the coordinator answers within seconds, and for those that read a job's data.
constexpr std::chrono::seconds kShortCall{30};
constexpr std::chrono::hours kLongCall{24};
constexpr std::chrono::milliseconds kRetryPause{100};

std::shared_ptr<grpc::Channel> open_channel(const Address& address) {
  grpc::ChannelArguments arguments;
  for (const auto& [key, value] : channel_settings(address)) arguments.SetInt(key, value);
  const std::string target = address.socket.empty() ? "dns:///" + address.text() : address.text();
  return grpc::CreateCustomChannel(target, grpc::InsecureChannelCredentials(), arguments);
}

}  // namespace

void sleep_or_stop(std::chrono::milliseconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
  if (stop.stop_requested()) throw Stopped();
}

struct Client::Connection {
  explicit Connection(const Address& to) : address(to), channel(open_channel(to)) {}

  Address address;
  std::shared_ptr<grpc::Channel> channel;
  Artifacts artifacts{channel};
  Jobs jobs{channel};
  Workers workers{channel};
  std::atomic<bool> has_answered = false;
};

// Makes one call, and makes it again for as long as the coordinator is away and patience lasts.
class Client::Caller {
 public:
  explicit Caller(const Client& client) : client_(client) {}

  void stream(const std::function<grpc::Status(grpc::ClientContext&)>& call) {
    while (true) {
      grpc::ClientContext context;
      const std::stop_callback cancel(client_.stop_, [&] { context.TryCancel(); });
      const grpc::Status status = call(context);
      if (status.ok()) return heard();
      if (client_.stop_.stop_requested()) throw Stopped();
      try {
        throw_status(status);
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kPeerLost) throw;
        pause_or_give_up(error);
      }
    }
  }

  template <typename Stub, typename Request, typename Response>
  Response unary(Stub& stub,
                 grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                 const Request& request, std::chrono::seconds timeout = kShortCall) {
    Response response;
    stream([&](grpc::ClientContext& context) {
      context.set_deadline(std::chrono::system_clock::now() + timeout);
      return (stub.*method)(&context, request, &response);
    });
    return response;
  }

  // Patience starts afresh.
  void heard() {
    client_.connection_->has_answered = true;
    away_since_.reset();
  }

 private:
  void pause_or_give_up(const Error& error) {
    const auto now = std::chrono::steady_clock::now();
    if (!away_since_) away_since_ = now;
    const Patience& patience = client_.patience_;
    if (now - *away_since_ >=
        (client_.connection_->has_answered ? patience.after_contact : patience.at_first)) {
      // gRPC's message is a chain of causes, of which the last is the one to act on.
      const std::string_view causes = error.what();
      const size_t last = causes.rfind(": ");
      fail(ErrorKind::kPeerLost, "no berth server answers at {} ({})", client_.address().text(),
           last == causes.npos ? causes : causes.substr(last + 2));
    }
    // A channel notices that it has connected only while some thread waits on it.
    client_.connection_->channel->WaitForConnected(std::chrono::system_clock::now() + kRetryPause);
    sleep_or_stop(kRetryPause, client_.stop_);
  }

  const Client& client_;
  std::optional<std::chrono::steady_clock::time_point> away_since_;
};

Client::Client(const Address& address) : connection_(std::make_shared<Connection>(address)) {}

Client Client::until(std::stop_token stop) const {
  Client copy = *this;
  copy.stop_ = std::move(stop);
  return copy;
}

Client Client::with(Patience patience) const {
  Client copy = *this;
  copy.patience_ = patience;
  return copy;
}

const Address& Client::address() const { return connection_->address; }

void Client::upload(const v1::Artifact& artifact, const fs::path& file,
                    const std::function<void(int64_t)>& sent) const {
  v1::HasArtifactsRequest question;
  question.add_sha256(artifact.sha256());
  const auto answer =
      Caller(*this).unary(connection_->artifacts, &Artifacts::HasArtifacts, question);
  if (answer.missing().empty()) return;

  Caller(*this).stream([&](grpc::ClientContext& context) {
    File source = File::open(file);
    v1::UploadArtifactResponse response;
    const auto writer = connection_->artifacts.UploadArtifact(&context, &response);
    v1::UploadArtifactRequest piece;
    piece.set_sha256(artifact.sha256());
    piece.set_size_bytes(artifact.size_bytes());
    for (int64_t done = 0; writer->Write(piece);) {
      piece.Clear();
      std::string& chunk = *piece.mutable_chunk();
      chunk.resize(kChunkBytes);
      chunk.resize(source.read(chunk.data(), chunk.size()));
      if (chunk.empty()) break;
      done += std::ssize(chunk);
      if (sent) sent(done);
    }
    writer->WritesDone();
    return writer->Finish();
  });
}

void Client::download(const std::string& sha256, const ByteSink& sink) const {
  v1::DownloadArtifactRequest request;
  request.set_sha256(sha256);
  Caller caller(*this);
  caller.stream([&](grpc::ClientContext& context) {
    const auto reader = connection_->artifacts.DownloadArtifact(&context, request);
    for (v1::DownloadArtifactResponse piece; reader->Read(&piece);) {
      caller.heard();
      sink(piece.chunk());
      request.set_offset(request.offset() + std::ssize(piece.chunk()));
    }
    return reader->Finish();
  });
}

v1::SubmitJobResponse Client::submit(const v1::SubmitJobRequest& request) const {
  return Caller(*this).unary(connection_->jobs, &Jobs::SubmitJob, request, kLongCall);
}

v1::Plan Client::plan(const v1::PlanJobRequest& request) const {
  return Caller(*this).unary(connection_->jobs, &Jobs::PlanJob, request, kLongCall).plan();
}

v1::Job Client::get(const std::string& job_id) const {
  v1::GetJobRequest request;
  request.set_job_id(job_id);
  return Caller(*this).unary(connection_->jobs, &Jobs::GetJob, request).job();
}

v1::ListJobsResponse Client::list_jobs(const std::string& page_token) const {
  v1::ListJobsRequest request;
  request.set_page_token(page_token);
  return Caller(*this).unary(connection_->jobs, &Jobs::ListJobs, request);
}

void Client::watch(const std::string& job_id,
                   const std::function<void(const v1::JobEvent&)>& sink) const {
  v1::WatchJobRequest request;
  request.set_job_id(job_id);
  Caller caller(*this);
  caller.stream([&](grpc::ClientContext& context) {
    const auto reader = connection_->jobs.WatchJob(&context, request);
    for (v1::WatchJobResponse batch; reader->Read(&batch);) {
      caller.heard();
      for (const v1::JobEvent& event : batch.events()) {
        sink(event);
        request.set_after_sequence(event.sequence());
      }
    }
    return reader->Finish();
  });
}

v1::Job Client::cancel(const std::string& job_id) const {
  v1::CancelJobRequest request;
  request.set_job_id(job_id);
  return Caller(*this).unary(connection_->jobs, &Jobs::CancelJob, request).job();
}

v1::ListWorkersResponse Client::list_workers() const {
  return Caller(*this).unary(connection_->jobs, &Jobs::ListWorkers, v1::ListWorkersRequest());
}

void Client::register_worker(const v1::RegisterWorkerRequest& request) const {
  Caller(*this).unary(connection_->workers, &Workers::RegisterWorker, request);
}

v1::HeartbeatResponse Client::heartbeat(const v1::HeartbeatRequest& request) const {
  return Caller(*this).unary(connection_->workers, &Workers::Heartbeat, request);
}

void Client::deregister_worker(const std::string& worker_id) const {
  v1::DeregisterWorkerRequest request;
  request.set_worker_id(worker_id);
  // The worker is waiting to exit, and its lease would run out anyway.
  Caller(*this).unary(connection_->workers, &Workers::DeregisterWorker, request,
                      std::chrono::seconds(2));
}

void Client::report(const v1::ReportAttemptRequest& request) const {
  Caller(*this).unary(connection_->workers, &Workers::ReportAttempt, request);
}

void Client::put_rendezvous(const v1::PutRendezvousRequest& request) const {
  Caller(*this).unary(connection_->workers, &Workers::PutRendezvous, request);
}

v1::GetRendezvousResponse Client::get_rendezvous(const v1::GetRendezvousRequest& request) const {
  return Caller(*this).unary(connection_->workers, &Workers::GetRendezvous, request);
}

}  // namespace berth
