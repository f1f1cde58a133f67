#include "engine/run_log.h"

#include "proto/json.h"

namespace berth {
namespace {

using nlohmann::ordered_json;

// Of report.json and the two logs beside it. Adding a key does not change it.
constexpr int kReportFormatVersion = 1;

// With the task's metrics beside the loss, not under a key of their own.
ordered_json evaluation_to_json(const v1::Evaluation& evaluation) {
  ordered_json fields = to_json(evaluation);
  const ordered_json metrics = fields["metrics"];
  fields.erase("metrics");
  fields.update(metrics);
  return fields;
}

}  // namespace

void RunLog::Totals::add(const v1::StepProgress& step) {
  steps += 1;
  tokens += step.tokens();
  seconds += step.seconds();
  loss += step.loss();
}

RunLog::RunLog(const RankTask& task)
    : task_(task), metrics_(File::create(task.output_dir / "metrics.jsonl")) {}

void RunLog::add(const v1::StepProgress& step) {
  whole_run_.add(step);
  since_last_line_.add(step);
  if (!step.logged()) return;
  const ordered_json line = {{"step", step.step()},
                             {"loss", step.loss()},
                             {"grad_norm", step.grad_norm()},
                             {"learning_rate", step.learning_rate()},
                             {"mean_loss", since_last_line_.loss / since_last_line_.steps},
                             {"tokens", since_last_line_.tokens},
                             {"seconds", since_last_line_.seconds}};
  metrics_.write(line.dump() + "\n");
  since_last_line_ = {};
}

void RunLog::add(const v1::Evaluation& evaluation) {
  if (!evaluations_) evaluations_ = File::create(task_.output_dir / "evaluations.jsonl");
  evaluations_->write(evaluation_to_json(evaluation).dump() + "\n");
  last_evaluation_ = evaluation;
}

void RunLog::write_report(const std::vector<int64_t>& peak_bytes) const {
  ordered_json report = {{"format_version", kReportFormatVersion},
                         {"berth_version", BERTH_VERSION},
                         {"job", to_json(task_.job.job())},
                         {"plan", to_json(task_.plan)},
                         {"steps", whole_run_.steps},
                         {"train_loss", whole_run_.loss / whole_run_.steps},
                         {"tokens", whole_run_.tokens},
                         {"seconds", whole_run_.seconds},
                         {"peak_bytes", peak_bytes}};
  report["job"]["inputs"] = task_.input_hashes;
  if (last_evaluation_) report["validation"] = evaluation_to_json(*last_evaluation_);
  write_file(task_.output_dir / "report.json", report.dump(2) + "\n");
}

}  // namespace berth
