#pragma once

#include <grpcpp/support/server_interceptor.h>

#include <memory>

#include "server/server.h"

namespace berth {

// Times each call of berth's own services, from its arrival until its status is ready to leave.
std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface> make_call_timer(
    CallListener listener);

}  // namespace berth
