#include "launch/staged_result.h"

#include <sys/stat.h>
#include <unistd.h>

#include "common/artifact_store.h"
#include "engine/hf/folder.h"
#include "launch/result_files.h"

namespace berth {
namespace {

constexpr const char* kResultPrefix = ".berth-result-";
// In the hidden folder and in the private one: the result, and a link to the other.
constexpr const char* kResultFolder = "result";
constexpr const char* kPartnerLink = "partner";

// It will be removed, so it must be this user's and point back. The output folder may have moved
// since, but a copy of one has no claim on it.
fs::path private_folder_of(const fs::path& hidden) {
  std::error_code absent;
  const fs::path folder = fs::read_symlink(hidden / kPartnerLink, absent);
  struct stat status{};
  if (absent || ::lstat(folder.c_str(), &status) != 0 || status.st_uid != ::geteuid()) return {};
  const fs::path back = fs::read_symlink(folder / kPartnerLink, absent);
  const bool is_partner = S_ISDIR(status.st_mode) && back.filename() == hidden.filename() &&
                          (!fs::exists(back, absent) || fs::equivalent(back, hidden, absent));
  return is_partner ? folder : fs::path();
}

}  // namespace

// The inner folder gets the user's usual permissions, which a TempDir does not.
StagedResult::StagedResult(const fs::path& output_folder)
    : folder_(output_folder, kResultPrefix), path_(folder_.path() / kResultFolder), source_(path_) {
  fs::create_directory(path_);
}

StagedResult::~StagedResult() {
  if (std::error_code absent; is_needed_ && fs::exists(source_ / kReportName, absent)) {
    folder_.keep();
    if (private_folder_) private_folder_->keep();
  } else {
    Leftover{folder_.path(), private_folder_ ? private_folder_->path() : fs::path()}.remove();
  }
}

void StagedResult::write_in(std::unique_ptr<TempDir> private_folder, int64_t bytes) {
  private_folder_ = std::move(private_folder);
  const fs::path& elsewhere = private_folder_->path();
  source_ = elsewhere / kResultFolder;
  // On a file system with no links, the next run trains again, but errors still say where to look.
  std::error_code no_links;
  fs::create_symlink(folder_.path(), elsewhere / kPartnerLink, no_links);
  fs::create_symlink(elsewhere, folder_.path() / kPartnerLink, no_links);
  write_file(elsewhere / "probe", "");
  fs::create_hard_link(elsewhere / "probe", folder_.path() / "probe", no_links);
  if (no_links) reserve_room(bytes);
}

void StagedResult::gather(const fs::path& finished) {
  release_room();
  if (finished == path_) return;
  std::vector<std::string> names = artifact_names_in(finished);
  std::erase(names, kReportName);
  names.emplace_back(kReportName);
  try {
    for (const std::string& name : names) {
      const fs::path place = make_place_for(path_, name);
      std::error_code other_file_system;
      fs::create_hard_link(finished / name, place, other_file_system);
      if (other_file_system) copy_contents(finished / name, place);
      File::open(place).sync();
    }
  } catch (const std::exception&) {
    std::error_code ignored;
    for (const std::string& name : names) fs::remove(path_ / name, ignored);
    throw;
  }
}

std::optional<fs::path> Leftover::finished_result() const {
  for (const fs::path& holder : {folder, private_folder}) {
    if (holder.empty()) continue;
    fs::path result = holder / kResultFolder;
    const std::optional<nlohmann::ordered_json> report = read_report(result);
    if (report && damage_to_result(result, *report).empty()) return result;
  }
  return std::nullopt;
}

// The link back goes last, so that a kill in between leaves what the next run still finds.
void Leftover::remove() const {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(private_folder, ignored)) {
    if (entry.path().filename() != kPartnerLink) fs::remove_all(entry.path(), ignored);
  }
  if (!private_folder.empty()) fs::remove_all(private_folder, ignored);
  fs::remove_all(folder, ignored);
}

std::vector<Leftover> leftovers_in(const fs::path& output_folder) {
  std::vector<Leftover> leftovers;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(output_folder, absent)) {
    if (!entry.path().filename().string().starts_with(kResultPrefix)) continue;
    leftovers.push_back({entry.path(), private_folder_of(entry.path())});
  }
  return leftovers;
}

}  // namespace berth
