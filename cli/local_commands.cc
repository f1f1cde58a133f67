// `berth train`, `berth plan` and `berth pull`, which need no server unless they are given one.

#include <algorithm>

#include "cli/caller.h"
#include "cli/commands.h"
#include "cli/evaluation_view.h"
#include "cli/job_inputs.h"
#include "cli/plan_table.h"
#include "cli/plan_view.h"
#include "cli/progress_view.h"
#include "cli/terminal.h"
#include "engine/devices/devices.h"
#include "engine/devices/measure_links.h"
#include "engine/job/json.h"
#include "engine/plan/planner.h"
#include "engine/report/files.h"
#include "launch/local_launch.h"
#include "launch/mpi_launch.h"

namespace berth {
namespace {

DeviceList devices_to_plan_for(const std::string& text, const Arguments& arguments) {
  DeviceList list = parse_devices(text, DeviceUse::kPlan);
  find_links(list.devices, arguments.network);
  return list;
}

v1::Plan plan_for(const v1::PreparedJob& job, const DeviceList& devices) {
  v1::Plan plan = with_sample(plan_job(job, devices.devices), job);
  for (const DeviceNote& note : devices.notes) plan.add_notes(note.text);
  return plan;
}

v1::Plan plan_here(const Arguments& arguments) {
  const v1::JobSpec spec = read_job(arguments.job_file, arguments.job_flags);
  const DeviceList devices = devices_to_plan_for(arguments.devices, arguments);
  return plan_for(prepare_locally(locate_inputs(spec, InputUse::kPlan, Venue::kHere, arguments)),
                  devices);
}

// A list's mistakes are worded for --devices.
DeviceList compared_devices(const std::string& text, const Arguments& arguments) {
  constexpr std::string_view kFlag = "--devices";
  try {
    return devices_to_plan_for(text, arguments);
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (text == arguments.devices || !message.starts_with(kFlag)) throw;
    fail(error.kind(), "--compare{}", message.substr(kFlag.size()));
  }
}

// A set that cannot serve the job's pins is one answer among the others, unless no set can.
void compare_plans(const Arguments& arguments) {
  const v1::JobSpec spec = read_job(arguments.job_file, arguments.job_flags);
  std::vector<std::string> texts = arguments.compared_devices;
  if (!arguments.devices.empty()) texts.insert(texts.begin(), arguments.devices);
  std::vector<DeviceList> lists;
  lists.reserve(texts.size());
  for (const std::string& text : texts) lists.push_back(compared_devices(text, arguments));
  const v1::PreparedJob job =
      prepare_locally(locate_inputs(spec, InputUse::kPlan, Venue::kHere, arguments));

  std::vector<ComparedPlan> plans;
  for (size_t i = 0; i < texts.size(); ++i) {
    plans.push_back({.devices = texts[i], .listed = static_cast<int>(lists[i].devices.size())});
    try {
      plans.back().plan = plan_for(job, lists[i]);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kBadInput) throw;
      plans.back().why_none = error.what();
    }
  }
  if (std::ranges::none_of(plans, [](const ComparedPlan& one) { return one.plan.has_value(); })) {
    bad_input("{}", plans.front().why_none);
  }
  if (arguments.json) {
    print_json(comparison_json(plans));
  } else {
    print_result(describe_comparison(plans));
  }
  if (std::ranges::none_of(plans, &ComparedPlan::fits)) {
    fail(ErrorKind::kDoesNotFit,
         "the job fits none of these; plan for one alone to see what would");
  }
}

// Returns the output folder, unless another process of an MPI launch keeps it.
std::optional<fs::path> train_here(const Arguments& arguments) {
  const TrainRequest request{.job_file = arguments.job_file,
                             .job_flags = arguments.job_flags,
                             .devices = arguments.devices,
                             .network = arguments.network,
                             .time_limit = arguments.time_limit,
                             .overwrite = arguments.overwrite,
                             .misuse = arguments.misuse,
                             .locate =
                                 [&](const v1::JobSpec& spec) {
                                   return locate_inputs(spec, InputUse::kTrain, Venue::kHere,
                                                        arguments);
                                 },
                             .on_accepted = note_local_base};
  try {
    ProgressView view;
    // The launcher's process is then the caller, and each such has a job of its own.
    const auto launch = has_caller() ? std::nullopt : find_mpi_launch();
    if (launch) return train_under_mpi(request, view, *launch);
    if (request.network) bad_input("--network-speed has no effect without mpirun or srun");
    return train_locally(request, view);
  } catch (const Refused& refusal) {
    show_and_throw_refusal(refusal.plan(), arguments.json);
  } catch (const StoppedWithCheckpoint& stop) {
    if (arguments.json) {
      print_json({{"stopped", true},
                  {"step", stop.checkpoint().step},
                  {"total_steps", stop.checkpoint().total_steps},
                  {"checkpoint", stop.checkpoint().folder.string()}});
    }
    throw;
  }
}

}  // namespace

void train_command(const Arguments& arguments) {
  const std::optional<fs::path> folder =
      arguments.server.empty() ? train_here(arguments) : train_on_server(arguments);
  if (!folder) return;
  if (arguments.json) {
    const auto report = nlohmann::ordered_json::parse(read_file(*folder / kReportName));
    tell_caller_output(*folder,
                       report.contains("validation") ? describe_scores(report["validation"]) : "");
    return print_json(report);
  }
  const fs::path page = *folder / kReportPage;
  if (fs::exists(page)) print_message("Its scores, errors and curves are in " + page.string());
  print_result("The model is in " + folder->string());
}

void plan_command(const Arguments& arguments) {
  if (!arguments.compared_devices.empty()) return compare_plans(arguments);
  if (arguments.network && !arguments.server.empty()) {
    bad_input("--network-speed has no effect with --server: give it to the workers");
  }
  const v1::Plan plan = arguments.server.empty() ? plan_here(arguments) : plan_on_server(arguments);
  tell_caller(plan, describe_plan(plan));
  if (arguments.json) {
    print_json(to_json(plan));
  } else {
    print_prose(describe_plan(plan));
  }
  if (!plan.fits()) throw_refusal(plan);
}

void pull_command(const Arguments& arguments) {
  const LocalModel model =
      locate_model_visibly(arguments.model, arguments.model_revision, ModelParts::kWeights);
  print_result((model.joined ? model.joined->adapter_dir : model.dir).string());
}

}  // namespace berth
