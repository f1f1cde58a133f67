#include "engine/devices/doctor/diagnosis.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/units.h"
#include "engine/devices/links.h"
#include "engine/devices/reserve.h"
#include "kernels/cuda/toolkit.h"

namespace berth {
namespace {

constexpr const char* kReportIt = "If it goes on, report it with the output of `berth doctor`.";
constexpr const char* kSoTcp = "so NCCL uses TCP between machines";

// As CUDA writes its own: 12090.
std::string cuda_release(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

// As its libraries do: 91801.
std::string library_release(int version) {
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

struct DriverFault {
  const char* cause;
  const char* remedy;
};

// The numbers are cuda.h's.
constexpr int kDriverIsAStub = 34;
constexpr int kDriverShowsNoGpu = 100;

DriverFault driver_fault(int status) {
  switch (status) {
    case kDriverIsAStub:
      return {"it is the toolkit's stub, and no driver",
              "Take the stubs folder off LD_LIBRARY_PATH, and install NVIDIA's driver."};
    case kDriverShowsNoGpu:
      return {"it shows no card",
              "See what nvidia-smi says, and that /dev/nvidia* can be read. Give a container "
              "`--gpus all`, a pod an nvidia.com/gpu limit, and a Slurm job `--gpus`."};
    case 802:
      return {"the cards' NVLink fabric is not ready",
              "Start nvidia-fabricmanager, of the same version as the driver."};
    case 803:
      return {"its version is not that of the kernel's module",
              "Reboot if the driver was just upgraded. Otherwise remove this copy of libcuda."};
    case 804:
      return {"it is a forward-compatibility library, which this card does not support",
              "Take CUDA's compat folder off the library path, or upgrade the driver itself."};
    default:
      return {"it does not start",
              "See what nvidia-smi and dmesg say. Reload the nvidia_uvm module, or reboot."};
  }
}

class Diagnosis {
 public:
  explicit Diagnosis(const MachineFacts& facts) : facts_(facts) {}

  std::vector<Finding> make() {
    judge_cpu();
    judge_shared_memory();
    if (!judge_driver()) {
      list_libraries();
    } else if (judge_runtime()) {
      judge_library("cublaslt", facts_.libraries.cublas_lt);
      judge_cudnn();
      for (const DriverGpu& gpu : facts_.driver.gpus) judge_gpu(gpu);
      judge_nccl();
      if (judge_adapters()) {
        judge_verbs();
        judge_locked_memory();
      }
    }
    return findings_;
  }

 private:
  // Each returns whether what depends on it is worth judging.
  bool ok(const char* check, const std::string& detail, const std::string& device = "") {
    findings_.push_back({check, device, Verdict::kOk, detail, ""});
    return true;
  }
  bool add(Verdict verdict, const char* check, const std::string& detail,
           const std::string& remedy = "", const std::string& device = "") {
    findings_.push_back({check, device, verdict, detail, remedy});
    return false;
  }

  void judge_trial(const char* check, const std::string& device, const TrialResult& trial,
                   const std::string& remedy, Verdict if_failed = Verdict::kFailed) {
    add(trial.passed ? Verdict::kOk : if_failed, check, trial.account, trial.passed ? "" : remedy,
        device);
  }

  void judge_cpu() {
    ok("device",
       fmt::format("{} core(s) with {}, and {} free", facts_.host.cores, facts_.instruction_set,
                   format_bytes(facts_.host.memory_bytes)),
       "cpu");
    judge_trial("self-check", "cpu", facts_.cpu,
                fmt::format("Free some memory, or try another machine. {}", kReportIt));
    judge_trial("collectives", "cpu", facts_.gloo,
                "Gloo joins CPU ranks by TCP. Bring the loopback interface up, and let the "
                "firewall pass 127.0.0.1.");
  }

  // 1 GiB is the least that NCCL's guide suggests.
  void judge_shared_memory() {
    const std::string detail =
        fmt::format("/dev/shm has {} free of {}", format_bytes(facts_.shared_memory_free),
                    format_bytes(facts_.shared_memory_bytes));
    const std::string harm =
        ", so NCCL between this machine's cards, and Open MPI, may fail or die of SIGBUS";
    if (facts_.shared_memory_bytes < kGiB) {
      add(Verdict::kWarning, "shared-memory", detail + harm,
          "Make it 1 GiB or more. Docker: `--shm-size=1g`. Kubernetes: mount an emptyDir with "
          "`medium: Memory` at /dev/shm. Otherwise: `mount -o remount,size=1G /dev/shm`.");
    } else if (facts_.shared_memory_free < kGiB / 2) {
      add(Verdict::kWarning, "shared-memory", detail + harm,
          "Remove the files that dead programs have left in /dev/shm, or make it larger.");
    } else {
      ok("shared-memory", detail);
    }
  }

  bool judge_driver() {
    const Driver& driver = facts_.driver;
    if (!driver.gpus.empty()) {
      return ok("driver",
                fmt::format("for CUDA {} ({})", cuda_release(driver.cuda_version), driver.path));
    }
    const std::optional<std::string>& visible = facts_.visible_devices;
    if (visible == "" || visible == "-1") {
      return add(Verdict::kSkipped, "driver", "CUDA_VISIBLE_DEVICES hides every GPU");
    }
    const bool absent = !driver.why_absent.empty();
    const int status = driver.start_status == 0 ? kDriverShowsNoGpu : driver.start_status;
    // Some sandboxes hide the bus, so any other complaint of a driver's is still a fault.
    const bool is_stub = status == kDriverIsAStub;
    if (facts_.gpus_on_bus == 0 && (absent || is_stub || status == kDriverShowsNoGpu)) {
      return add(Verdict::kSkipped, "driver",
                 fmt::format("no NVIDIA GPU{} was found, so jobs run on the CPU",
                             absent || is_stub ? " or driver" : ""));
    }
    if (absent) {
      return add(Verdict::kFailed, "driver",
                 fmt::format("this machine has {} NVIDIA GPU(s), but no driver was found ({})",
                             facts_.gpus_on_bus, driver.why_absent),
                 "Install NVIDIA's driver, 580 or later, and reboot. A container gets it from the "
                 "NVIDIA Container Toolkit, with `--gpus all` or an nvidia.com/gpu limit. To use "
                 "only the CPU, set CUDA_VISIBLE_DEVICES to nothing.");
    }
    if (status == kDriverShowsNoGpu && visible) {
      return add(Verdict::kFailed, "driver",
                 fmt::format("CUDA_VISIBLE_DEVICES is '{}', which leaves no card", *visible),
                 "Unset it, or give it numbers or UUIDs that `nvidia-smi -L` lists.");
    }
    const DriverFault fault = driver_fault(status);
    return add(Verdict::kFailed, "driver",
               fmt::format("{} was found, but {} (error {})", driver.path, fault.cause, status),
               fault.remedy);
  }

  // A runtime works with any driver of its own major version, and with later ones.
  bool judge_runtime() {
    const CudaLibraries& libraries = facts_.libraries;
    if (!libraries.cublas_lt.why_absent.empty()) {
      return add(Verdict::kFailed, "runtime", libraries.cublas_lt.why_absent,
                 "berth needs the libcublasLt of the CUDA that built it, and another major version "
                 "will not do. docs/install.md says how to get it.");
    }
    const std::string built = "berth was built with CUDA " + cuda_release(libraries.runtime);
    const int served = facts_.driver.cuda_version;
    if (served >= libraries.runtime) return ok("runtime", built);
    const std::string older =
        fmt::format("{}, but the driver serves only CUDA {}", built, cuda_release(served));
    if (served / 1000 == libraries.runtime / 1000) {
      add(Verdict::kWarning, "runtime",
          older + ", so it can run berth's machine code but compile no PTX",
          fmt::format("If a card fails below, upgrade the driver to one for CUDA {}.",
                      cuda_release(libraries.runtime)));
      return true;
    }
    const bool needs_13 = libraries.runtime >= 13000;
    return add(Verdict::kFailed, "runtime", older,
               fmt::format("Upgrade the driver to {} or later{}.", needs_13 ? 580 : 525,
                           served >= 12000 ? ", or use berth's CUDA 12 build" : ""));
  }

  void judge_library(const char* check, const CudaLibrary& library) {
    const std::string found =
        fmt::format("{} ({})", library_release(library.version), library.path);
    if (library.version >= library.least_version) {
      ok(check, found);
      return;
    }
    const std::string least = library_release(library.least_version);
    add(Verdict::kWarning, check,
        fmt::format("{} is older than the {} that berth expects", found, least),
        fmt::format("Put {} or later first on LD_LIBRARY_PATH. Python environments often bring an "
                    "older copy.",
                    least));
  }

  // An image or an environment is often made on a machine with no card.
  void list_libraries() {
    for (const auto& [check, library] :
         {std::pair("cublaslt", facts_.libraries.cublas_lt),
          std::pair("cudnn", facts_.libraries.cudnn), std::pair("nccl", facts_.nccl)}) {
      if (!library.path.empty()) judge_library(check, library);
    }
  }

  void judge_cudnn() {
    const CudaLibrary& cudnn = facts_.libraries.cudnn;
    const auto gains = [](const DriverGpu& gpu) {
      return gpu.compute_capability >= 80 && gpu.compute_capability <= 90;
    };
    if (std::ranges::none_of(facts_.driver.gpus, gains)) {
      add(Verdict::kSkipped, "cudnn", "berth would not use it on these cards");
    } else if (!facts_.wanted_paths.cudnn_attention) {
      add(Verdict::kSkipped, "cudnn", "BERTH_PATHS_OFF switches it off");
    } else if (!cudnn.why_absent.empty()) {
      add(Verdict::kWarning, "cudnn", cudnn.why_absent + "; berth's own attention serves instead",
          "It is optional. docs/gpu.md says which cuDNN to install, and how.");
    } else {
      judge_library("cudnn", cudnn);
    }
  }

  void judge_gpu(const DriverGpu& seen) {
    const std::string device = fmt::format("cuda:{}", seen.index);
    const int capability = seen.compute_capability;
    const std::string unsupported =
        cuda::why_unsupported(seen.name, capability, facts_.libraries.runtime);
    const auto tried = facts_.tried_gpus.find(seen.index);
    if (!unsupported.empty()) {
      add(Verdict::kFailed, "device", unsupported,
          "Until then berth leaves the card alone, and CUDA_VISIBLE_DEVICES can hide it.", device);
    } else if (const int runtime = facts_.libraries.runtime;
               facts_.driver.cuda_version < runtime &&
               !cuda::runs_machine_code(capability, facts_.libraries.machine_code)) {
      add(Verdict::kFailed, "device",
          fmt::format("this build has no machine code for {} (sm{}), and the driver is too old to "
                      "compile it",
                      seen.name, capability),
          fmt::format("Upgrade the driver to one for CUDA {}, or build berth with "
                      "-DBERTH_CUDA_ARCHITECTURES={}.",
                      cuda_release(runtime), capability),
          device);
    } else if (tried == facts_.tried_gpus.end()) {
      add(Verdict::kFailed, "device",
          fmt::format("the driver shows {}, but {}", seen.name, facts_.why_no_gpus),
          fmt::format("See what nvidia-smi and dmesg say. {}", kReportIt), device);
    } else {
      ok("device",
         fmt::format("{}, compute capability {}.{}", seen.name, capability / 10, capability % 10),
         device);
      const bool has_room = judge_memory(device, tried->second.gpu, seen.users);
      judge_proof(device, tried->second.proof, has_room);
    }
  }

  // A context of our own is counted in what is not free, and stays within a rank's reserve.
  bool judge_memory(const std::string& device, const Gpu& gpu, const std::vector<GpuUser>& users) {
    if (gpu.mute) {
      add(Verdict::kFailed, "memory", "the card crashed or hung while it was being measured",
          fmt::format("See what nvidia-smi and dmesg say. {}", kReportIt), device);
      return true;
    }
    const int64_t reserve = cuda_reserve_bytes();
    const std::string free =
        fmt::format("{} free of {}", format_bytes(gpu.free_bytes), format_bytes(gpu.total_bytes));
    if (users.empty() && gpu.total_bytes - gpu.free_bytes <= reserve) {
      return ok("memory", free, device);
    }
    std::vector<std::string> holders;
    holders.reserve(users.size());
    for (const GpuUser& user : users) {
      holders.push_back(fmt::format("process {}{}{}", user.pid,
                                    user.name.empty() ? "" : " (" + user.name + ")",
                                    user.bytes == 0 ? "" : " with " + format_bytes(user.bytes)));
    }
    if (holders.empty()) holders = {"a process that cannot be seen from here"};
    const bool has_room = gpu.free_bytes > reserve;
    add(has_room ? Verdict::kWarning : Verdict::kFailed, "memory",
        fmt::format("{}, as the card is also used by {}", free, fmt::join(holders, ", ")),
        "berth plans with what is free. For more, end that program (nvidia-smi on the host lists "
        "it), or choose another card with --devices.",
        device);
    return has_room;
  }

  void judge_proof(const std::string& device, const GpuProof& proof, bool has_room) {
    if (!proof.result.passed && !has_room) {
      add(Verdict::kSkipped, "self-check", "the card is too full to be checked", "", device);
      return;
    }
    judge_trial("self-check", device, proof.result,
                fmt::format("The card takes no job. Mend any library above, and look for Xid and "
                            "ECC errors in dmesg and `nvidia-smi -q`. {}",
                            kReportIt));
    if (!proof.result.passed) return;
    for (const NamedFastPath& path : kFastPaths) {
      if (facts_.wanted_paths.*path.on) continue;
      add(Verdict::kSkipped, "fast-path", fmt::format("BERTH_PATHS_OFF switches {} off", path.name),
          "", device);
    }
    for (const FailedPath& path : proof.failed) {
      add(Verdict::kWarning, "fast-path", fmt::format("{} is off: {}", path.name, path.why),
          fmt::format("Jobs run without it, more slowly, until the doctor finds it sound. A newer "
                      "driver or library may mend it. {}",
                      kReportIt),
          device);
    }
  }

  // With one GPU here, NCCL matters only to jobs that span machines.
  void judge_nccl() {
    const Verdict if_broken = facts_.tried_gpus.size() > 1 ? Verdict::kFailed : Verdict::kWarning;
    const std::string install = fmt::format(
        "Only jobs on several cards need NCCL. It must be one "
        "built for CUDA {}, the same on every machine",
        facts_.libraries.runtime / 1000);
    if (!facts_.nccl.why_absent.empty()) {
      add(if_broken, "nccl", facts_.nccl.why_absent, install + ".");
      return;
    }
    judge_library("nccl", facts_.nccl);
    if (!facts_.nccl_sum) return;
    judge_trial("collectives", "cuda", *facts_.nccl_sum,
                install +
                    ", with room in /dev/shm. NCCL_DEBUG=INFO shows what it tries. If it "
                    "hangs on consumer cards, set NCCL_P2P_DISABLE=1.",
                if_broken);
  }

  bool judge_adapters() {
    const RdmaFacts& rdma = facts_.rdma;
    if (rdma.adapters == 0) {
      return add(Verdict::kSkipped, "rdma", fmt::format("no adapter was found, {}", kSoTcp));
    }
    if (rdma.is_switched_off) return add(Verdict::kSkipped, "rdma", "NCCL_IB_DISABLE is set");
    if (rdma.link) return ok("rdma", "active ports give about " + format_link(*rdma.link));
    return add(Verdict::kWarning, "rdma",
               fmt::format("of {} adapter(s), none is both active and in /dev/infiniband, {}",
                           rdma.adapters, kSoTcp),
               "Only jobs on several machines gain by RDMA. Give a container `--device "
               "/dev/infiniband`, and a pool of the Helm chart `rdmaDevices`. On the host, load "
               "ib_uverbs and see what `rdma link` says.");
  }

  void judge_verbs() {
    const RdmaFacts& rdma = facts_.rdma;
    if (rdma.verbs_adapters > 0) {
      ok("verbs", fmt::format("libibverbs serves {} adapter(s)", rdma.verbs_adapters));
    } else {
      const std::string cause = rdma.why_no_verbs.empty()
                                    ? "libibverbs has a provider for no adapter"
                                    : rdma.why_no_verbs;
      add(Verdict::kWarning, "verbs", fmt::format("{}, {}", cause, kSoTcp),
          "Install ibverbs-providers, or use one of berth's CUDA images.");
    }
    if (!rdma.is_efa) return;
    if (rdma.why_no_plugin.empty()) {
      ok("efa", "NCCL's network plugin loads");
    } else {
      add(Verdict::kWarning, "efa", fmt::format("{}, {}", rdma.why_no_plugin, kSoTcp),
          "Set NCCL_NET_PLUGIN=ofi. Outside berth's CUDA images, install aws-ofi-nccl too.");
    }
  }

  // NCCL's guide asks for no limit at all. The usual one is 8 MiB.
  void judge_locked_memory() {
    const std::optional<int64_t>& limit = facts_.rdma.lockable_bytes;
    const std::string detail =
        fmt::format("{} may be locked", limit ? format_bytes(*limit) : "any amount");
    if (limit.value_or(kGiB) >= kGiB) {
      ok("locked-memory", detail);
      return;
    }
    add(Verdict::kWarning, "locked-memory", detail + ", so NCCL may fail to register its buffers",
        "Lift the limit. Docker: `--ulimit memlock=-1`. systemd: `LimitMEMLOCK=infinity`. The Helm "
        "chart: `lockMemory: true`. Otherwise: `ulimit -l unlimited`.");
  }

  const MachineFacts& facts_;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> diagnose(const MachineFacts& facts) { return Diagnosis(facts).make(); }

}  // namespace berth
