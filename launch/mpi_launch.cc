#include "launch/mpi_launch.h"

#include <fcntl.h>
#include <unistd.h>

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
  if (int rank = 0; read(rank_variable, rank) && read(size_variable, launch.size)) return launch;
  return std::nullopt;
}

bool is_set(const char* variable) { return std::getenv(variable) != nullptr; }

// The shell of `srun --pty` is a task, and its commands inherit all its variables. So do the tasks
// of an srun that is typed there, but those have no terminal, or lead their own sessions.
bool is_command_of_sruns_shell() {
  if (!is_set("SLURM_PTY_PORT") || ::getsid(0) == ::getpid()) return false;
  const int terminal = ::open("/dev/tty", O_RDONLY | O_CLOEXEC);
  if (terminal >= 0) ::close(terminal);
  return terminal >= 0;
}

}  // namespace

std::optional<MpiLaunch> find_mpi_launch() {
  if (auto launch = launch_from("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")) {
    launch->is_mpiruns = true;
    return launch;
  }
  // SLURM_NTASKS would not do: a batch script has it too, and is a single process.
  std::optional<MpiLaunch> step = launch_from("SLURM_PROCID", "SLURM_STEP_NUM_TASKS");
  if (!step || step->size == 1 || is_command_of_sruns_shell()) return std::nullopt;
  step->can_join = is_set("PMIX_RANK") || is_set("PMI_RANK");
  return step;
}

}  // namespace berth
