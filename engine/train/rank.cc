#include "engine/train/rank.h"

#include "engine/comm/gloo.h"
#include "engine/comm/grid.h"
#include "engine/comm/nccl.h"
#include "engine/plan/dry_run.h"
#include "engine/train/loops.h"
#include "kernels/cpu/backend.h"
#include "kernels/cuda/loader.h"

namespace berth {
namespace {

// `hosts` may be null.
RunEnd open_and_run(const RankTask& task, Communicator* hosts, Rendezvous& rendezvous,
                    const ProgressSink& progress) {
  const v1::Device& device = task.plan.devices(task.rank).device();
  const bool on_gpu = device.kind() == "cuda";
  const std::unique_ptr<Backend> backend =
      on_gpu ? open_cuda_backend(device.cuda_index(), traits_of(device).paths)
             : open_cpu_backend(device.threads());

  const int size = task.plan.devices_size();
  std::unique_ptr<Communicator> own;
  if (size == 1) {
    own = std::make_unique<SingleRank>();
  } else if (on_gpu) {
    const bool light = has_subgroups(size, task.plan.tensor_parallel());
    own = connect_nccl(*backend,
                       {.rank = task.rank, .size = size, .host = task.host, .light_traffic = light},
                       rendezvous);
  } else if (hosts == nullptr) {
    own = connect_gloo(task.host, task.rank, size, rendezvous);
  }
  return run_rank(task, *backend, own ? *own : *hosts, progress);
}

}  // namespace

RunEnd run_rank(const RankTask& task, Rendezvous& rendezvous, const ProgressSink& progress) {
  return open_and_run(task, nullptr, rendezvous, progress);
}

RunEnd run_rank(const RankTask& task, Communicator& hosts, Rendezvous& rendezvous,
                const ProgressSink& progress) {
  return open_and_run(task, &hosts, rendezvous, progress);
}

RunEnd run_rank(const RankTask& task, Backend& backend, Communicator& ranks,
                const ProgressSink& progress) {
  if (task.job.purpose() == v1::PURPOSE_TRAIN) return run_training(task, backend, ranks, progress);
  run_inference(task, backend, ranks, progress);
  return RunEnd::kFinished;
}

}  // namespace berth
