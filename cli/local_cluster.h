#ifndef BERTH_CLI_LOCAL_CLUSTER_H_
#define BERTH_CLI_LOCAL_CLUSTER_H_

#include <stop_token>
#include <thread>
#include <vector>

#include "proto/client.h"
#include "server/server.h"
#include "worker/worker.h"

namespace berth {

// The options of a coordinator with the real planner and the real preparation.
CoordinatorOptions real_coordinator_options(Log log, std::chrono::milliseconds lease);

// A coordinator and a registered worker inside this process. They speak gRPC over a unix socket in
// a folder that only this user can enter, and that goes when they do. They share one artifact
// store, and nothing in the folder is synced.
class LocalCluster {
 public:
  LocalCluster(std::vector<v1::Device> devices, const std::stop_token& stop);

  const Client& client() const { return client_; }
  ArtifactStore& artifacts() { return artifacts_; }

 private:
  // A socket's path may have 107 bytes, and TMPDIR can be longer, so the folder is named by way of
  // an open descriptor.
  class ShortPath {
   public:
    explicit ShortPath(const fs::path& folder);
    ShortPath(const ShortPath&) = delete;
    ShortPath& operator=(const ShortPath&) = delete;
    ~ShortPath();
    fs::path path() const;

   private:
    int descriptor_;
  };

  TempDir folder_;
  ShortPath short_path_;
  ArtifactStore artifacts_;
  Store store_;
  Coordinator coordinator_;
  Server server_;
  Client client_;
  Worker worker_;
  std::jthread worker_thread_;
};

}  // namespace berth

#endif  // BERTH_CLI_LOCAL_CLUSTER_H_
