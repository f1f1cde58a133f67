#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace berth {

// Whether the user may have one more of something that is limited, given how many each has. At the
// limit, one who would still have no more than an equal part is let in, or else a single user could
// lock all others out. So the limit may be passed, by a factor of the users' logarithm at most.
bool has_room_for(const std::string& user, const std::map<std::string, size_t>& held, size_t limit);

// Places that are taken by that rule. Any thread may call it.
class Seats {
 public:
  explicit Seats(size_t limit) : limit_(limit) {}

  size_t limit() const { return limit_; }
  // The seat is free again once the result is dropped. Null if there is none.
  [[nodiscard]] std::shared_ptr<void> take(const std::string& user);

 private:
  const size_t limit_;
  std::mutex mutex_;
  std::map<std::string, size_t> held_;
};

}  // namespace berth
