#include "engine/train/run_log.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "common/artifact_store.h"
#include "common/job_data.h"
#include "common/sha256.h"
#include "engine/job/json.h"
#include "engine/job/record.h"
#include "engine/report/files.h"
#include "engine/report/model_card.h"
#include "engine/report/page.h"
#include "engine/tasks/score/ranking.h"
#include "engine/tasks/task.h"

namespace berth {
namespace {

using nlohmann::ordered_json;

// Of report.json and the two logs beside it. Adding a key does not change it.
constexpr int kReportFormatVersion = 1;
constexpr const char* kReportDraft = "report.json.new";

// Null if there is no evaluation. A stored job may ask for the precision, recall or F1 of tags that
// mark no entities. Taken over words, all three are the accuracy.
ordered_json chosen_metric(const ordered_json& evaluation, const v1::JobSpec& job) {
  if (evaluation.is_null()) return nullptr;
  const std::string& metric = job.metric_for_best_model();
  return evaluation.at(evaluation.contains(metric) ? metric : "accuracy");
}

// A metric that is null, such as the correlation with a constant, is worse than any number.
bool beats(const ordered_json& evaluation, const ordered_json& best, const v1::JobSpec& job) {
  const ordered_json value = chosen_metric(evaluation, job);
  const ordered_json best_value = chosen_metric(best, job);
  if (value.is_null() || best_value.is_null()) return best_value.is_null();
  return job.greater_is_better() ? value > best_value : value < best_value;
}

// Whether 0.4.0 might have had another figure for the job's metric_for_best_model.
bool may_be_scored_otherwise(const v1::PreparedJob& prepared) {
  const v1::JobSpec& job = prepared.job();
  const std::string& metric = job.metric_for_best_model();
  if (job.task() == "token-classification") return metric != "loss";
  if (job.task() == "multi-label") return metric == "macro_f1";
  if (metric == "f1") return prepared.data().labels_size() == 2;
  return job.loss() == "multiple-negatives";
}

int64_t step_of_evaluation(const ordered_json& evaluation) {
  return evaluation.is_null() ? 0 : evaluation.at("step").get<int64_t>();
}

ordered_json sums_to_json(const RunLog::Sums& sums) {
  return {{"steps", sums.steps},
          {"tokens", sums.tokens},
          {"seconds", sums.seconds},
          {"loss", sums.loss}};
}

RunLog::Sums sums_from_json(const ordered_json& sums) {
  return {.steps = sums.at("steps"),
          .tokens = sums.at("tokens"),
          .seconds = sums.at("seconds"),
          .loss = sums.at("loss")};
}

void stream_file(const fs::path& path, LogFile& log) {
  read_in_pieces(path, [&](std::string_view piece) { log.append(piece); });
}

// All that a result has but the record of its run.
ordered_json hashes_of_model_files(const fs::path& folder) {
  ordered_json hashes = ordered_json::object();
  for (const std::string& name : artifact_names_in(folder)) {
    if (name != kMetricsLog && name != kEvaluationsLog && name != kReportPage &&
        name != kReportDraft && name != kModelCard && !is_predictions_file(name)) {
      hashes[name] = sha256_of_file(folder / name);
    }
  }
  return hashes;
}

// Whether each rank of one plan does just what it does in the other.
bool same_work(const v1::Plan& a, const v1::Plan& b) {
  const auto layout = [](const v1::Plan& plan) {
    return std::tuple(plan.tensor_parallel(), plan.recompute(), plan.shard_optimizer(),
                      plan.offload_optimizer());
  };
  const auto work = [](const v1::DevicePlan& device) {
    return std::tuple(device.planned_bytes(), device.micro_batch_tokens(),
                      device.micro_batch_rows(), device.batch_share());
  };
  return layout(a) == layout(b) && std::ranges::equal(a.devices(), b.devices(), {}, work, work);
}

}  // namespace

void RunLog::Sums::add(const v1::StepProgress& step) {
  steps += 1;
  tokens += step.tokens();
  seconds += step.seconds();
  loss += step.loss();
}

RunLog::RunLog(const RankTask& task)
    : task_(task), metrics_(task.output_dir / kMetricsLog), peak_bytes_(task.plan.devices_size()) {}

void RunLog::add(const v1::StepProgress& step) {
  if (whole_run_.steps == 0) first_loss_ = step.loss();
  whole_run_.add(step);
  since_last_line_.add(step);
  peak_bytes_.front() = std::max(peak_bytes_.front(), step.peak_bytes());
  last_step_ = {{"step", step.step()},
                {"loss", step.loss()},
                {"grad_norm", step.grad_norm()},
                {"learning_rate", step.learning_rate()}};
  if (step.logged()) log_last_step();
}

void RunLog::log_last_step() {
  if (since_last_line_.steps == 0) return;
  ordered_json line = last_step_;
  line["mean_loss"] = since_last_line_.loss / since_last_line_.steps;
  line["tokens"] = since_last_line_.tokens;
  line["seconds"] = since_last_line_.seconds;
  line["peak_bytes"] = peak_bytes_.front();
  line["planned_bytes"] = task_.plan.devices(0).planned_bytes();
  metrics_.append(line.dump() + "\n");
  since_last_line_ = {};
}

void RunLog::add(const v1::Evaluation& evaluation) {
  if (evaluation.step() == 0) {
    first_evaluation_ = evaluation_to_json(evaluation);
    return;
  }
  last_evaluation_ = evaluation_to_json(evaluation);
  evaluations().append(last_evaluation_.dump() + "\n");
  const v1::JobSpec& job = task_.job.job();
  if (!job.load_best_model_at_end() || beats(last_evaluation_, best_evaluation_, job)) {
    detailed_ = evaluation;
  }
  if (!job.has_metric_for_best_model()) return;
  ++since_best_;
  if (beats(last_evaluation_, best_evaluation_, job)) {
    best_evaluation_ = last_evaluation_;
    since_best_ = 0;
  }
}

void RunLog::add_peaks(const std::vector<int64_t>& peak_bytes) {
  for (size_t rank = 0; rank < peak_bytes_.size(); ++rank) {
    peak_bytes_[rank] = std::max(peak_bytes_[rank], peak_bytes.at(rank));
  }
}

BestMetricState RunLog::best_metric() const {
  return {.evaluated_step = step_of_evaluation(last_evaluation_),
          .best_step = step_of_evaluation(best_evaluation_),
          .since_best = since_best_,
          .best_is_null = chosen_metric(best_evaluation_, task_.job.job()).is_null()};
}

const ordered_json& RunLog::evaluation_of_result() const {
  return task_.job.job().load_best_model_at_end() ? best_evaluation_ : last_evaluation_;
}

bool RunLog::lacks_details() const { return !detailed_ && has_classes(task_.job.job()); }

void RunLog::set_details(const v1::Evaluation& of_result) { detailed_ = of_result; }

ordered_json RunLog::detailed_result() const {
  ordered_json result = evaluation_of_result();
  if (detailed_) result.update(details_to_json(*detailed_));
  return result;
}

std::vector<std::string> RunLog::describe_result() const {
  std::vector<std::string> sentences;
  const char* metric = first_evaluation_.contains(kNdcg) ? kNdcg : "f1";
  if (!first_evaluation_.is_null()) {
    const ordered_json before = first_evaluation_.at(metric),
                       after = evaluation_of_result().at(metric);
    if (!before.is_null() && !after.is_null()) {
      sentences.push_back(
          fmt::format("Training took {} from {:.4f} to {:.4f}{}.", metric, before.get<double>(),
                      after.get<double>(),
                      after < before ? ", so by that score the model was better as it was" : ""));
    }
  }
  sentences.push_back(describe_missed_classes(detailed_result()));
  std::erase(sentences, "");
  return sentences;
}

void RunLog::replace_best(const v1::Evaluation& evaluation) {
  best_evaluation_ = evaluation_to_json(evaluation);
  best_is_outdated_ = false;
}

void RunLog::doubt_best() {
  best_is_outdated_ = false;
  if (!may_be_scored_otherwise(task_.job)) return;
  best_evaluation_ = nullptr;
  since_best_ = 0;
}

std::vector<std::pair<std::string, LogFile::Prefix>> RunLog::logs_by_name() const {
  std::vector<std::pair<std::string, LogFile::Prefix>> logs = {{kMetricsLog, metrics_.so_far()}};
  if (evaluations_) logs.emplace_back(kEvaluationsLog, evaluations_->so_far());
  return logs;
}

std::string RunLog::totals() const {
  const ordered_json totals = {{"whole_run", sums_to_json(whole_run_)},
                               {"since_last_line", sums_to_json(since_last_line_)},
                               {"last_step", last_step_},
                               {"peak_bytes", peak_bytes_},
                               {"validation_before", first_evaluation_},
                               {"validation", last_evaluation_},
                               {"best", best_evaluation_},
                               {"since_best", since_best_},
                               {"first_loss", first_loss_}};
  return totals.dump();
}

void RunLog::restore(const Checkpoint& checkpoint) {
  const ordered_json totals = ordered_json::parse(checkpoint.totals);
  whole_run_ = sums_from_json(totals.at("whole_run"));
  since_last_line_ = sums_from_json(totals.at("since_last_line"));
  last_step_ = totals.value("last_step", ordered_json());
  first_evaluation_ = totals.value("validation_before", ordered_json());
  last_evaluation_ = totals.at("validation");
  best_evaluation_ = totals.value("best", ordered_json());
  since_best_ = totals.value("since_best", 0);
  // 0.4.0's totals are those without a first_loss.
  best_is_outdated_ = !best_evaluation_.is_null() && !totals.contains("first_loss");
  first_loss_ = totals.value("first_loss", whole_run_.loss / whole_run_.steps);
  if (same_work(checkpoint.plan, task_.plan)) {
    add_peaks(totals.at("peak_bytes").get<std::vector<int64_t>>());
  }
  stream_file(checkpoint.folder / kMetricsLog, metrics_);
  if (!totals.at("validation").is_null()) {
    stream_file(checkpoint.folder / kEvaluationsLog, evaluations());
  }
}

int64_t RunLog::written_bytes() const {
  return metrics_.written_bytes() + (evaluations_ ? evaluations_->written_bytes() : 0);
}

void RunLog::complete_logs() {
  log_last_step();
  if (evaluations_) evaluations_->flush();
  metrics_.flush();
}

void RunLog::trim_logs() {
  if (evaluations_) evaluations_->trim();
  metrics_.trim();
}

void RunLog::draft_report(bool stopped_early) const {
  const v1::JobSpec& job = task_.job.job();
  const v1::Plan plan = publishable_plan(task_.plan, task_.job);
  ordered_json report = {
      {"format_version", kReportFormatVersion},
      {"berth_version", BERTH_VERSION},
      {"job", ordered_json::parse(job_record(job, task_.input_hashes, task_.began_in))},
      {"plan", to_json(plan)},
      {"steps", whole_run_.steps},
      {"train_loss", whole_run_.loss / whole_run_.steps},
      {"tokens", whole_run_.tokens},
      {"seconds", whole_run_.seconds},
      {"peak_bytes", peak_bytes_}};
  if (!host_peak_bytes_.empty()) report["host_peak_bytes"] = host_peak_bytes_;
  if (job.has_metric_for_best_model()) {
    report["best_step"] = best_metric().best_step;
    report["stopped_early"] = stopped_early;
  }
  if (!first_evaluation_.is_null()) report["validation_before"] = first_evaluation_;
  if (evaluations_) report["validation"] = detailed_result();
  report["files"] = hashes_of_model_files(task_.output_dir);
  write_file(task_.output_dir / kReportPage, report_page(report, plan, task_.output_dir));
  const std::string card = model_card(report);
  write_file(task_.output_dir / kModelCard, card);
  report["model_card"] = Sha256().update(card).finish();
  write_file(task_.output_dir / kReportDraft, indented_json(report) + "\n");
}

void RunLog::publish_report() const {
  fs::rename(task_.output_dir / kReportDraft, task_.output_dir / kReportName);
}

LogFile& RunLog::evaluations() {
  if (!evaluations_) evaluations_.emplace(task_.output_dir / kEvaluationsLog);
  return *evaluations_;
}

}  // namespace berth
