#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/hf/dataset_layout.h"
#include "engine/hf/hub/hub.h"

namespace berth {

class HubClient;
class HubCache;

// One configuration of a data set on the hub, at one commit, or of a folder that is laid out alike.
// Files go into the standard Hugging Face cache, and errors are as for locate_model.
class Dataset {
 public:
  struct Choice {
    std::string name;
    std::string config;    // Empty for the default.
    std::string revision;  // Empty for main.
  };

  // Fetches the list of files and the card. `progress` and `pause` must outlive it.
  Dataset(const Choice& choice, const DownloadProgress& progress, const RetryPause& pause);
  ~Dataset();

  const std::string& commit() const { return commit_; }  // Empty for a folder.
  // Why the cache's commit was taken without the hub's word for it, unless that was asked for.
  const std::string& outage() const { return outage_; }
  // What the card says of the columns of classes, if anything. See DatasetConfig.
  const std::string& features() const { return features_; }
  const fs::path& folder() const { return folder_; }

  std::vector<std::string> splits() const;
  // Paths from folder(), where they are once they are fetched. Throws kBadInput if there is no such
  // split.
  const std::vector<std::string>& files_of(const std::string& split) const;
  void fetch(const std::string& file);

 private:
  std::vector<std::string> pin(const std::string& revision);
  void settle_splits(const std::string& config, const std::vector<std::string>& files);

  std::string name_;
  const DownloadProgress& progress_;
  std::unique_ptr<HubClient> client_;  // These two are null for a folder.
  std::unique_ptr<HubCache> cache_;
  std::string commit_;
  std::string outage_;
  fs::path folder_;
  std::string features_;
  std::map<std::string, std::vector<std::string>> files_;  // By split.
};

}  // namespace berth
