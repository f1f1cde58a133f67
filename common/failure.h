#pragma once

#include <exception>
#include <string>

#include "berth/v1/api.pb.h"
#include "common/error.h"
#include "common/waiting.h"

namespace berth {

// The job, attempt, worker or artifact that a request names is not there.
class NotFound : public Error {
 public:
  explicit NotFound(const std::string& message) : Error(ErrorKind::kBadInput, message) {}
};

// Classifies any exception, berth's or the standard library's.
ErrorKind kind_of(const std::exception& error);

inline int exit_code(ErrorKind kind) {
  if (kind == ErrorKind::kBadInput) return 2;
  if (kind == ErrorKind::kDoesNotFit) return 3;
  return 1;
}

// An error as it crosses from one process to another, and back. The message becomes valid UTF-8.
v1::Failure to_failure(const std::exception& error);
Error to_error(const v1::Failure& failure);

}  // namespace berth
