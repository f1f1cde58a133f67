#include "launch/mpi_launch.h"

#include <charconv>
#include <cstdlib>
#include <cstring>

namespace berth {
namespace {

std::optional<MpiLaunch> launch_from(const char* rank_variable, const char* size_variable) {
  const auto read = [](const char* variable, int& number) {
    const char* text = std::getenv(variable);
    return text != nullptr &&
           std::from_chars(text, text + std::strlen(text), number).ec == std::errc();
  };
  MpiLaunch launch;
  if (read(rank_variable, launch.rank) && read(size_variable, launch.size)) return launch;
  return std::nullopt;
}

}  // namespace

std::optional<MpiLaunch> find_mpi_launch() {
  if (auto launch = launch_from("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")) return launch;
  // SLURM_NTASKS would not do: a batch script has it too, and is a single process.
  const std::optional<MpiLaunch> step = launch_from("SLURM_PROCID", "SLURM_STEP_NUM_TASKS");
  return step && step->size > 1 ? step : std::nullopt;
}

}  // namespace berth
