// The host shim as a module that the real `berth` takes for libberth_cuda.so, and for the driver's
// libcuda.so.1 and libnvidia-ml.so.1. The environment describes its one GPU:
//
//   SHIM_CAPABILITY   90 for sm90. By default 60, which has only fp32 and so is checked soonest.
//   SHIM_FAULT        What goes wrong in attention: wrong, poison, crash, hang or chatter.
//   SHIM_FAULTY_PATH  The fast path without which it does not.
//   SHIM_USER         The id of a process that holds 3 GiB of the GPU.
//   SHIM_SLICE        If set, NVML gives no utilisation, as for a MIG slice.
//   SHIM_COUNTS       A file. The GPU is then like an H100 with 80 GB, and only counts the work of
//                     a job whose arena is over 128 MiB. Each step of it adds a line of JSON there.
//   SHIM_CHANGES      A folder. A file there with one of these names overrides it at any time.

#include <cuda_runtime.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <utility>

#include "common/error.h"
#include "common/units.h"
#include "kernels/cuda/backend.h"
#include "kernels/cuda/module.h"
#include "tests/engine/counting_backend.h"
#include "tests/engine/forwarding_backend.h"

namespace berth {
namespace {

constexpr int64_t kUsersBytes = 3 * kGiB;
constexpr int64_t kH100Bytes = 81'079 * kMiB;
// More than the self-check takes, which must really compute.
constexpr int64_t kMostComputedBytes = 128 * kMiB;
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

bool counts() { return !setting("SHIM_COUNTS").empty(); }
int capability() { return std::stoi(setting("SHIM_CAPABILITY", counts() ? "90" : "60")); }
const char* gpu_name() { return counts() ? "host shim for an H100" : "host shim"; }

// To the shim, for the calling thread.
void describe_card() {
  shim_compute_capability = capability();
  shim_gpu_name = gpu_name();
  if (counts()) shim_gpu_bytes = kH100Bytes;
}

// As on a real GPU, nothing works again in the process after such a fault.
bool poisoned = false;

void require_no_poison() {
  if (poisoned) fail(ErrorKind::kSystem, "CUDA failed: an illegal memory access was encountered");
}

class FaultyGpu final : public ForwardingBackend {
 public:
  FaultyGpu(int index, FastPaths paths) : ForwardingBackend(cuda::open_backend(index, paths)) {
    for (const NamedFastPath& path : kFastPaths) {
      if (path.name == setting("SHIM_FAULTY_PATH") && !(paths.*path.on)) fault_.clear();
    }
  }

  // Timing the GPU would take hours, so there is no room for that.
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

// A step ends with the download that follows its update. Its counts are all those since the
// download before, so the first step's include the loading of the weights.
class CountingGpu final : public CountingBackend {
 public:
  CountingGpu(int index, FastPaths paths)
      : CountingBackend(cuda::open_backend(index, paths), kMostComputedBytes) {}

  // A product that comes before any pass is there to time the GPU, which would seem boundlessly
  // fast. Refused that, the planner goes by its table.
  void run(const Op& op, std::byte* scratch) override {
    if (only_counts() && !has_begun_ && std::holds_alternative<Matmul>(op)) {
      fail(ErrorKind::kSystem, "the shim's card only counts, and cannot be timed");
    }
    CountingBackend::run(op, scratch);
  }

  void enter(Phase phase) override {
    has_begun_ = true;
    has_updated_ = has_updated_ || phase == Phase::kUpdate;
    CountingBackend::enter(phase);
  }

  void download(void* host, Tensor from) override {
    CountingBackend::download(host, from);
    const test::GpuCounts counted = std::exchange(test::gpu_counts(), {});
    if (!only_counts() || !std::exchange(has_updated_, false)) return;
    if (++step_ > 0) write_line(counted);
  }

 private:
  void write_line(const test::GpuCounts& counted) const {
    std::string line = fmt::format(R"({{"step": {})", step_);
    for (const test::NamedCount& named : test::kGpuCounts) {
      line += fmt::format(R"(, "{}": {})", named.name, counted.*named.count);
    }
    if (!(std::ofstream(file_, std::ios::app) << line << "}\n" << std::flush)) {
      fail(ErrorKind::kSystem, "cannot write to {}, which SHIM_COUNTS names", file_);
    }
  }

  std::string file_ = setting("SHIM_COUNTS");
  bool has_begun_ = false;
  bool has_updated_ = false;
  int64_t step_ = -1;  // Of this process. The rehearsal is step 0.
};

FoundGpus find_shim_gpu() {
  describe_card();
  return cuda::find_gpus();
}

GpuMemory measure_shim_gpu(int index) {
  describe_card();
  GpuMemory memory = cuda::measure_memory(index);
  if (!setting("SHIM_USER").empty()) memory.free_bytes -= kUsersBytes;
  return memory;
}

std::unique_ptr<Backend> open_shim_gpu(int index, FastPaths paths) {
  require_no_poison();
  describe_card();
  if (counts()) return std::make_unique<CountingGpu>(index, paths);
  return std::make_unique<FaultyGpu>(index, paths);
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

extern const CudaModule berth_cuda_module = {find_shim_gpu, measure_shim_gpu, open_shim_gpu,
                                             shim_libraries};

int cuInit(unsigned /*flags*/) { return 0; }
int cuDriverGetVersion(int* version) { return answer(version, 13000); }
int cuDeviceGetCount(int* count) { return answer(count, 1); }
int cuDeviceGet(int* device, int index) { return answer(device, index); }
int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  return answer(value, attribute == 75 ? capability() / 10 : capability() % 10);
}
int cuDeviceGetName(char* name, int length, int /*device*/) {
  std::snprintf(name, length, "%s", gpu_name());
  return 0;
}

int nvmlInit_v2() { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { return answer(count, 1U); }
int nvmlDeviceGetHandleByIndex_v2(unsigned /*index*/, void** /*gpu*/) { return 0; }
int nvmlDeviceGetCudaComputeCapability(void* /*gpu*/, int* major, int* minor) {
  *major = capability() / 10;
  return answer(minor, capability() % 10);
}
int nvmlDeviceGetHandleByPciBusId_v2(const char* /*bus_id*/, void** /*gpu*/) { return 0; }
int nvmlDeviceGetComputeRunningProcesses_v2(void* /*gpu*/, unsigned* count, NvmlProcess* list) {
  list[0] = {static_cast<unsigned>(std::stoi(setting("SHIM_USER", "0"))), kUsersBytes};
  return answer(count, list[0].pid == 0 ? 0U : 1U);
}
int nvmlDeviceGetMemoryInfo_v2(void* /*gpu*/, NvmlMemory* memory) {
  constexpr unsigned kVersion2 = 0x02000028;
  if (memory->version != kVersion2) return kNvmlVersionMismatch;
  const unsigned long long total = counts() ? kH100Bytes + kGiB : 16 * kGiB;
  return answer(memory, {kVersion2, total, kGiB, total - 6 * kGiB, 5 * kGiB});
}
int nvmlDeviceGetUtilizationRates(void* /*gpu*/, NvmlUtilization* percent) {
  if (!setting("SHIM_SLICE").empty()) return kNvmlNotSupported;
  return answer(percent, {.gpu = 87, .memory = 40});
}
int nvmlDeviceGetTemperature(void* /*gpu*/, int sensor, unsigned* celsius) {
  return sensor == 0 ? answer(celsius, 64U) : kNvmlNotSupported;
}
int nvmlDeviceGetPowerUsage(void* /*gpu*/, unsigned* milliwatts) {
  return answer(milliwatts, 212'500U);
}

}  // extern "C"

}  // namespace berth
