#include "coordinator/seats.h"

namespace berth {

bool has_room_for(const std::string& user, const std::map<std::string, size_t>& held,
                  size_t limit) {
  size_t total = 0;
  for (const auto& [holder, count] : held) total += count;
  const auto own = held.find(user);
  if (own == held.end()) return total < limit || held.size() < limit;
  return total < limit || own->second < limit / held.size();
}

std::shared_ptr<void> Seats::take(const std::string& user) {
  if (const std::lock_guard lock(mutex_); has_room_for(user, held_, limit_)) {
    ++held_[user];
  } else {
    return nullptr;
  }
  return {this, [user](Seats* self) {
            const std::lock_guard lock(self->mutex_);
            if (--self->held_[user] == 0) self->held_.erase(user);
          }};
}

}  // namespace berth
