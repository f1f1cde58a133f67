#include "coordinator/registration.h"

#include <algorithm>
#include <cstdint>

#include "common/error.h"
#include "common/text.h"

namespace berth {
namespace {

constexpr size_t kMaxWorkerNameBytes = 256;

void require_sound_worker(const v1::Worker& worker) {
  if (std::max({worker.id().size(), worker.name().size(), worker.pool().size()}) >
      kMaxWorkerNameBytes) {
    bad_input("a worker's id, name and pool have at most {} bytes each", kMaxWorkerNameBytes);
  }
  if (worker.version() != BERTH_VERSION) {
    fail(ErrorKind::kWrongState, "worker {} runs berth {:.64}, and the server runs {}",
         worker.name(), worker.version(), BERTH_VERSION);
  }
  if (worker.id().empty()) bad_input("worker {} has no id", worker.name());
  if (worker.devices().empty() || worker.devices_size() > kMaxWorkerDevices) {
    bad_input("worker {} has {} devices, and needs from 1 to {}", worker.name(),
              worker.devices_size(), kMaxWorkerDevices);
  }
  for (const v1::Device& device : worker.devices()) {
    if (device.kind() != "cpu" && device.kind() != "cuda") {
      bad_input("worker {} has a device of the unknown kind \"{:.64}\"", worker.name(),
                device.kind());
    }
  }
}

// Other workers will connect there and send the key.
void require_sound_echo(const v1::RegisterWorkerRequest& request) {
  constexpr size_t kKeyDigits = 32;
  if (!request.has_echo()) return;
  const v1::EchoEndpoint& echo = request.echo();
  if (echo.host() != request.address() || echo.host().empty() ||
      echo.host().size() > kMaxWorkerNameBytes || echo.port() < 1 || echo.port() > UINT16_MAX ||
      echo.key().size() != kKeyDigits || !is_hex(echo.key())) {
    bad_input("a worker's echo needs a port at its own address, and a key of {} hex digits",
              kKeyDigits);
  }
}

}  // namespace

void require_sound_registration(const v1::RegisterWorkerRequest& request) {
  require_sound_worker(request.worker());
  require_sound_echo(request);
}

}  // namespace berth
