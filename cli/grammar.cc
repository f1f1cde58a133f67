#include "cli/grammar.h"

#include <algorithm>
#include <functional>

#include "cli/duration.h"
#include "cli/inference_job.h"
#include "engine/devices/links.h"

namespace berth {
namespace {

constexpr const char* kDevicesHelp =
    "A list of [Nx]KIND[@SIZE], as in cuda, cuda:1@8GiB or\n"
    "2xcpu@512MiB. Default: every GPU, or else the CPU";

constexpr const char* kCompareFlag = "--compare";

std::string with_key_list(std::string text, const std::vector<std::string>& keys) {
  constexpr size_t kWidth = 80;
  text += "\n\n ";
  for (const std::string& key : keys) {
    if (text.size() - text.rfind('\n') + key.size() > kWidth) text += "\n ";
    text += " " + key;
  }
  return text;
}

std::vector<std::string> job_key_names() {
  std::vector<std::string> names;
  for (const JobKey& key : job_keys()) names.push_back(key.name);
  return names;
}

std::string job_keys_help() {
  return with_key_list(
      "Each key of a job is also a flag, which overrides the file: --learning_rate 2e-5\n"
      "or --learning-rate=2e-5. Repeat a flag to make a list. docs/jobs.md explains them.",
      job_key_names());
}

std::string inference_keys_help() {
  return with_key_list(
      "These keys of a job are flags here, as in --text_columns review. They override\n"
      "what the model's report.json or config.json says. docs/cli.md has the rules.",
      inference_keys());
}

// A script may well give a flag twice, but no value is ever dropped.
void refuse_conflicting_values(const CLI::App& command) {
  for (const CLI::Option* option : command.get_options()) {
    const CLI::MultiOptionPolicy policy = option->get_multi_option_policy();
    if (policy == CLI::MultiOptionPolicy::Join || option->get_name() == kCompareFlag) continue;
    const std::vector<std::string>& values = option->results();
    const auto one = std::ranges::adjacent_find(values, std::not_equal_to());
    if (one == values.end()) continue;
    bad_input("{} takes one value, but is given both {:.200?} and {:.200?}", option->get_name(),
              one[0], one[1]);
  }
}

}  // namespace

Grammar::Grammar(CLI::App& app, Arguments& arguments) : app_(app), arguments_(arguments) {
  app_.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  declare_local_commands();
  group_ = "A cluster";
  declare_server();
  declare_worker();
  declare_backup();
  group_ = "Its clients";
  declare_clients();
}

std::vector<std::string> Grammar::job_keys_of(const CLI::App* command) const {
  return takes_a_job(command) ? job_keys_.at(command) : std::vector<std::string>();
}

void Grammar::declare_local_commands() {
  CLI::App* train = add("train", "Run a job here, and write its output_dir", train_command);
  add_job(train);
  add_devices(train);
  add_network_speed(train, "Default: measured under MPI");
  add_overwrite(train);
  train
      ->add_option_function<std::string>(
          "--time-limit",
          [this](const std::string& text) { arguments_.time_limit = parse_duration(text); },
          "Checkpoint and exit 75 after this long: 90s, 30m, 2h\nor 1:30:00. The same command "
          "again carries on")
      ->type_name("TIME");
  add_json(train,
           "Print report.json, the plan if the job is refused, or\nthe checkpoint if it stops");

  CLI::App* plan = add("plan", "Check a job, and show the memory it would take", plan_command);
  add_job(plan);
  CLI::Option* devices = add_devices(plan);
  devices->description(devices->get_description() + ".\nCards may be named: T4, 4xA10G, H100");
  CLI::Option* compare =
      plan->add_option(kCompareFlag, arguments_.compared_devices,
                       "A list as for --devices. Repeat this for a table of\neach list's layout, "
                       "time and device-hours")
          ->type_name("LIST")
          ->allow_extra_args(false)
          ->take_all()
          ->check([](const std::string& list) {
            return std::string(list.empty() ? "the list is empty" : "");
          });
  add_network_speed(plan, "Default: what such cards usually have");
  CLI::Option* server =
      plan->add_option("--server", arguments_.server, "Plan for this server's workers instead");
  server->type_name("HOST:PORT")->excludes(devices, compare);
  add_credentials(plan);
  for (const char* flag : {"--tls-ca", "--token-file", "--insecure"}) {
    plan->get_option(flag)->needs(server);
  }
  add_json(plan, "Print the plan as JSON");

  add_inference("predict", "Print a line of JSON for each row of a file", predict_command);
  add_inference("evaluate", "Print a model's metrics on a file, as JSON", evaluate_command);
  declare_mine();

  CLI::App* pull = add("pull", "Download a hub model into the cache", pull_command);
  pull->add_option("MODEL", arguments_.model, "A hub id")->type_name("")->required();
  pull->add_option("--model-revision", arguments_.model_revision, "A branch, tag or commit");

  add_json(add("doctor", "Check this machine, and say how to mend it", doctor_command),
           "Print the findings as JSON");
}

CLI::App* Grammar::add(const char* name, const char* summary, Command run) {
  CLI::App* command = app_.add_subcommand(name, summary)->group(group_)->footer("");
  return command->callback([this, command, run] {
    refuse_conflicting_values(*command);
    if (network_speed_) arguments_.network = parse_network_speed(*network_speed_);
    command_ = run;
  });
}

CLI::App* Grammar::add_inference(const char* name, const char* summary, Command run) {
  CLI::App* command = add(name, summary, run);
  command->add_option("MODEL", arguments_.model, "A folder or a hub id")->type_name("")->required();
  command->add_option("FILE", arguments_.data_file, "The rows")->type_name("")->required();
  add_devices(command);
  add_json(command, "Also print the plan as JSON if it does not fit");
  command->footer(inference_keys_help);
  job_keys_[command] = inference_keys();
  return command;
}

void Grammar::declare_mine() {
  CLI::App* mine =
      add_inference("mine", "Print each query of a file with hard negatives", mine_command);
  v1::Mining& mining = arguments_.mining;
  const auto add_rank = [&](const char* flag, void (v1::Mining::*set)(int32_t), int least,
                            const char* help) {
    mine->add_option_function<int32_t>(flag, std::bind_front(set, &mining), help)
        ->check(CLI::Range(least, kMostRanks).description(""))
        ->type_name("N");
  };
  add_rank("--num-negatives", &v1::Mining::set_num_negatives, 1, "For each query. Default: 3");
  add_rank("--range-min", &v1::Mining::set_range_min, 0,
           "Pass over so many of the nearest documents that are\nnot positives. Default: 0");
  add_rank("--range-max", &v1::Mining::set_range_max, 1,
           "Look no further than so many. Default: 100 more than\n--range-min");
  const auto add_margin = [&](const char* flags, void (v1::Mining::*set)(double),
                              const char* help) {
    mine->add_option_function<double>(flags, std::bind_front(set, &mining), help)->type_name("X");
  };
  add_margin("--absolute-margin,--margin", &v1::Mining::set_absolute_margin,
             "A negative scores at least this far below the query's\nlowest positive");
  add_margin("--relative-margin", &v1::Mining::set_relative_margin,
             "The same, as a share of that score, such as 0.05");
}

void Grammar::add_job(CLI::App* command) {
  command->add_option("JOB", arguments_.job_file, "A YAML or JSON file; flags alone will also do")
      ->type_name("");
  command->footer(job_keys_help);
  job_keys_[command] = job_key_names();
}

CLI::Option* Grammar::add_devices(CLI::App* command) {
  return command->add_option("--devices", arguments_.devices, kDevicesHelp)
      ->type_name("LIST")
      ->join(',');
}

void Grammar::add_network_speed(CLI::App* command, const std::string& otherwise) {
  command
      ->add_option("--network-speed", network_speed_,
                   "Between machines: 25Gb/s, or 8x400Gb/s for several\nadapters. " + otherwise)
      ->type_name("SPEED");
}

void Grammar::add_overwrite(CLI::App* command) {
  command->add_flag("--overwrite", arguments_.overwrite,
                    "Replace what another job left in the folder");
}

void Grammar::add_json(CLI::App* command, const char* help) {
  command->add_flag("--json", arguments_.json, help);
}

}  // namespace berth
