#include "cli/compare_command.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "cli/caller.h"
#include "cli/connection.h"
#include "cli/job_view.h"
#include "cli/server_files.h"
#include "cli/terminal.h"
#include "engine/report/files.h"
#include "engine/report/html.h"
#include "launch/interruption.h"
#include "launch/result_files.h"
#include "launch/train_run.h"

namespace berth {
namespace {

// A folder that has no result of its own stands for those of its subfolders, as a sweep's does.
std::vector<fs::path> results_in(const fs::path& folder) {
  if (read_report(folder)) return {folder};
  std::vector<fs::path> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (read_report(entry.path())) {
      found.push_back(entry.path());
    } else if (std::error_code absent; fs::exists(entry.path() / kCheckpointsFolder, absent)) {
      print_message(fmt::format("{} has not finished, and is left out.", entry.path().string()));
    }
  }
  if (found.empty()) {
    bad_input("{} holds no finished job: neither it nor a folder in it has berth's {}",
              folder.string(), kReportName);
  }
  std::ranges::sort(found);
  return found;
}

// A mistyped folder should not send the command looking for a server.
bool may_name_job(const std::string& name, const Arguments& arguments) {
  const bool has_server = names_a_server(arguments);
  return !fs::exists(name) && (job_named_as_model(name, has_server) ||
                               (has_server && name.find('/') == std::string::npos));
}

std::vector<ComparedRun> find_runs(const Arguments& arguments, const fs::path& scratch) {
  std::vector<ComparedRun> runs;
  std::set<std::string> seen;
  std::optional<Client> client;
  for (const std::string& name : arguments.compared_runs) {
    if (is_folder(name)) {
      for (const fs::path& folder : results_in(name)) {
        if (!seen.insert(fs::canonical(folder)).second) continue;
        read_run_folder(folder, runs.emplace_back(ComparedRun{.name = folder}));
      }
      continue;
    }
    if (!may_name_job(name, arguments)) bad_input("{} is neither a folder nor a job's id", name);
    if (!client) client = connect_to_server(arguments).until(stop_on_signals());
    const v1::Job job = client->get(job_named_as_model(name, /*has_server=*/true).value_or(name));
    if (job.state() != v1::JOB_STATE_SUCCEEDED || job.purpose() != v1::PURPOSE_TRAIN) {
      bad_input("job {} has trained no model to compare: it is {}", job.id(),
                state_name(job.state()));
    }
    if (!seen.insert(job.id()).second) continue;
    read_run_of_job(*client, job, scratch,
                    runs.emplace_back(ComparedRun{.name = job.id(), .is_job = true}));
  }
  return runs;
}

std::vector<ComparedRun> without_repeats(std::vector<ComparedRun> runs) {
  std::vector<ComparedRun> kept;
  for (ComparedRun& run : runs) {
    const auto twin = std::ranges::find_if(kept, std::bind_front(is_same_run, std::cref(run)));
    if (twin == kept.end()) {
      kept.push_back(std::move(run));
    } else {
      print_message(
          fmt::format("{} is left out, as it is the same job as {}.", run.name, twin->name));
    }
  }
  return kept;
}

}  // namespace

void read_run_folder(const fs::path& folder, ComparedRun& run) {
  std::optional<nlohmann::ordered_json> report = read_report(folder);
  if (!report) bad_input("the {} of {} cannot be read", kReportName, run.name);
  // A thousand classes make it large, and nothing here reads it.
  if (report->contains("validation")) (*report)["validation"].erase("confusion_matrix");
  run.report = std::move(*report);
  run.logs = folder;
}

void read_run_of_job(const Client& client, const v1::Job& job, const fs::path& scratch,
                     ComparedRun& run) {
  require_plain_name(job.id());
  const fs::path folder = scratch / job.id();
  fs::create_directory(folder);
  TransferView view("Downloading");
  for (const char* name : {kReportName, kMetricsLog, kEvaluationsLog}) {
    if (const v1::Artifact* file = find_output(job, name))
      download_file(client, *file, folder / name, view);
  }
  read_run_folder(folder, run);
}

void require_place_for_page(const fs::path& page) {
  if (page.filename() != kReportPage && is_free_for_page(page)) return;
  bad_input(
      "{} is not a comparison of berth's, and berth will not replace it; move it, or give --output",
      page.string());
}

void show_comparison(const Comparison& comparison, const fs::path& page, bool as_json) {
  const std::string text = comparison_page(comparison);
  nlohmann::ordered_json json = comparison.to_json();
  json["page"] = page.string();
  tell_caller_description(format_table(comparison.table()));
  if (as_json) {
    print_json(json);
  } else {
    print_result(format_table(comparison.table()));
  }
  for (const std::string& note : comparison.notes()) print_message(note);
  require_place_for_page(page);
  fs::create_directories(fs::absolute(page).parent_path());
  write_file(page, text);
  print_message("The curves are in " + page.string());
}

void compare_command(const Arguments& arguments) {
  const fs::path page = arguments.output.empty() ? kComparisonPage : arguments.output;
  require_place_for_page(page);
  stop_on_signals();  // Before there is a folder to clean up.
  const TempDir scratch;
  try {
    std::vector<ComparedRun> runs = without_repeats(find_runs(arguments, scratch.path()));
    find_differing_settings(runs);
    show_comparison(Comparison(std::move(runs), arguments.metric), page, arguments.json);
  } catch (const nlohmann::json::exception& error) {
    bad_input("a run's {} or one of its logs is not as berth wrote it: {:.200}", kReportName,
              error.what());
  }
}

}  // namespace berth
