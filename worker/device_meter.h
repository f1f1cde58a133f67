#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "berth/v1/plan.pb.h"
#include "engine/devices/doctor/driver.h"

namespace berth {

// The rank that is on a device.
struct Tenant {
  std::string job_id;  // Empty on a device that is free.
  int64_t planned_bytes = 0;
  int64_t reserve_bytes = 0;  // In its plan, which may hold back more than the device does.
  int pid = 0;
};

struct DeviceReading {
  v1::Device device;
  Tenant tenant;
  // What the tenant's process holds of the device. Unset while that is not known.
  std::optional<int64_t> used_bytes = 0;
  GpuReading gpu;
};

// Reads a worker's devices once a second. It has a thread of its own, so that a driver that hangs
// holds up neither a heartbeat nor a scrape. Any thread may call any method.
class DeviceMeter {
 public:
  explicit DeviceMeter(const std::vector<v1::Device>& devices);

  // The device is the tenant's for as long as the result is held, which must not outlive the meter.
  [[nodiscard]] std::shared_ptr<void> let(int device, const Tenant& tenant);
  // The latest, in the order of the devices.
  std::vector<DeviceReading> readings() const;

 private:
  void keep_reading(const std::stop_token& stop);

  mutable std::mutex mutex_;
  std::vector<DeviceReading> readings_;
  std::jthread thread_;
};

}  // namespace berth
