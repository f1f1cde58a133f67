// The flags of a server's clients.

#include <fmt/format.h>

#include "cli/grammar.h"
#include "common/text.h"

namespace berth {

void Grammar::declare_clients() {
  CLI::App* submit = add_client("submit", "Upload a job, and print its id", submit_command);
  add_job(submit);
  submit->add_option("--idempotency-key", arguments_.idempotency_key,
                     "Submitting again with this key gives the same job");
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

  CLI::App* fetch = add_client("fetch", "Download a finished job's model", fetch_command);
  add_job_id(fetch);
  fetch->add_option("DIR", arguments_.folder, "The folder to write")->type_name("")->required();
  add_overwrite(fetch);

  add_job_id(add_client("cancel", "Stop a job for good", cancel_command));
  add_job_id(add_client("delete", "Forget an ended job, and its files", delete_command));
  add_json(add_client("jobs", "List the jobs, newest first", jobs_command), "Print JSON");
  add_json(add_client("workers", "List the workers' devices", workers_command), "Print JSON");

  CLI::App* drain =
      add_client("drain", "Move a worker's jobs away, and give it no more", drain_command);
  drain->add_option("WORKER", arguments_.worker, "Its id, or its machine's name")
      ->type_name("")
      ->transform([](const std::string& name) { return printable(name); })
      ->required();
  CLI::Option* undo = drain->add_flag("--undo", arguments_.undo, "Let it take jobs again");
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
  command->add_option("ID", arguments_.job_id, "As `berth submit` printed it")
      ->type_name("")
      ->transform([](const std::string& id) { return printable(id); })
      ->required();
}

}  // namespace berth
