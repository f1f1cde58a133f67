// The flags of a server's clients.

#include <fmt/format.h>

#include <locale>

#include "cli/grammar.h"
#include "common/text.h"

namespace berth {
namespace {

constexpr const char* kJobIdHelp = "A job's id, 4 or more of its first digits, or its\nrun_name";

v1::JobState parse_state(const std::string& name) {
  std::string full_name = "JOB_STATE_" + name;
  for (char& letter : full_name) letter = std::toupper(letter, std::locale::classic());
  v1::JobState state = v1::JOB_STATE_UNSPECIFIED;
  if (!v1::JobState_Parse(full_name, &state) || state == v1::JOB_STATE_UNSPECIFIED) {
    bad_input("{:.40?} is not a state: write queued, running, succeeded, failed or cancelled",
              name);
  }
  return state;
}

}  // namespace

void Grammar::declare_clients() {
  CLI::App* submit = add_client("submit", "Upload a job, and print its id", submit_command);
  add_job(submit);
  submit->add_option("--idempotency-key", arguments_.idempotency_key,
                     "Submitting again with this key gives the same job");
  submit->add_flag("--shared", arguments_.shared, "Share it, as `berth share` does");
  add_json(submit, "Print the job, or the plan if it is refused");

  CLI::App* watch = add_client("watch", "Follow a job, and exit as it ends", watch_command);
  add_job_id(watch);
  add_json(watch, "Print each event as a line of JSON");

  CLI::App* status = add_client("status", "Show a job's state", status_command);
  add_job_id(status);
  add_json(status, "Print the job as JSON");

  CLI::App* logs = add_client("logs", "Print what a job's processes wrote", logs_command);
  add_job_id(logs);
  logs->add_flag("-f,--follow", arguments_.follow, "Carry on until the job ends");
  add_json(logs, "Print each line as JSON");

  CLI::App* fetch =
      add_client("fetch", "Download a job's model, or else its checkpoint", fetch_command);
  add_job_id(fetch);
  fetch->add_option("DIR", arguments_.folder, "The folder to write")->type_name("")->required();
  add_overwrite(fetch);

  add_job_ids(add_client("cancel", "Stop jobs, and keep their checkpoints", cancel_command));

  CLI::App* retry =
      add_client("retry", "Carry on a failed or cancelled job, as a new one", retry_command);
  add_job_id(retry);
  retry->add_option("--idempotency-key", arguments_.idempotency_key,
                    "Retrying again with this key gives the same job");
  add_json(retry, "Print the new job as JSON");

  CLI::App* share =
      add_client("share", "Let every user read a job, though not its data", share_command);
  add_job_id(share);
  share->add_flag("--undo", arguments_.undo, "Make it private again");

  add_job_ids(add_client("delete", "Forget ended jobs, and their files", delete_command));

  CLI::App* jobs = add_client("jobs", "List the jobs, newest first", jobs_command);
  add_job_filters(jobs);
  add_json(jobs, "Print JSON");

  add_json(add_client("workers", "List the workers' devices", workers_command), "Print JSON");

  CLI::App* drain =
      add_client("drain", "Move a worker's jobs away, and give it no more", drain_command);
  drain->add_option("WORKER", arguments_.worker, "Its id, or its machine's name")
      ->type_name("")
      ->transform([](const std::string& name) { return printable(name); })
      ->required();
  CLI::Option* undo =
      drain->add_flag("--undo", arguments_.undo, "Let it take jobs again, even if it is set aside");
  drain->add_flag("--wait", arguments_.wait, "Return only once it has no job")->excludes(undo);
  add_json(drain, "Print JSON");
}

CLI::App* Grammar::add_client(const char* name, const char* summary, Command run) {
  CLI::App* command = add(name, summary, run);
  command
      ->add_option("--server", arguments_.server,
                   fmt::format("Default: $BERTH_SERVER, or else {}", kDefaultAddress))
      ->type_name("HOST:PORT");
  add_credentials(command);
  return command;
}

void Grammar::add_credentials(CLI::App* command) {
  add_file(command, "--tls-ca", arguments_.tls_ca,
           "Use TLS, and trust this PEM certificate.\nDefault: $BERTH_TLS_CA");
  add_file(command, "--token-file", arguments_.token_file,
           "Send the token in this file.\nDefault: $BERTH_TOKEN_FILE");
  command->add_flag("--insecure", arguments_.insecure, "Send it beyond loopback without TLS");
  // Not listed. The usual complaint about an unknown flag would repeat the token.
  const auto refuse = [](const std::string&) {
    bad_input("a server's token is read from --token-file, and the hub's from HF_TOKEN");
  };
  command->add_option_function<std::string>("--token", refuse)->group("");
}

void Grammar::add_job_id(CLI::App* command) {
  command->add_option("ID", arguments_.job_id, kJobIdHelp)
      ->type_name("")
      ->transform([](const std::string& id) { return printable(id); })
      ->required();
}

void Grammar::add_job_ids(CLI::App* command) {
  // CLI11 would read "[a,b]" as the two words a and b, which may name other jobs. This shows it to
  // the check first.
  command->validate_positionals();
  const auto refuse_brackets = [](const std::string& word) {
    if (word.starts_with('[') && word.ends_with(']')) {
      bad_input("{:.200?} looks like a list; give each job's id as a word of its own", word);
    }
    return std::string();
  };
  const auto keep = [this, command](const std::string&) {
    for (const std::string& id : command->get_option("ID")->results()) {
      arguments_.job_ids.push_back(printable(id));
    }
  };
  command->add_option_function<std::string>("ID", keep, kJobIdHelp)
      ->option_text("(required)")
      ->expected(1, -1)
      ->allow_extra_args()
      ->join()
      ->check(refuse_brackets)
      ->required();
}

void Grammar::add_job_filters(CLI::App* command) {
  v1::ListJobsRequest& filter = arguments_.job_filter;
  command
      ->add_option_function<std::string>(
          "--state",
          [&filter](const std::string& list) {
            for (const std::string& name : CLI::detail::split(list, ',')) {
              filter.add_states(parse_state(name));
            }
          },
          "Only those in these states, as in queued,running")
      ->type_name("LIST")
      ->join(',');
  command
      ->add_option_function<std::string>(
          "--owner", [&filter](const std::string& name) { filter.set_owner(printable(name)); },
          "Only those of this user")
      ->type_name("NAME");
  command
      ->add_option_function<std::string>(
          "--run-name",
          [&filter](const std::string& name) { filter.set_run_name(printable(name)); },
          "Only those with this run_name")
      ->type_name("NAME");
}

}  // namespace berth
