#include "worker/device_meter.h"

#include <algorithm>
#include <chrono>

#include "common/host.h"
#include "common/waiting.h"

namespace berth {
namespace {

constexpr std::chrono::seconds kReadingInterval{1};

// In a container NVML may know the process by another id. The GPU's whole use then stands for it.
std::optional<int64_t> held_on_gpu(const GpuReading& gpu, int pid) {
  const auto user = std::ranges::find(gpu.users, pid, &GpuUser::pid);
  return user != gpu.users.end() && user->bytes > 0 ? user->bytes : gpu.used_bytes;
}

void refresh(DeviceReading& reading) {
  const bool is_gpu = reading.device.kind() == "cuda";
  if (is_gpu) reading.gpu = read_gpu(reading.device.cuda_index());
  if (const int pid = reading.tenant.pid; pid != 0) {
    reading.used_bytes = is_gpu ? held_on_gpu(reading.gpu, pid) : memory_held_by(pid);
  }
}

}  // namespace

DeviceMeter::DeviceMeter(const std::vector<v1::Device>& devices) {
  for (const v1::Device& device : devices) readings_.push_back({.device = device});
  thread_ = std::jthread([this](const std::stop_token& stop) { keep_reading(stop); });
}

std::shared_ptr<void> DeviceMeter::let(int device, const Tenant& tenant) {
  // A process that is slow to die may still be here when its device is let again.
  const auto vacate = [this, pid = tenant.pid](DeviceReading* reading) {
    const std::lock_guard lock(mutex_);
    if (reading->tenant.pid != pid) return;
    reading->tenant = {};
    reading->used_bytes = 0;
  };
  const std::lock_guard lock(mutex_);
  DeviceReading& reading = readings_.at(device);
  reading.tenant = tenant;
  reading.used_bytes.reset();
  return {&reading, vacate};
}

std::vector<DeviceReading> DeviceMeter::readings() const {
  const std::lock_guard lock(mutex_);
  return readings_;
}

void DeviceMeter::keep_reading(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    for (DeviceReading& latest : readings_) {
      std::unique_lock lock(mutex_);
      DeviceReading reading = latest;
      lock.unlock();
      refresh(reading);
      lock.lock();
      if (reading.tenant.pid == latest.tenant.pid) latest = std::move(reading);
    }
    wait_for_stop(stop, std::chrono::steady_clock::now() + kReadingInterval);
  }
}

}  // namespace berth
