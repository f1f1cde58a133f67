#include "cli/grammar.h"

#include <algorithm>
#include <functional>

#include "cli/duration.h"
#include "cli/inference_job.h"
#include "engine/devices/links.h"
#include "engine/tasks/search/mining.h"

namespace berth {
namespace {

constexpr const char* kDevicesHelp =
    "A list of [Nx]KIND[@SIZE], as in cuda, cuda:1@8GiB or\n"
    "2xcpu@512MiB. Default: every GPU, or else the CPU";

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
    if (policy == CLI::MultiOptionPolicy::Join || policy == CLI::MultiOptionPolicy::TakeAll)
      continue;
    const std::vector<std::string>& values = option->results();
    const auto one = std::ranges::adjacent_find(values, std::not_equal_to());
    if (one == values.end()) continue;
    bad_input("{} takes one value, but is given both {:.200?} and {:.200?}", option->get_name(),
              one[0], one[1]);
  }
}

// One or more, with no flag.
CLI::Option* add_words(CLI::App* command, const char* name, std::vector<std::string>& words,
                       const char* help) {
  const auto keep = [command, name, &words](const std::string&) {
    words = command->get_option(name)->results();
  };
  return command->add_option_function<std::string>(name, keep, help)
      ->option_text("...")
      ->expected(1, -1)
      ->allow_extra_args()
      ->join();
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
  CLI::App* train = add("train", "Run a job, and write its output_dir", train_command);
  add_job(train);
  CLI::Option* own_devices = add_devices(train);
  add_network_speed(train, "Default: measured under MPI");
  add_overwrite(train);
  CLI::Option* time_limit = add_time_limit(train);
  add_optional_server(train, "Run it on this server instead, and fetch the result")
      ->excludes(own_devices, time_limit, train->get_option("--network-speed"));
  add_json(train,
           "Print report.json, the plan if the job is refused, or\nthe checkpoint if it stops");

  CLI::App* plan = add("plan", "Check a job, and show the memory it would take", plan_command);
  add_job(plan);
  CLI::Option* devices = add_devices(plan);
  devices->description(devices->get_description() + ".\nCards may be named: T4, 4xA10G, H100");
  CLI::Option* compare =
      plan->add_option("--compare", arguments_.compared_devices,
                       "A list as for --devices. Repeat this for a table of\neach list's layout, "
                       "time and device-hours")
          ->type_name("LIST")
          ->allow_extra_args(false)
          ->take_all()
          ->check([](const std::string& list) {
            return std::string(list.empty() ? "the list is empty" : "");
          });
  add_network_speed(plan, "Default: what such cards usually have");
  add_optional_server(plan, "Plan for this server's workers instead")->excludes(devices, compare);
  add_json(plan, "Print the plan as JSON");

  add_output(add_inference("predict", "Print a prediction for each row of a file", predict_command),
             "Write this file instead: CSV if it is named .csv");
  add_inference("evaluate", "Print a model's scores on a file, and each class's", evaluate_command)
      ->get_option("--json")
      ->description("Print JSON even to a terminal, and the plan if it does\nnot fit");
  declare_mine();
  declare_comparisons();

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
  command->add_option("MODEL", arguments_.model, "A folder, a hub id or a finished job's id")
      ->type_name("")
      ->required();
  add_words(
      command, "FILE", arguments_.data_files,
      "The rows: files, a glob, a folder, or - for standard\ninput. Or else give --dataset_name");
  CLI::Option* devices = add_devices(command);
  add_optional_server(command, "Run it as a job on this server instead")->excludes(devices);
  add_json(command, "Also print the plan as JSON if it does not fit");
  command->footer(inference_keys_help);
  job_keys_[command] = inference_keys();
  return command;
}

void Grammar::declare_mine() {
  CLI::App* mine =
      add_inference("mine", "Print each query of a file with hard negatives", mine_command);
  add_output(mine, "Write this file instead");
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

void Grammar::declare_comparisons() {
  constexpr const char* kMetricHelp =
      "What to rank by. Default: metric_for_best_model, or\nelse the task's main one, such as f1";
  CLI::App* sweep = add("sweep", "Run a job with several settings, and rank them", sweep_command);
  add_job(sweep);
  sweep
      ->add_option(
          "--vary", arguments_.varied,
          "A key's values, as in learning_rate=2e-5,5e-5. Repeat\nthis for every combination")
      ->type_name("KEY=A,B")
      ->allow_extra_args(false)
      ->take_all()
      ->required();
  sweep->add_option("--metric", arguments_.metric, kMetricHelp)->type_name("NAME");
  CLI::Option* devices = add_devices(sweep);
  CLI::Option* time_limit = add_time_limit(sweep);
  add_overwrite(sweep);
  add_output(sweep, "The page. Default: compare.html in output_dir");
  add_optional_server(sweep, "Run them as jobs on this server instead")
      ->excludes(devices, time_limit, sweep->get_option("--overwrite"));
  add_json(sweep, "Print the ranking and the runs as JSON");

  CLI::App* compare =
      add_client("compare", "Rank finished runs, and draw their curves", compare_command);
  add_words(compare, "RUN", arguments_.compared_runs,
            "Output folders, folders of those, or jobs' ids")
      ->required();
  compare->add_option("--metric", arguments_.metric, kMetricHelp)->type_name("NAME");
  add_output(compare, "The page. Default: compare.html");
  add_json(compare, "Print the ranking and the runs as JSON");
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

// For a command that uses no server unless it is given this flag.
CLI::Option* Grammar::add_optional_server(CLI::App* command, const char* help) {
  CLI::Option* server =
      command->add_option("--server", arguments_.server, help)->type_name("HOST:PORT");
  add_credentials(command);
  for (const char* flag : {"--tls-ca", "--token-file", "--insecure"}) {
    command->get_option(flag)->needs(server);
  }
  return server;
}

CLI::Option* Grammar::add_time_limit(CLI::App* command) {
  return command
      ->add_option_function<std::string>(
          "--time-limit",
          [this](const std::string& text) { arguments_.time_limit = parse_duration(text); },
          "Checkpoint and exit 75 after this long: 90s, 30m, 2h\nor 1:30:00. The same command "
          "again carries on")
      ->type_name("TIME");
}

void Grammar::add_output(CLI::App* command, const char* help) {
  command->add_option("-o,--output", arguments_.output, help)->type_name("FILE");
}

void Grammar::add_overwrite(CLI::App* command) {
  command->add_flag("--overwrite", arguments_.overwrite,
                    "Replace what another job left in the folder");
}

void Grammar::add_json(CLI::App* command, const char* help) {
  command->add_flag("--json", arguments_.json, help);
}

}  // namespace berth
