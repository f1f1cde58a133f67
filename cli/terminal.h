#pragma once

// All that the command writes goes through here, so no user's text reaches a terminal raw.

#include <chrono>
#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "common/error.h"

namespace berth {

// What printing a result throws once nobody reads standard output any more.
class OutputClosed : public Error {
 public:
  OutputClosed() : Error(ErrorKind::kSystem, "cannot write to standard output") {}
};

// Results go to standard output, and messages to standard error. Each adds a line break.
void print_result(std::string_view text);
void print_json(const nlohmann::ordered_json& value, int indent = 2);
// On a terminal, a message's long lines are broken between words. So are those of this result.
void print_message(std::string_view text);
void print_prose(std::string_view text);
// Bytes for another program, as they are. A terminal gets them as print_result would give them.
void print_data(std::string_view bytes);
// Why the command failed. Its later lines are indented, so that a line break in a name cannot start
// what looks like another message.
void print_failure(std::string_view text);

// "2025-01-31T17:04:59Z".
std::string format_time(std::chrono::system_clock::time_point time);
// "4:07" or "1:04:07".
std::string format_duration(double seconds);

// Columns are aligned to the left. There is at least one row, and none is longer than the first.
std::string format_table(const std::vector<std::vector<std::string>>& rows);

// A bar that is redrawn in place on standard error. Off a terminal it draws nothing.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  static bool is_shown();

  // `fields` are in order of importance: a narrow terminal loses the last ones.
  void draw(double fraction, std::vector<std::string> fields);
  // Call before printing anything else.
  void clear();

 private:
  bool drawn_ = false;
  std::chrono::steady_clock::time_point drawn_at_;
};

// Shows the files of a download or an upload: a bar on a terminal, and otherwise a line for each
// large one.
class TransferView {
 public:
  explicit TransferView(std::string verb) : verb_(std::move(verb)) {}
  // `total` is 0 while it is unknown.
  void show(const std::string& file, int64_t done, int64_t total);
  void say(std::string_view text) {
    bar_.clear();
    print_message(text);
  }
  // A RetryPause.
  void pause(const std::string& reason, std::chrono::seconds time);

 private:
  std::string verb_;
  std::string announced_;
  ProgressBar bar_;
};

}  // namespace berth
