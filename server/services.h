#pragma once

// The services of api.proto and worker.proto. Each says who may make a call, and passes it on.

#include <grpcpp/impl/service_type.h>

#include <chrono>
#include <memory>

#include "common/partial_uploads.h"
#include "coordinator/coordinator.h"
#include "server/gate.h"

namespace berth {

std::unique_ptr<grpc::Service> make_artifact_service(Gate& gate, Coordinator& coordinator,
                                                     ArtifactStore& artifacts,
                                                     PartialUploads& uploads);
// Those that are old, and those of workers whose attempts are all over.
void drop_stale_uploads(std::chrono::milliseconds elapsed, PartialUploads& uploads,
                        const Coordinator& coordinator);

std::unique_ptr<grpc::Service> make_job_service(Gate& gate, Coordinator& coordinator);
std::unique_ptr<grpc::Service> make_worker_service(Gate& gate, Coordinator& coordinator);

}  // namespace berth
