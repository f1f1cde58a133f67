#pragma once

#include <algorithm>
#include <thread>
#include <utility>

#include "common/files.h"
#include "engine/comm/communicator.h"

namespace berth {

// For processes of one machine, whose parent ends them all if one fails or they take too long.
class FolderRendezvous final : public Rendezvous {
 public:
  explicit FolderRendezvous(fs::path folder) : folder_(std::move(folder)) {}

  void put(const std::string& key, const std::string& bytes) override {
    write_file(path_of(key + ".part"), bytes);
    fs::rename(path_of(key + ".part"), path_of(key));
  }

  std::string get(const std::string& key) override {
    while (!fs::exists(path_of(key))) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return read_file(path_of(key));
  }

 private:
  fs::path path_of(std::string key) const {
    std::replace(key.begin(), key.end(), '/', '-');
    return folder_ / key;
  }

  fs::path folder_;
};

}  // namespace berth
