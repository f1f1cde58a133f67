#include "engine/devices/doctor/driver.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <fstream>

#include "kernels/cuda/driver_call.h"
#include "kernels/cuda/libraries.h"

namespace berth {
namespace {

int attribute_of_gpu(void* cuda, int device, int attribute) {
  int value = 0;
  call_driver(cuda, "cuDeviceGetAttribute", &value, attribute, device);
  return value;
}

std::string text_about_gpu(void* cuda, int device, const char* function) {
  constexpr int kLength = 256;
  char text[kLength] = {};
  call_driver(cuda, function, &text[0], kLength - 1, device);
  return text;
}

std::vector<GpuUser> users_of_gpu(void* nvml, void* gpu) {
  struct ProcessInfo {  // nvmlProcessInfo_v2_t.
    unsigned pid;
    int64_t bytes;  // All ones if it is not known.
    unsigned instances[2];
  };
  unsigned count = 256;
  std::vector<ProcessInfo> processes(count);
  const bool listed = call_driver(nvml, "nvmlDeviceGetComputeRunningProcesses_v2", gpu, &count,
                                  processes.data()) == 0;
  processes.resize(listed ? count : 0);

  std::vector<GpuUser> users;
  for (const ProcessInfo& process : processes) {
    GpuUser& user = users.emplace_back(GpuUser{.pid = static_cast<int>(process.pid),
                                               .bytes = std::max<int64_t>(process.bytes, 0)});
    std::getline(std::ifstream(fmt::format("/proc/{}/comm", user.pid)), user.name);
  }
  return users;
}

}  // namespace

Driver ask_driver() {
  constexpr int kCapabilityMajor = 75;
  constexpr int kCapabilityMinor = 76;
  void* cuda = ::dlopen("libcuda.so.1", RTLD_LAZY);
  if (cuda == nullptr) return {.why_absent = ::dlerror()};
  Driver driver{.path = path_of_loaded("libcuda.so"),
                .start_status = call_driver(cuda, "cuInit", 0U)};
  call_driver(cuda, "cuDriverGetVersion", &driver.cuda_version);
  int count = 0;
  if (driver.start_status == 0) call_driver(cuda, "cuDeviceGetCount", &count);
  for (int index = 0; index < count; ++index) {
    int device = 0;
    call_driver(cuda, "cuDeviceGet", &device, index);
    driver.gpus.push_back(
        {.index = index,
         .name = text_about_gpu(cuda, device, "cuDeviceGetName"),
         .compute_capability = 10 * attribute_of_gpu(cuda, device, kCapabilityMajor) +
                               attribute_of_gpu(cuda, device, kCapabilityMinor),
         .users = read_gpu(index).users});
  }
  return driver;
}

// NVML numbers the GPUs otherwise than CUDA does, so they are matched by their place on the bus.
GpuReading read_gpu(int index) {
  static void* const cuda = start_driver_library("libcuda.so.1", "cuInit", 0U);
  static void* const nvml = start_driver_library("libnvidia-ml.so.1", "nvmlInit_v2");
  int device = 0;
  if (!cuda || !nvml || call_driver(cuda, "cuDeviceGet", &device, index) != 0) return {};
  const std::string bus_id = text_about_gpu(cuda, device, "cuDeviceGetPCIBusId");
  void* gpu = nullptr;
  if (call_driver(nvml, "nvmlDeviceGetHandleByPciBusId_v2", bus_id.c_str(), &gpu) != 0) return {};

  GpuReading reading{.users = users_of_gpu(nvml, gpu)};
  // nvmlMemory_v2_t. Unlike the first version, it does not count the driver's own memory as used.
  struct Memory {
    unsigned version;
    int64_t total, reserved, free, used;
  } memory{.version = sizeof(Memory) | 2U << 24};
  if (call_driver(nvml, "nvmlDeviceGetMemoryInfo_v2", gpu, &memory) == 0) {
    reading.total_bytes = memory.total;
    reading.used_bytes = memory.used;
  }
  struct {  // nvmlUtilization_t.
    unsigned gpu, memory;
  } percent{};
  if (call_driver(nvml, "nvmlDeviceGetUtilizationRates", gpu, &percent) == 0) {
    reading.utilization = percent.gpu / 100.0;
  }
  constexpr int kSensorOnTheDie = 0;
  unsigned celsius = 0;
  if (call_driver(nvml, "nvmlDeviceGetTemperature", gpu, kSensorOnTheDie, &celsius) == 0) {
    reading.celsius = celsius;
  }
  unsigned milliwatts = 0;
  if (call_driver(nvml, "nvmlDeviceGetPowerUsage", gpu, &milliwatts) == 0) {
    reading.watts = milliwatts / 1e3;
  }
  return reading;
}

}  // namespace berth
