#include "cli/command_line.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <set>

#include "cli/completion.h"
#include "cli/grammar.h"
#include "common/error.h"
#include "launch/mpi_launch.h"

namespace berth {
namespace {

constexpr const char* kOverview =
    R"(Fine-tunes BERT-family and GPT-2 models on the devices you have.

  berth train job.yaml
  berth plan job.yaml --devices 4xA10G
  berth predict out reviews.csv
)";

constexpr const char* kExitCodes = R"(`berth COMMAND --help` explains each command.
Exit codes: 0 done, 2 bad input, 3 does not fit, 75 stopped with a checkpoint,
1 anything else.)";

// Whether `word`, which follows a job's flag, is that flag's value. A switch may stand alone.
bool is_value_of(const JobKey* key, const std::string& word) {
  static const std::set<std::string> kTruths = {"true", "false", "yes", "no",
                                                "on",   "off",   "1",   "0"};
  if (key != nullptr && key->is_boolean) return kTruths.contains(CLI::detail::to_lower(word));
  return !word.starts_with("--");
}

// Respells the command's own flags with `-`, as they were declared. If it takes a job, all other
// flags are moved to `job_flags`, since read_job knows best what to say about a wrong one.
std::vector<std::string> sort_flags(const std::vector<std::string>& words, const CLI::App& command,
                                    JobFlags* job_flags) {
  const std::vector<JobKey> keys = job_keys();
  std::vector<std::string> kept;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == "--") {
      kept.insert(kept.end(), word, words.end());
      break;
    }
    if (!word->starts_with("--")) {
      kept.push_back(*word);
      continue;
    }
    const size_t equals = std::min(word->find('='), word->size());
    std::string flag = word->substr(0, equals);
    std::replace(flag.begin(), flag.end(), '_', '-');
    if (job_flags == nullptr || command.get_option_no_throw(flag) != nullptr) {
      if (equals + 1 == word->size()) bad_input("{} needs a value", flag);
      kept.push_back(flag + word->substr(equals));
      continue;
    }

    std::string name = flag.substr(2);
    std::replace(name.begin(), name.end(), '-', '_');
    const auto known =
        std::find_if(keys.begin(), keys.end(), [&](const JobKey& key) { return key.name == name; });
    const JobKey* key = known == keys.end() ? nullptr : &*known;
    if (equals < word->size()) {
      job_flags->emplace_back(name, word->substr(equals + 1));
    } else if (word + 1 != words.end() && is_value_of(key, word[1])) {
      job_flags->emplace_back(name, *++word);
    } else if (key == nullptr || key->is_boolean) {
      job_flags->emplace_back(name, "true");
    } else {
      bad_input("{} needs a value", *word);
    }
  }
  return kept;
}

// Null if the words asked for help or completions, which have then been printed.
Grammar::Command parse_command_line(std::vector<std::string> words, Arguments& arguments) {
  CLI::App app(kOverview, "berth");
  Grammar grammar(app, arguments);
  app.set_version_flag("--version", "berth " BERTH_VERSION, "Print the version and exit");
  app.footer(kExitCodes);
  app.require_subcommand(1, 1);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.get_formatter()->label("REQUIRED", "(required)");

  if (words.empty()) bad_input("no command was given\n\n{}", app.help());
  if (words.front() == kCompleteSubcommand) {
    print_completions(app, grammar, std::span(words).subspan(1));
    return nullptr;
  }
  if (words.front() == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  std::string help_flag = "berth --help";
  if (const std::string name = words.front(); !name.starts_with('-')) {
    const auto named =
        app.get_subcommands([&](CLI::App* entry) { return entry->check_name(name); });
    if (named.empty()) bad_input("there is no command \"{}\"; see `{}`", name, help_flag);
    const CLI::App* command = named.front();
    words =
        sort_flags(words, *command, grammar.takes_a_job(command) ? &arguments.job_flags : nullptr);
    help_flag = fmt::format("berth {} --help", name);
  }
  try {
    std::reverse(words.begin(), words.end());  // CLI11 reads from the back.
    app.parse(words);
  } catch (const CLI::Success& request) {
    app.exit(request);
  } catch (const CLI::ParseError& error) {
    bad_input("{}; see `{}`", error.what(), help_flag);
  }
  return grammar.command();
}

}  // namespace

void run_callers_request(const v1::CallerRequest& request) {
  Arguments arguments;
  for (const v1::CallerKey& key : request.keys()) {
    arguments.job_flags.emplace_back(key.name(), key.value());
  }
  Patience& patience = arguments.patience;
  if (request.has_patience_seconds()) {
    constexpr double kYear = 365.0 * 24 * 3600;
    patience.after_contact = std::chrono::milliseconds(
        std::llround(1000 * std::clamp(request.patience_seconds(), 0.0, kYear)));
  }
  if (request.server_has_answered()) patience.at_first = patience.after_contact;
  const std::vector<std::string> words(request.words().begin(), request.words().end());
  if (const Grammar::Command command = parse_command_line(words, arguments)) command(arguments);
}

void run_command_line(const std::vector<std::string>& words) {
  Arguments arguments;
  Grammar::Command command = nullptr;
  try {
    command = parse_command_line(words, arguments);
  } catch (const Error&) {
    if (words.empty() || words.front() != "train" || !find_mpi_launch()) throw;
    // The other processes may have the same fault, or may be waiting for this one. Joining them
    // gets it told once, and ends them all.
    return train_command({.misuse = std::current_exception()});
  }
  if (command != nullptr) command(arguments);
}

}  // namespace berth
