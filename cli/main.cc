#include <malloc.h>
#include <sysexits.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "cli/caller.h"
#include "cli/command_line.h"
#include "cli/terminal.h"
#include "common/failure.h"
#include "engine/devices/measure.h"
#include "engine/devices/self_check/trial.h"
#include "launch/preparation.h"
#include "launch/rank_process.h"
#include "launch/train_run.h"

namespace berth {
namespace {

void run(const std::vector<std::string>& words) {
  if (words == std::vector<std::string>{kRankSubcommand}) return serve_rank();
  if (words == std::vector<std::string>{kPrepareSubcommand}) return serve_preparation();
  if (words == std::vector<std::string>{kTrialSubcommand}) return serve_trial();
  if (words == std::vector<std::string>{kMeasureSubcommand}) return serve_measurement();

  // gRPC's threads come and go. With a heap for each, memory would creep up for as long as we ran.
  ::mallopt(M_ARENA_MAX, 1);
  // Whatever gRPC would log reaches us as a status too.
  ::setenv("GRPC_VERBOSITY", "NONE", /*overwrite=*/0);
  // A reader that goes away must not end us before we have cleaned up.
  std::signal(SIGPIPE, SIG_IGN);
  if (words == std::vector<std::string>{kCallerSubcommand}) {
    return run_callers_request(attach_to_caller());
  }
  run_command_line(words);
}

int report(const std::exception& error, int code) {
  has_caller() ? tell_caller_failure(error) : print_failure(error.what());
  return code;
}

int run_and_report(const std::vector<std::string>& words) {
  try {
    run(words);
    return 0;
  } catch (const StoppedForNow& stop) {
    return report(stop, EX_TEMPFAIL);
  } catch (const Stopped&) {
    return report(std::runtime_error("interrupted"), 1);
  } catch (const std::exception& error) {
    return report(error, exit_code(kind_of(error)));
  }
}

}  // namespace
}  // namespace berth

int main(int argc, char** argv) {
  const int code = berth::run_and_report({argv + 1, argv + argc});
  berth::clean_up_after_dead_caller();
  // gRPC winds down on threads of its own, which must not see static objects being destroyed.
  std::fflush(nullptr);
  std::_Exit(code);
}
