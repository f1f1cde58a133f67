#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "berth/v1/progress.pb.h"
#include "cli/sweep/grid.h"
#include "cli/terminal.h"

namespace berth {

// Shows a sweep on standard error: a line for each run's news, and one bar for them all. Any thread
// may call.
class SweepView {
 public:
  explicit SweepView(const Sweep& sweep) : sweep_(sweep), done_(sweep.runs.size()) {}

  void say(size_t run, const std::string& text);
  void show_step(size_t run, const v1::StepProgress& step);
  void show_evaluation(size_t run, const v1::Evaluation& evaluation);
  // Once its outcome is known.
  void show_end(size_t run);

 private:
  void draw();

  const Sweep& sweep_;
  std::recursive_mutex mutex_;
  std::vector<double> done_;  // Of each run, from 0 to 1.
  size_t ended_ = 0;
  ProgressBar bar_;
};

}  // namespace berth
