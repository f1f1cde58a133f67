// `berth plan` and `berth pull`. Only `plan --server` needs a server.

#include "cli/commands.h"
#include "cli/job_inputs.h"
#include "cli/plan_view.h"
#include "cli/terminal.h"
#include "engine/devices/devices.h"
#include "engine/job/json.h"
#include "engine/plan/planner.h"

namespace berth {
namespace {

v1::Plan plan_here(const Arguments& arguments) {
  const v1::JobSpec spec = read_job(arguments.job_file, arguments.job_flags);
  const DeviceList devices = parse_devices(arguments.devices, DeviceUse::kPlan);
  v1::Plan plan = plan_job(prepare_locally(locate_inputs(spec, InputUse::kPlan)), devices.devices);
  for (const std::string& note : devices.notes) plan.add_notes(note);
  return plan;
}

}  // namespace

void plan_command(const Arguments& arguments) {
  const v1::Plan plan = arguments.server.empty() ? plan_here(arguments) : plan_on_server(arguments);
  if (arguments.json) {
    print_json(to_json(plan));
  } else {
    print_result(describe_plan(plan));
  }
  if (!plan.fits()) throw_refusal(plan);
}

void pull_command(const Arguments& arguments) {
  const LocalModel model =
      locate_model_visibly(arguments.model, arguments.model_revision, ModelParts::kWeights);
  print_result(model.dir.string());
}

}  // namespace berth
