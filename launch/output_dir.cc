#include "launch/output_dir.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <sstream>
#include <vector>

#include "common/artifact_store.h"
#include "common/disk.h"
#include "common/error.h"
#include "common/job_data.h"
#include "common/sha256.h"
#include "common/text.h"
#include "engine/hf/folder.h"
#include "engine/report/files.h"
#include "launch/result_files.h"

namespace berth {
namespace {

using nlohmann::ordered_json;

constexpr const char* kStagingPrefix = ".berth-";
// Lists the old result's files and the new one's while they change places, so that after a crash
// they are known as ours. 0.4.0 left it empty, which stands for every name that a result may have.
constexpr const char* kPublishingMark = ".berth-publishing";
// Holds the SHA-256 of the report whose result an unfinished job was told to overwrite.
constexpr const char* kReplacingMark = ".berth-replacing";

// Where the model card goes if the folder has a README.md of its owner's.
constexpr const char* kCardBesideReadme = "MODEL_CARD.md";

// Every name that a result in `folder` may have, the report first.
std::vector<std::string> result_names(const fs::path& folder) {
  std::vector<std::string> names = {kReportName,     kReportPage, kMetricsLog,
                                    kEvaluationsLog, kConfigFile, kWeightsFile};
  names.insert(names.end(), kTokenizerFiles.begin(), kTokenizerFiles.end());
  names.insert(names.end(), kSentenceFiles.begin(), kSentenceFiles.end());
  std::ranges::copy(side_files(folder), std::back_inserter(names));
  std::ranges::copy(dense_files(folder), std::back_inserter(names));
  return names;
}

// Every name that the adapter of a result in `folder` may have, or that would change its meaning.
std::vector<std::string> adapter_names(const fs::path& folder) {
  std::vector<std::string> names = {kAdapterFile, kAdapterWeightsFile, kAdapterJobFile,
                                    kTrainedConfigFile, kConfigFile};
  names.insert(names.end(), kTokenizerFiles.begin(), kTokenizerFiles.end());
  names.insert(names.end(), kSentenceFiles.begin(), kSentenceFiles.end());
  std::ranges::copy(side_files(folder / kAdapterFolder), std::back_inserter(names));
  std::ranges::copy(dense_files(folder / kAdapterFolder), std::back_inserter(names));
  for (std::string& name : names) name = fs::path(kAdapterFolder) / name;
  return names;
}

bool is_adapters(const std::string& name) { return *fs::path(name).begin() == kAdapterFolder; }

// Unlike fs::exists, this counts a dangling link, and a path that cannot be reached is absent.
bool is_taken(const fs::path& path) {
  std::error_code unreachable;
  return fs::exists(fs::symlink_status(path, unreachable));
}

[[noreturn]] void refuse_to_replace(const fs::path& path) {
  bad_input(
      "{} is not part of a result of berth's, and berth will not replace it; move it, or choose "
      "another folder",
      path.string());
}

void link_or_move(const fs::path& from, const fs::path& to) {
  std::error_code no_links;
  fs::create_hard_link(from, to, no_links);
  if (no_links) fs::rename(from, to);
}

fs::path resolved_folder(const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(fs::absolute(path), error);
  if (error) bad_input("cannot write to {}: {}", path.string(), error.message());
  return real.has_filename() ? real : real.parent_path();
}

}  // namespace

OutputDir::OutputDir(const fs::path& path, bool overwrite)
    : path_(resolved_folder(path)), overwrite_(overwrite) {
  const fs::path folder = nearest_existing_folder();
  if (!fs::is_directory(folder)) {
    bad_input("cannot write to {}: {} is not a folder", path_.string(), folder.string());
  }
  try {
    const TempDir probe(folder, kStagingPrefix);
  } catch (const Error& error) {
    bad_input("cannot write to {}: {}", path_.string(), error.what());
  }
  if (overwrite_ || !report()) refuse_foreign_files();
}

void OutputDir::mark_result_replaceable() const {
  if (!overwrite_ || !report() || is_result_marked()) return;
  write_and_sync(path_ / kReplacingMark, sha256_of_file(path_ / kReportName));
}

void OutputDir::unmark_result() const { fs::remove(path_ / kReplacingMark); }

bool OutputDir::is_result_marked() const {
  return is_taken(path_ / kReplacingMark) && report() &&
         read_file(path_ / kReplacingMark) == sha256_of_file(path_ / kReportName);
}

bool OutputDir::claim() {
  if (overwrite_ || !report()) return true;
  if (!is_result_marked()) return false;
  overwrite_ = true;
  refuse_foreign_files();
  return true;
}

std::optional<ordered_json> OutputDir::report() const { return read_report(path_); }

void OutputDir::tidy() const {
  fs::remove(path_ / kPublishingMark);
  if (!is_result_marked()) unmark_result();
}

void OutputDir::protect(const fs::path& input) const {
  if (!is_taken(input)) return;
  const fs::path direct = fs::canonical(fs::absolute(input).parent_path()) / input.filename();
  for (const std::string& name : replaced_names(/*with_adapter=*/false)) {
    if (path_ / name == direct || path_ / name == fs::weakly_canonical(input)) {
      bad_input("the result would replace {}, an input of this job; choose another output_dir",
                (path_ / name).string());
    }
  }
}

void OutputDir::require_place_for(const std::string& name) const {
  if (is_taken(path_ / name) && !own_files().contains(name)) refuse_to_replace(path_ / name);
}

void OutputDir::require_room(int64_t bytes) const {
  require_disk_room(nearest_existing_folder(), bytes);
}

void OutputDir::write(const google::protobuf::RepeatedPtrField<v1::Artifact>& files,
                      const Fetch& fetch) const {
  if (std::ranges::any_of(files, is_adapters, &v1::Artifact::name)) require_place_for_adapter();
  const TempDir staging(nearest_existing_folder(), kStagingPrefix);
  const fs::path staged = staging.path() / "result";
  fs::create_directory(staged);
  for (const v1::Artifact& file : files) {
    fetch(file, make_place_for(staged, file.name()));
  }
  adopt(staged);
}

void OutputDir::adopt(const fs::path& staged) const {
  for (const std::string& name : artifact_names_in(staged)) File::open(staged / name).sync();
  try {
    publish(staged);
  } catch (const std::exception& error) {
    if (is_disk_full(error)) throw;
    // The folder changed while the job ran. That must not cost the user the trained model.
    const fs::path kept = nearest_existing_folder() / ("berth-result-" + random_hex(6));
    rename_durably(staged, kept);
    fail(ErrorKind::kSystem, "{}. The result is in {} instead", error.what(), kept.string());
  }
}

fs::path OutputDir::nearest_existing_folder() const {
  fs::path folder = path_;
  while (!is_taken(folder) && folder.has_relative_path()) folder = folder.parent_path();
  return folder;
}

std::set<std::string> OutputDir::own_files() const {
  std::set<std::string> names;
  if (const std::optional<ordered_json> held = report()) names = files_of_result(*held);
  if (is_taken(path_ / kPublishingMark)) {
    const std::string listed = read_file(path_ / kPublishingMark);
    if (listed.empty()) std::ranges::copy(result_names(path_), std::inserter(names, names.end()));
    std::istringstream lines(listed);
    for (std::string name; std::getline(lines, name);) names.insert(name);
  }
  return names;
}

std::vector<std::string> OutputDir::replaced_names(bool with_adapter) const {
  std::vector<std::string> names = result_names(path_);
  const std::set<std::string> ours = own_files();
  std::ranges::copy_if(
      adapter_names(path_), std::back_inserter(names),
      [&](const std::string& name) { return with_adapter || ours.contains(name); });
  std::ranges::copy_if(ours, std::back_inserter(names), is_predictions_file);
  return names;
}

void OutputDir::refuse_foreign_files(bool with_adapter) const {
  const std::set<std::string> ours = own_files();
  for (const std::string& name : replaced_names(with_adapter)) {
    // Through a link in place of a subfolder, files elsewhere would be replaced. An inner
    // subfolder's turn comes after that of a file in the outer one.
    const fs::path parent = (path_ / name).parent_path();
    const bool blocked = is_taken(parent) && !fs::is_directory(fs::symlink_status(parent));
    if (blocked ||
        (is_taken(path_ / name) && (!ours.contains(name) || fs::is_directory(path_ / name)))) {
      refuse_to_replace(blocked ? parent : path_ / name);
    }
  }
}

std::string OutputDir::make_place_for_card(const fs::path& card) const {
  const ordered_json old_card =
      report().value_or(ordered_json::object()).value("model_card", ordered_json());
  std::string place;
  for (const char* name : {kCardBesideReadme, kModelCard}) {
    if (std::error_code absent; fs::is_regular_file(fs::symlink_status(path_ / name, absent))) {
      const std::string hash = sha256_of_file(path_ / name);
      // The new one may be there already, from a write that was cut short.
      if (old_card == hash || (is_taken(card) && hash == sha256_of_file(card)))
        fs::remove(path_ / name);
    }
    if (!is_taken(path_ / name) && is_taken(card)) place = name;
  }
  return place;
}

void OutputDir::publish(const fs::path& staged) const {
  if (!is_taken(path_)) {
    fs::create_directories(path_.parent_path());
    return rename_durably(staged, path_);
  }
  std::vector<std::string> names = artifact_names_in(staged);
  std::erase(names, kModelCard);
  const bool with_adapter = std::ranges::any_of(names, is_adapters);
  refuse_foreign_files(with_adapter);
  if (report() && !overwrite_) bad_input("{} now holds another job's result", path_.string());
  const std::vector<std::string> known = replaced_names(with_adapter);
  for (const std::string& name : names) {
    if (is_taken(path_ / name) && std::find(known.begin(), known.end(), name) == known.end()) {
      bad_input("{} is in the way", (path_ / name).string());
    }
  }
  std::set<std::string> ours = own_files();
  ours.insert(names.begin(), names.end());
  const fs::path mark = staged.parent_path() / kPublishingMark;
  write_and_sync(mark, fmt::format("{}\n", fmt::join(ours, "\n")));
  rename_durably(mark, path_ / kPublishingMark);
  const std::string card = make_place_for_card(staged / kModelCard);
  for (const std::string& name : known) fs::remove(path_ / name);
  for (const std::string& name : known) {
    // That fails, as it should, unless the subfolder is empty.
    for (fs::path within = fs::path(name).parent_path(); !within.empty();
         within = within.parent_path()) {
      ::rmdir((path_ / within).c_str());
    }
  }
  std::erase(names, kReportName);
  // With links, the staged result stays whole for as long as it has its report.
  for (const std::string& name : names) link_or_move(staged / name, make_place_for(path_, name));
  if (!card.empty()) link_or_move(staged / kModelCard, path_ / card);
  rename_durably(staged / kReportName, path_ / kReportName);
  tidy();
}

}  // namespace berth
