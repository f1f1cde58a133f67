#include "server/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <thread>
#include <vector>

#include "berth/v1/api.grpc.pb.h"
#include "berth/v1/worker.grpc.pb.h"
#include "client/transport.h"
#include "common/failure.h"
#include "server/call_timer.h"
#include "server/services.h"

namespace berth {
namespace {

constexpr std::chrono::milliseconds kTick{250};
constexpr int kMaxRequestBytes = 4 << 20;

std::shared_ptr<grpc::ServerCredentials> port_credentials(const std::optional<TlsIdentity>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back({tls->private_key, tls->certificates});
  return grpc::SslServerCredentials(options);
}

void keep_time(const std::stop_token& stop, Coordinator& coordinator, PartialUploads& uploads) {
  try {
    while (true) {
      sleep_or_stop(kTick, stop);
      coordinator.pass_time(kTick);
      drop_stale_uploads(kTick, uploads, coordinator);
    }
  } catch (const Stopped&) {
    return;
  }
}

}  // namespace

struct Server::Parts {
  Coordinator& coordinator;
  Gate gate;
  PartialUploads uploads;
  std::vector<std::unique_ptr<grpc::Service>> services;
  std::unique_ptr<grpc::Server> server;
  std::jthread clock;
};

// Each call in progress has a thread, which a waiting heartbeat or watch leaves asleep. The limits
// on workers, watchers and transfers bound their number.
Server::Server(Address address, Coordinator& coordinator, ArtifactStore& artifacts,
               const ServerOptions& options)
    : address_(std::move(address)),
      parts_(new Parts{.coordinator = coordinator,
                       .gate{options.tokens, options.is_open, options.max_transfers},
                       .uploads{artifacts, options.uploads}}) {
  Parts& parts = *parts_;
  parts.services.push_back(
      make_artifact_service(parts.gate, coordinator, artifacts, parts.uploads));
  parts.services.push_back(make_job_service(parts.gate, coordinator));
  parts.services.push_back(make_worker_service(parts.gate, coordinator));

  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  for (const auto& [key, value] : channel_settings(address_)) {
    builder.AddChannelArgument(key, value);
  }
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  if (options.on_call) {
    std::vector<std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface>> timers;
    timers.push_back(make_call_timer(options.on_call));
    builder.experimental().SetInterceptorCreators(std::move(timers));
  }
  int port = 0;
  builder.AddListeningPort(address_.text(), port_credentials(options.tls), &port);
  for (const auto& service : parts.services) builder.RegisterService(service.get());
  parts.server = builder.BuildAndStart();
  if (!parts.server) {
    fail(ErrorKind::kSystem,
         "cannot listen on {}: the port is in use or reserved, or the address is not this "
         "machine's{}",
         address_.text(), options.tls ? ", or OpenSSL does not accept the certificate" : "");
  }
  if (grpc::HealthCheckServiceInterface* health = parts.server->GetHealthCheckService()) {
    for (const char* name :
         {v1::ArtifactService::service_full_name(), v1::JobService::service_full_name(),
          v1::WorkerService::service_full_name()}) {
      health->SetServingStatus(name, true);
    }
  }
  address_.port = port;
  parts.gate.listens_on(address_);
  parts.clock = std::jthread(keep_time, std::ref(coordinator), std::ref(parts.uploads));
}

Server::~Server() {
  parts_->coordinator.stop();
  parts_->server->Shutdown(std::chrono::system_clock::now());
}

}  // namespace berth
