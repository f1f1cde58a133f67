#pragma once

// The inside of a Client: its connection, and how its calls are repeated.

#include <grpcpp/channel.h>

#include <atomic>
#include <optional>

#include "berth/v1/api.grpc.pb.h"
#include "berth/v1/worker.grpc.pb.h"
#include "client/client.h"
#include "client/transport.h"
#include "common/failure.h"

namespace berth {

// The deadline of each try, except where files travel or are read, or a job is followed.
inline constexpr std::chrono::seconds kTimePerTry{30};

struct Client::Connection {
  Connection(const Address& to, const Credentials& with);

  // Why the coordinator cannot be reached, from gRPC's message.
  std::string describe_absence(std::string_view causes) const;

  Address address;
  Credentials credentials;
  std::shared_ptr<grpc::Channel> channel;
  v1::ArtifactService::Stub artifacts{channel};
  v1::JobService::Stub jobs{channel};
  v1::WorkerService::Stub workers{channel};
  std::atomic<bool> has_answered = false;
};

template <typename Base>
struct FailedCall : Base, RpcStatus {
  FailedCall(const Base& error, grpc::StatusCode code) : Base(error), RpcStatus{code} {}
};

// Makes one call, and makes it again for as long as the coordinator is away and patience lasts.
class Client::Call {
 public:
  explicit Call(const Client& client) : client_(client) {}

  void stream(const std::function<grpc::Status(grpc::ClientContext&)>& call);

  template <typename Stub, typename Request, typename Response>
  Response unary(Stub& stub,
                 grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                 const Request& request, std::chrono::seconds timeout = kTimePerTry) {
    Response response;
    stream([&](grpc::ClientContext& context) {
      context.set_deadline(std::chrono::system_clock::now() + timeout);
      return (stub.*method)(&context, request, &response);
    });
    return response;
  }

  // For a job's events or log lines. A call that is made again asks only for those still unseen.
  template <typename Request, typename Batch, typename Entry>
  void follow(std::unique_ptr<grpc::ClientReader<Batch>> (v1::JobService::Stub::*method)(
                  grpc::ClientContext*, const Request&),
              Request request,
              const google::protobuf::RepeatedPtrField<Entry>& (Batch::*entries)() const,
              const std::function<void(const Entry&)>& sink) {
    stream([&](grpc::ClientContext& context) {
      const auto reader = (client_.connection_->jobs.*method)(&context, request);
      reader->WaitForInitialMetadata();
      if (context.GetServerInitialMetadata().contains(kFollowingKey)) heard();
      for (Batch batch; reader->Read(&batch);) {
        heard();
        for (const Entry& entry : (batch.*entries)()) {
          sink(entry);
          request.set_after_sequence(entry.sequence());
        }
      }
      grpc::Status status = reader->Finish();
      // It is the watchers that are too many here, and not the job that is too large.
      if (status.error_code() == grpc::RESOURCE_EXHAUSTED) {
        throw FailedCall(Error(ErrorKind::kLimitReached, status.error_message()),
                         status.error_code());
      }
      return status;
    });
  }

  // Patience starts afresh.
  void heard();

  bool has_repeated() const { return has_repeated_; }

 private:
  void pause_or_give_up(const grpc::Status& status, bool is_busy);

  const Client& client_;
  std::optional<std::chrono::steady_clock::time_point> away_since_;
  bool has_repeated_ = false;
};

}  // namespace berth
