#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "berth/v1/api.pb.h"
#include "common/files.h"

namespace berth {

// The folder that a job's result goes to. Of what is there already, it replaces only an earlier
// result of berth's, and only when told to. It leaves everything else alone.
class OutputDir {
 public:
  // Changes nothing. Throws kBadInput if the result could not be written there, or would clobber
  // files that are not berth's.
  OutputDir(const fs::path& path, bool overwrite);

  const fs::path& path() const { return path_; }

  // Notes in the folder that the user has given up the result that it holds, if any, so that a
  // later run of the same job need not be told again.
  void mark_result_replaceable() const;
  void unmark_result() const;
  // Whether the folder holds no result, or one that may be replaced: by --overwrite, or by that
  // mark. Throws as the constructor would have with `overwrite`.
  [[nodiscard]] bool claim();

  // The report.json of the finished job that the folder holds, if it holds one.
  std::optional<nlohmann::ordered_json> report() const;
  // Removes what is left of a write that was killed once the result was in place.
  void tidy() const;

  // Throws kBadInput if writing the result would replace `input`.
  void protect(const fs::path& input) const;
  // Throws kBadInput if a result with an adapter would clobber files that are not berth's.
  void require_place_for_adapter() const { refuse_foreign_files(/*with_adapter=*/true); }
  // The same for a file that only some results have.
  void require_place_for(const std::string& name) const;
  // Throws kDoesNotFit.
  void require_room(int64_t bytes) const;

  // Has `fetch` write each file out of sight, then moves them all into place. A new folder appears
  // in one rename. In one that exists, which may be a mount point or somebody's working directory,
  // the files are moved one by one, and report.json last.
  using Fetch = std::function<void(const v1::Artifact& file, const fs::path& to)>;
  void write(const google::protobuf::RepeatedPtrField<v1::Artifact>& files,
             const Fetch& fetch) const;
  // The same for files that are written already, in a folder of a temporary folder on the same file
  // system. On a full disk they stay there. If anything else is in the way, they move to a new
  // folder that the error names.
  void adopt(const fs::path& staged) const;

 private:
  fs::path nearest_existing_folder() const;
  bool is_result_marked() const;
  std::set<std::string> own_files() const;
  // What a new result takes the place of, the report first. One with no adapter leaves alone any
  // that is not an earlier result's.
  std::vector<std::string> replaced_names(bool with_adapter) const;
  void refuse_foreign_files(bool with_adapter = false) const;
  // Removes the old result's card unless it has been edited, and gives the new one a name that is
  // free. Returns that, or nothing if there is none.
  std::string make_place_for_card(const fs::path& card) const;
  void publish(const fs::path& staged) const;

  fs::path path_;
  bool overwrite_;
};

}  // namespace berth
