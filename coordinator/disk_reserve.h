#pragma once

#include <utility>

#include "common/files.h"

namespace berth {

// A file that holds nothing but room, to be given back once something else has filled the disk.
class DiskReserve {
 public:
  explicit DiskReserve(fs::path file) : file_(std::move(file)) {}

  // Does nothing while room is short.
  void refill() const;
  // Frees a part of it, so that other writers cannot use up all at once. False if none is left.
  bool draw() const;

 private:
  fs::path file_;
};

}  // namespace berth
