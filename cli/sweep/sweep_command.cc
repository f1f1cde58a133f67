#include <fmt/format.h>

#include "cli/compare_command.h"
#include "cli/sweep/venues.h"
#include "cli/terminal.h"
#include "common/units.h"
#include "launch/interruption.h"
#include "launch/train_run.h"

namespace berth {

void sweep_command(const Arguments& arguments) {
  const Venue venue = arguments.server.empty() ? Venue::kHere : Venue::kServer;
  Sweep sweep = lay_out_sweep(arguments, venue);
  const fs::path page =
      arguments.output.empty() ? sweep.folder / kComparisonPage : fs::path(arguments.output);
  require_place_for_page(page);
  stop_on_signals();  // Before there is a folder to clean up.
  const TempDir scratch;
  if (venue == Venue::kHere) {
    run_sweep_here(arguments, sweep);
  } else {
    run_sweep_on_server(arguments, sweep, scratch.path());
  }

  std::vector<ComparedRun> outcomes;
  int64_t failed = 0, unfinished = 0;
  for (SweepRun& run : sweep.runs) {
    if (run.outcome.report.is_null()) ++(run.outcome.failure.empty() ? unfinished : failed);
    outcomes.push_back(std::move(run.outcome));
  }
  const std::string all = format_count(std::ssize(outcomes), "run");
  show_comparison(Comparison(std::move(outcomes), arguments.metric), page, arguments.json);
  if (unfinished > 0) {
    throw StoppedForNow(
        fmt::format("stopped with {} of {} unfinished{}; run the same command again to carry on",
                    unfinished, all, venue == Venue::kServer ? ", whose jobs go on" : ""));
  }
  if (failed > 0) fail(ErrorKind::kSystem, "{} of {} failed", failed, all);
}

}  // namespace berth
