#pragma once

#include <string>

#include "berth/v1/api.pb.h"

namespace berth {

// Who makes a request. On a server without tokens, every caller is a nameless admin.
struct Caller {
  std::string name;
  bool admin = false;
  int max_priority = 0;  // An admin has no limit.
  // For a worker alone: a digest of its token's name and its own key. It tells apart workers that
  // share a token, and stays the same when one restarts.
  std::string credential;

  bool is_worker() const { return !credential.empty(); }
  bool may_change(const v1::Job& job) const { return admin || job.owner() == name; }
  bool may_read(const v1::Job& job) const { return may_change(job) || job.shared(); }
};

}  // namespace berth
