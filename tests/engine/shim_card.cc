// The host shim as a module that the real `berth` takes for libberth_cuda.so, and for the driver's
// libcuda.so.1 and libnvidia-ml.so.1. The environment describes its one card:
//
//   SHIM_CAPABILITY   90 for sm90. By default 60, which has only fp32 and so is checked soonest.
//   SHIM_FAULT        What goes wrong in attention: wrong, poison, crash, hang or chatter.
//   SHIM_FAULTY_PATH  The fast path without which it does not.
//   SHIM_USER         The id of a process that holds 3 GiB of the card.
//   SHIM_SLICE        If set, NVML gives no utilisation, as for a MIG slice.
//   SHIM_CHANGES      A folder. A file there with one of these names overrides it at any time.

#include <cuda_runtime.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>

#include "common/error.h"
#include "common/units.h"
#include "kernels/cuda/backend.h"
#include "kernels/cuda/module.h"
#include "tests/engine/forwarding_backend.h"

namespace berth {
namespace {

constexpr int64_t kUsersBytes = 3 * kGiB;
constexpr int kNvmlNotSupported = 3;
constexpr int kNvmlVersionMismatch = 25;

std::string setting(const char* name, const char* otherwise = "") {
  if (const char* folder = std::getenv("SHIM_CHANGES")) {
    if (std::string changed; std::ifstream(std::string(folder) + "/" + name) >> changed)
      return changed;
  }
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : value;
}

int capability() { return std::stoi(setting("SHIM_CAPABILITY", "60")); }

// As on a real card, nothing works again in the process after such a fault.
bool poisoned = false;

void require_no_poison() {
  if (poisoned) fail(ErrorKind::kSystem, "CUDA failed: an illegal memory access was encountered");
}

class FaultyCard final : public ForwardingBackend {
 public:
  FaultyCard(int index, FastPaths paths) : ForwardingBackend(cuda::open_backend(index, paths)) {
    for (const NamedFastPath& path : kFastPaths) {
      if (path.name == setting("SHIM_FAULTY_PATH") && !(paths.*path.on)) fault_.clear();
    }
  }

  // Timing the card would take hours, so there is no room for that.
  std::byte* allocate(int64_t bytes) override {
    if (bytes > 512 * kMiB) fail(ErrorKind::kDoesNotFit, "the shim's card is too small");
    return real_->allocate(bytes);
  }

  void run(const Op& op, std::byte* scratch) override {
    Op tampered = op;
    if (auto* attention = std::get_if<Attention>(&tampered)) {
      if (fault_ == "wrong") ++attention->dropout.site;
      if (fault_ == "poison") poisoned = true;
      if (fault_ == "crash") std::raise(SIGKILL);
      if (fault_ == "chatter") std::puts("a library's log");
      while (fault_ == "hang") ::pause();
    }
    require_no_poison();
    real_->run(tampered, scratch);
  }

 private:
  std::string fault_ = setting("SHIM_FAULT");
};

CudaCards find_shim_card() {
  shim_compute_capability = capability();
  return cuda::find_cards();
}

CardMemory measure_shim_card(int index) {
  shim_compute_capability = capability();
  CardMemory memory = cuda::measure_memory(index);
  if (!setting("SHIM_USER").empty()) memory.free_bytes -= kUsersBytes;
  return memory;
}

std::unique_ptr<Backend> open_shim_card(int index, FastPaths paths) {
  require_no_poison();
  shim_compute_capability = capability();
  return std::make_unique<FaultyCard>(index, paths);
}

CudaLibraries shim_libraries() {
  return {.runtime = CUDART_VERSION, .cublas_lt = {.version = 120901, .least_version = 120900}};
}

template <typename T>
int answer(T* place, T value) {
  *place = value;
  return 0;
}

}  // namespace

struct NvmlProcess {
  unsigned pid;
  unsigned long long used_gpu_memory;
  unsigned gpu_instance_id;
  unsigned compute_instance_id;
};

struct NvmlMemory {
  unsigned version;
  unsigned long long total;
  unsigned long long reserved;
  unsigned long long free;
  unsigned long long used;
};

struct NvmlUtilization {
  unsigned gpu;
  unsigned memory;
};

extern "C" {

extern const CudaModule berth_cuda_module = {find_shim_card, measure_shim_card, open_shim_card,
                                             shim_libraries};

int cuInit(unsigned /*flags*/) { return 0; }
int cuDriverGetVersion(int* version) { return answer(version, 13000); }
int cuDeviceGetCount(int* count) { return answer(count, 1); }
int cuDeviceGet(int* device, int index) { return answer(device, index); }
int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  return answer(value, attribute == 75 ? capability() / 10 : capability() % 10);
}
int cuDeviceGetName(char* name, int length, int /*device*/) {
  std::snprintf(name, length, "host shim");
  return 0;
}

int nvmlInit_v2() { return 0; }
int nvmlDeviceGetHandleByPciBusId_v2(const char* /*bus_id*/, void** /*card*/) { return 0; }
int nvmlDeviceGetComputeRunningProcesses_v2(void* /*card*/, unsigned* count, NvmlProcess* list) {
  list[0] = {static_cast<unsigned>(std::stoi(setting("SHIM_USER", "0"))), kUsersBytes};
  return answer(count, list[0].pid == 0 ? 0U : 1U);
}
int nvmlDeviceGetMemoryInfo_v2(void* /*card*/, NvmlMemory* memory) {
  constexpr unsigned kVersion2 = 0x02000028;
  if (memory->version != kVersion2) return kNvmlVersionMismatch;
  return answer(memory, {kVersion2, 16 * kGiB, kGiB, 10 * kGiB, 5 * kGiB});
}
int nvmlDeviceGetUtilizationRates(void* /*card*/, NvmlUtilization* percent) {
  if (!setting("SHIM_SLICE").empty()) return kNvmlNotSupported;
  return answer(percent, {.gpu = 87, .memory = 40});
}
int nvmlDeviceGetTemperature(void* /*card*/, int sensor, unsigned* celsius) {
  return sensor == 0 ? answer(celsius, 64U) : kNvmlNotSupported;
}
int nvmlDeviceGetPowerUsage(void* /*card*/, unsigned* milliwatts) {
  return answer(milliwatts, 212'500U);
}

}  // extern "C"

}  // namespace berth
