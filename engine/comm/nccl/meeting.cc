#include "engine/comm/nccl/meeting.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <set>

#include "common/error.h"
#include "engine/comm/nccl/handles.h"
#include "kernels/cuda/runtime.h"

namespace berth {
namespace {

// What NCCL tells GPUs apart by: the host's name, the kernel's boot and the GPU's place on the
// bus. Two MIG slices have UUIDs of their own but one place, and a launcher may show each process
// its own GPU as cuda:0.
std::string identify_gpu(const char* host_name) {
  int index = 0;
  cudaDeviceProp gpu = {};
  cuda::check(cudaGetDevice(&index), "looking at the card");
  cuda::check(cudaGetDeviceProperties(&gpu, index), "looking at the card");
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return fmt::format("{} {} {}:{}:{}", host_name, boot, gpu.pciDomainID, gpu.pciBusID,
                     gpu.pciDeviceID);
}

// NCCL refuses two ranks on one GPU, unless they seem to be on different hosts. It then joins
// them by sockets, which is slow, but lets a machine with one GPU run any layout.
void let_ranks_share_gpus(const NcclOptions& options, Rendezvous& rendezvous) {
  char name[256] = {};
  ::gethostname(name, sizeof name - 1);
  rendezvous.put(fmt::format("host/{}", options.rank), fmt::format("{} {}", name, options.host));
  rendezvous.put(fmt::format("card/{}", options.rank), identify_gpu(name));

  std::set<std::string> hosts;
  std::set<std::string> gpus;
  for (int rank = 0; rank < options.size; ++rank) {
    hosts.insert(rendezvous.get(fmt::format("host/{}", rank)));
    gpus.insert(rendezvous.get(fmt::format("card/{}", rank)));
  }
  if (std::ssize(gpus) == options.size) return;
  ::setenv("NCCL_HOSTID", fmt::format("{}-rank-{}", name, options.rank).c_str(), /*replace=*/1);
  // Hosts that only seem different must not be probed for an NVLink fabric between them.
  ::setenv("NCCL_MNNVL_ENABLE", "0", /*replace=*/0);
  if (hosts.size() == 1) ::setenv("NCCL_SOCKET_IFNAME", "lo", /*replace=*/0);
}

ncclUniqueId share_unique_id(int rank, Rendezvous& rendezvous) {
  ncclUniqueId id = {};
  if (rank == 0) {
    check_nccl(ncclGetUniqueId(&id), "opening its port");
    rendezvous.put("nccl-id", std::string(id.internal, sizeof id.internal));
    return id;
  }
  const std::string bytes = rendezvous.get("nccl-id");
  if (bytes.size() != sizeof id.internal) {
    fail(ErrorKind::kInternal, "rank 0 sent an NCCL id of {} bytes", bytes.size());
  }
  std::memcpy(id.internal, bytes.data(), bytes.size());
  return id;
}

}  // namespace

ncclUniqueId meet_other_ranks(const NcclOptions& options, Rendezvous& rendezvous) {
  // Connections take memory, which must happen now and not at their first use.
  ::setenv("NCCL_RUNTIME_CONNECT", "0", /*replace=*/0);
  // Two groups' kernels, on two streams, could deadlock if GPUs started them in different orders.
  ::setenv("NCCL_LAUNCH_ORDER_IMPLICIT", "1", /*replace=*/0);
  // A sum that an NVSwitch makes can differ from run to run.
  ::setenv("NCCL_NVLS_ENABLE", "0", /*replace=*/0);
  // NCCL logs to standard output and never flushes it, and a rank that hangs is killed.
  ::setlinebuf(stdout);
  let_ranks_share_gpus(options, rendezvous);
  return share_unique_id(options.rank, rendezvous);
}

}  // namespace berth
