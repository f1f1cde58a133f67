#pragma once

#include <memory>
#include <optional>

#include "kernels/device.h"

namespace berth {

// Runs a scorer's ops on the host, where they take none of a device's memory.
class HostDevice {
 public:
  explicit HostDevice(std::shared_ptr<Backend> host) : host_(std::move(host)) {}

  // Calls `work(Device&)` on a dry device, to size the arena, and then in earnest.
  template <typename Work>
  auto run(const Work& work) {
    Device dry(host_->traits());
    work(dry);
    if (dry.arena().peak_bytes() > bytes_) {
      bytes_ = dry.arena().peak_bytes();
      device_.emplace(*host_, bytes_);
    }
    const ArenaScope scope(device_.value().arena());
    return work(*device_);
  }

 private:
  std::shared_ptr<Backend> host_;
  std::optional<Device> device_;
  int64_t bytes_ = 0;
};

}  // namespace berth
