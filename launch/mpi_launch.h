#pragma once

#include <optional>

#include "launch/train_run.h"

namespace berth {

// How mpirun or srun started this process, going by its environment.
struct MpiLaunch {
  int size = 1;
  bool is_mpiruns = false;
  bool can_join = true;  // False if srun was given no --mpi.
};

// Nothing if it was started any other way, as srun's only task, or from a shell that srun started.
std::optional<MpiLaunch> find_mpi_launch();

// train_locally, as one of the launch's processes, and tried once. The first of them, the leader,
// does all the printing and keeps the output folder. It alone returns that folder or throws, and
// the launcher exits with its code. A failure during training is the exception: whoever has it
// prints it and aborts them all.
std::optional<fs::path> train_under_mpi(const TrainRequest& request, LaunchView& view,
                                        const MpiLaunch& launch);

}  // namespace berth
