#include "engine/devices/doctor/facts.h"

#include <dlfcn.h>

#include <cstdlib>
#include <fstream>
#include <future>
#include <vector>

#include "common/error.h"
#include "common/files.h"
#include "engine/devices/measure.h"
#include "kernels/cpu/backend.h"
#include "kernels/cuda/driver_call.h"
#include "kernels/cuda/modules.h"
#include "kernels/cuda/switches.h"

namespace berth {
namespace {

// A GPU's sound and USB functions have other classes than that of display controllers.
int count_gpus_on_bus() {
  const auto word_in = [](const fs::path& file) {
    std::string word;
    std::ifstream(file) >> word;
    return word;
  };
  int count = 0;
  std::error_code no_bus;
  for (const fs::path& device : fs::directory_iterator("/sys/bus/pci/devices", no_bus)) {
    if (word_in(device / "vendor") == "0x10de" && word_in(device / "class").starts_with("0x03")) {
      ++count;
    }
  }
  return count;
}

CudaLibrary find_nccl() {
  // The first to have NCCL_LAUNCH_ORDER_IMPLICIT, which keeps a rank's groups from deadlocking.
  CudaLibrary nccl{.least_version = 22600};
  try {
    load_cuda_module("berth_nccl", "NCCL");
  } catch (const Error& error) {
    nccl.why_absent = error.what();
    return nccl;
  }
  nccl.path = path_of_loaded("libnccl.so");
  call_driver(::dlopen(nccl.path.c_str(), RTLD_LAZY), "ncclGetVersion", &nccl.version);
  return nccl;
}

void try_gpus(MachineFacts& facts) {
  const FoundGpus found = find_measured_gpus();
  facts.why_no_gpus = found.why_none;
  std::vector<std::future<GpuProof>> proofs;
  proofs.reserve(found.gpus.size());
  for (const Gpu& gpu : found.gpus) {
    proofs.push_back(std::async(std::launch::async, prove_gpu_afresh, gpu, facts.wanted_paths));
  }
  std::vector<int> sound;
  for (size_t i = 0; i < proofs.size(); ++i) {
    const int index = found.gpus[i].index;
    facts.tried_gpus[index] = {found.gpus[i], proofs[i].get()};
    if (facts.tried_gpus[index].proof.result.passed) sound.push_back(index);
  }
  if (facts.nccl.why_absent.empty() && !sound.empty()) facts.nccl_sum = try_collectives(sound);
}

}  // namespace

MachineFacts gather_facts() {
  constexpr int kTwoCpus[] = {kTheCpu, kTheCpu};
  MachineFacts facts;
  facts.wanted_paths = paths_left_on_by_user();
  facts.host = measure_host();
  facts.instruction_set = cpu_instruction_sets().front() + (cpu_has_bf16() ? " and bf16" : "");
  facts.cpu = try_ops(kTheCpu);
  facts.gloo = try_collectives(kTwoCpus);

  std::error_code absent;
  if (const fs::space_info space = fs::space("/dev/shm", absent); !absent) {
    facts.shared_memory_bytes = static_cast<int64_t>(space.capacity);
    facts.shared_memory_free = static_cast<int64_t>(space.available);
  }

  facts.gpus_on_bus = count_gpus_on_bus();
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) facts.visible_devices = visible;
  facts.driver = ask_driver();
  facts.libraries = find_cuda_libraries();
  facts.nccl = find_nccl();
  if (facts.driver.gpus.empty()) return facts;
  try_gpus(facts);
  facts.rdma = gather_rdma_facts();
  return facts;
}

}  // namespace berth
