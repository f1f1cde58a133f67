#pragma once

#include <CLI/CLI.hpp>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/commands.h"

namespace berth {

// Declares the commands, and stores what is parsed in `arguments`.
class Grammar {
 public:
  using Command = void (*)(const Arguments&);

  Grammar(CLI::App& app, Arguments& arguments);

  bool takes_a_job(const CLI::App* command) const { return job_keys_.contains(command); }
  // The keys of a job that are flags of this command.
  std::vector<std::string> job_keys_of(const CLI::App* command) const;

  // The command that was named, once parsing has succeeded.
  Command command() const { return command_; }

 private:
  void declare_local_commands();
  CLI::App* add(const char* name, const char* summary, Command run);
  void declare_mine();
  void declare_comparisons();
  CLI::App* add_inference(const char* name, const char* summary, Command run);
  void add_job(CLI::App* command);
  CLI::Option* add_devices(CLI::App* command);
  void add_network_speed(CLI::App* command, const std::string& otherwise);
  CLI::Option* add_optional_server(CLI::App* command, const char* help);
  CLI::Option* add_time_limit(CLI::App* command);
  void add_output(CLI::App* command, const char* help);
  void add_overwrite(CLI::App* command);
  void add_json(CLI::App* command, const char* help);

  // These are in service_grammar.cc.
  void declare_server();
  void declare_worker();
  void declare_backup();
  void add_state_dir(CLI::App* command, const char* help);
  static CLI::Option* add_file(CLI::App* command, const char* flag, std::string& path,
                               const char* help);

  // These are in client_grammar.cc.
  void declare_clients();
  CLI::App* add_client(const char* name, const char* summary, Command run);
  void add_credentials(CLI::App* command);
  void add_job_id(CLI::App* command);
  void add_job_ids(CLI::App* command);
  void add_job_filters(CLI::App* command);

  CLI::App& app_;
  Arguments& arguments_;
  Command command_ = nullptr;
  std::optional<std::string> network_speed_;
  const char* group_ = "On this machine";
  std::map<const CLI::App*, std::vector<std::string>> job_keys_;
};

}  // namespace berth
