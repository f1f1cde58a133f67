#ifndef BERTH_ENGINE_JOB_UNKNOWN_KEY_H_
#define BERTH_ENGINE_JOB_UNKNOWN_KEY_H_

#include <string>
#include <string_view>

namespace berth {

// Says that `name` is no key of a job, and what its author may have meant or should do instead.
std::string describe_unknown_key(std::string_view name);

}  // namespace berth

#endif  // BERTH_ENGINE_JOB_UNKNOWN_KEY_H_
