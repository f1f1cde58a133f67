// The flags of the server, the worker and `berth backup`.

#include <fmt/format.h>

#include <charconv>

#include "cli/duration.h"
#include "cli/grammar.h"

namespace berth {
namespace {

void add_time(CLI::App* command, const char* flag, std::chrono::milliseconds& time,
              const char* help) {
  command
      ->add_option_function<std::string>(
          flag, [&time](const std::string& text) { time = parse_duration(text); }, help)
      ->type_name("TIME")
      ->default_str(fmt::format("{}s", std::chrono::ceil<std::chrono::seconds>(time).count()));
}

template <typename Count>
void add_limit(CLI::App* command, const char* flag, Count& limit, const char* help) {
  command->add_option(flag, limit, help)
      ->type_name("N")
      ->check(CLI::Range(1, 1'000'000).description(""))
      ->capture_default_str();
}

// Returns the fraction.
double parse_percent(std::string_view text) {
  double percent = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), percent);
  const bool in_range = percent > 0 && percent <= 100;
  if (error != std::errc() || std::string_view(end, text.end()) != "%" || !in_range) {
    bad_input("{:.40?} is not a share: write it as in 25%, above 0% and up to 100%", text);
  }
  return percent / 100;
}

void add_monitoring(CLI::App* command, Arguments& arguments) {
  command
      ->add_option_function<std::string>(
          "--metrics-listen",
          [&arguments](const std::string& text) { arguments.metrics_listen = parse_address(text); },
          "Serve /metrics, /healthz and /readyz here, as plain\nHTTP that needs no token")
      ->type_name("HOST:PORT");
  command
      ->add_option_function<std::string>(
          "--log-format",
          [&arguments](const std::string& name) {
            arguments.log_format = name == "json" ? LogFormat::kJson : LogFormat::kText;
          },
          "Of the log on standard error: text or json")
      ->type_name("FORMAT")
      ->check(CLI::IsMember({"text", "json"}).description(""))
      ->default_str("text");
}

}  // namespace

void Grammar::declare_server() {
  CLI::App* server = add("server", "Run the coordinator", server_command);
  server->add_option("--listen", arguments_.listen, "Port 0 takes any free port")
      ->type_name("HOST:PORT")
      ->capture_default_str();
  add_state_dir(server, "Where jobs and their files are kept");
  CLI::Option* certificate =
      add_file(server, "--tls-cert", arguments_.tls_cert, "Serve TLS with this PEM certificate");
  CLI::Option* key = add_file(server, "--tls-key", arguments_.tls_key, "Its private key");
  certificate->needs(key);
  key->needs(certificate);
  add_file(server, "--tokens-file", arguments_.tokens_file,
           "Who may call: lines of NAME ROLE TOKEN. The roles\nare worker, user and admin. A "
           "user's line may end\n"
           "in the highest priority allowed");
  server->add_flag(
      "--insecure", arguments_.insecure,
      "Listen beyond loopback without TLS. With no\n--tokens-file, let anyone do anything");
  add_monitoring(server, arguments_);
  server->add_flag("--metrics-names", arguments_.metrics_names,
                   "Let the metrics name users and runs");

  CoordinatorOptions& options = arguments_.coordinator;
  add_time(server, "--lease", options.lease, "How long a worker may be silent");
  add_time(server, "--stall-timeout", options.stall_timeout, "How long a job may show no progress");
  add_time(server, "--halt-timeout", options.halt_timeout,
           "How long a job may take to checkpoint and make way");
  add_time(server, "--artifact-grace", options.artifact_grace,
           "How long a file that no job uses is kept");
  server
      ->add_option_function<std::string>(
          "--user-disk-share",
          [&options](const std::string& text) { options.user_disk_share = parse_percent(text); },
          "Of the state folder's disk, what one user may fill")
      ->type_name("PERCENT")
      ->default_str(fmt::format("{:g}%", 100 * options.user_disk_share));
  add_limit(server, "--max-queued-jobs", options.max_queued_jobs, "Jobs that may wait");
  add_limit(server, "--max-workers", options.max_workers, "Workers that may be registered");
  add_limit(server, "--max-watchers", options.max_watchers, "Open watches and followed logs");
  add_limit(server, "--max-transfers", arguments_.front.max_transfers,
            "Uploads, downloads and submissions at a time");
  int64_t& file_bytes = arguments_.front.uploads.file_bytes;
  server
      ->add_option_function<std::string>(
          "--max-file-size",
          [&file_bytes](const std::string& text) {
            file_bytes = parse_bytes(text);
            if (file_bytes > kMaxArtifactBytes) {
              bad_input("--max-file-size is at most {}", format_bytes(kMaxArtifactBytes));
            }
          },
          "Of any upload, a checkpoint's files included")
      ->type_name("SIZE")
      ->default_str(fmt::format("{}GiB", file_bytes / kGiB));
}

void Grammar::declare_worker() {
  CLI::App* worker = add_client("worker", "Offer this machine's devices", worker_command);
  add_state_dir(worker, "Where files are cached");
  add_devices(worker);
  add_network_speed(worker, "Default: measured, or by its RDMA ports");
  worker->add_option("--cache-size", arguments_.cache_size, "What the cache keeps between jobs")
      ->type_name("SIZE")
      ->capture_default_str();
  WorkerOptions& options = arguments_.agent;
  worker->add_option("--pool", options.pool, "A name by which jobs can ask for this worker")
      ->type_name("NAME");
  worker
      ->add_option("--advertise-address", options.advertised_address,
                   "This machine's IP address or name, at which other\nworkers reach its ranks")
      ->type_name("ADDRESS");
  add_time(worker, "--rank-timeout", options.rank_timeout, "How long a rank may be frozen");
  add_time(worker, "--stop-timeout", options.stop_timeout,
           "How long jobs may take to checkpoint after SIGTERM");
  add_monitoring(worker, arguments_);
}

void Grammar::declare_backup() {
  CLI::App* backup = add("backup", "Copy a server's state, even while it runs", backup_command);
  backup->add_option("STATE_DIR", arguments_.state_dir, "The server's --state-dir")
      ->type_name("")
      ->required();
  backup->add_option("TO_DIR", arguments_.folder, "A new folder, or an earlier backup to update")
      ->type_name("")
      ->required();
}

// An empty name, as from a variable that is not set, must not quietly turn a safeguard off.
CLI::Option* Grammar::add_file(CLI::App* command, const char* flag, std::string& path,
                               const char* help) {
  return command->add_option(flag, path, help)
      ->type_name("FILE")
      ->check([](const std::string& name) {
        return std::string(name.empty() ? "the file's name is empty" : "");
      });
}

void Grammar::add_state_dir(CLI::App* command, const char* help) {
  command->add_option("--state-dir", arguments_.state_dir, help)->type_name("DIR")->required();
}

}  // namespace berth
