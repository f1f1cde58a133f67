#ifndef BERTH_PROTO_FAILURE_H_
#define BERTH_PROTO_FAILURE_H_

#include <exception>
#include <string>

#include "berth/v1/api.pb.h"
#include "common/error.h"

namespace berth {

// The job, attempt, worker or artifact that a request names is not there.
class NotFound : public Error {
 public:
  explicit NotFound(const std::string& message) : Error(ErrorKind::kBadInput, message) {}
};

// Work was given up because its owner asked it to stop.
class Stopped : public Error {
 public:
  Stopped() : Error(ErrorKind::kPeerLost, "stopped before the work was done") {}
};

// Classifies any exception, berth's or the standard library's.
ErrorKind kind_of(const std::exception& error);

// An error as it crosses from one process to another, and back. The message becomes valid UTF-8.
v1::Failure to_failure(const std::exception& error);
Error to_error(const v1::Failure& failure);

}  // namespace berth

#endif  // BERTH_PROTO_FAILURE_H_
