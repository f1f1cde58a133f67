#pragma once

#include <chrono>
#include <exception>
#include <optional>
#include <string>
#include <vector>

#include "cli/service_log.h"
#include "client/address.h"
#include "client/client.h"
#include "common/error.h"
#include "coordinator/coordinator.h"
#include "engine/job/job_file.h"
#include "server/server.h"
#include "worker/worker.h"

namespace berth {

// The command line. Each command reads the part that Grammar has declared for it.
struct Arguments {
  std::string job_file;
  JobFlags job_flags;
  std::string devices;
  std::vector<std::string> compared_devices;
  std::optional<v1::Link> network;
  std::optional<std::chrono::milliseconds> time_limit;
  // These three are empty unless their flags were given.
  std::string server;
  std::string tls_ca;
  std::string token_file;
  Patience patience;
  std::string listen = kDefaultAddress;
  std::optional<Address> metrics_listen;
  LogFormat log_format = LogFormat::kText;
  std::string state_dir;
  std::string tls_cert;
  std::string tls_key;
  std::string tokens_file;
  // The limits and deadlines that flags set. The commands fill in the rest.
  CoordinatorOptions coordinator;
  ServerOptions front;
  WorkerOptions agent;
  std::string cache_size = "20GiB";
  std::string worker;
  std::string idempotency_key;
  // Each is an id, its first digits or a run_name. The second is for commands that take several.
  std::string job_id;
  std::vector<std::string> job_ids;
  v1::ListJobsRequest job_filter;
  std::string folder;
  std::string model;
  std::string model_revision;
  std::vector<std::string> data_files;
  std::string output;  // A file to write in place of standard output, or a page.
  std::vector<std::string> varied;
  std::vector<std::string> compared_runs;
  std::string metric;
  v1::Mining mining;
  bool metrics_names = false;
  bool json = false;
  bool overwrite = false;
  bool insecure = false;
  bool follow = false;
  bool shared = false;
  bool undo = false;
  bool wait = false;
  // Why the command line makes no sense, for `berth train` under MPI. The rest is then unset.
  std::exception_ptr misuse;
};

// Each returns on success, and otherwise throws the Error that decides the exit code.
void train_command(const Arguments& arguments);
void plan_command(const Arguments& arguments);
void predict_command(const Arguments& arguments);
void evaluate_command(const Arguments& arguments);
void mine_command(const Arguments& arguments);
void sweep_command(const Arguments& arguments);
void compare_command(const Arguments& arguments);
void pull_command(const Arguments& arguments);
void doctor_command(const Arguments& arguments);

void server_command(const Arguments& arguments);
void worker_command(const Arguments& arguments);
void backup_command(const Arguments& arguments);

void submit_command(const Arguments& arguments);
void watch_command(const Arguments& arguments);
void status_command(const Arguments& arguments);
void logs_command(const Arguments& arguments);
void fetch_command(const Arguments& arguments);
void cancel_command(const Arguments& arguments);
void retry_command(const Arguments& arguments);
void share_command(const Arguments& arguments);
void delete_command(const Arguments& arguments);
void jobs_command(const Arguments& arguments);
void workers_command(const Arguments& arguments);
void drain_command(const Arguments& arguments);

// `berth plan --server`.
v1::Plan plan_on_server(const Arguments& arguments);
// `berth train --server`. Returns the output folder.
fs::path train_on_server(const Arguments& arguments);

}  // namespace berth
