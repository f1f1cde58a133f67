#include "launch/rank_pulse.h"

#include <unistd.h>

#include <optional>
#include <string>
#include <thread>

namespace berth {
namespace {

constexpr char kPulse = '\0';
constexpr std::chrono::milliseconds kPulseInterval{250};
// A longer line is handed over in pieces.
constexpr size_t kMaxOutputLineBytes = 1000;

}  // namespace

void start_pulse() {
  std::thread([] {
    while (::write(STDERR_FILENO, &kPulse, 1) == 1) std::this_thread::sleep_for(kPulseInterval);
  }).detach();
}

// Silence is counted in waits that found nothing rather than read off a clock, so a suspension of
// any length adds one interval at most.
bool follow_pulse(const ChildProcess& rank, std::chrono::milliseconds timeout,
                  const std::function<void(std::string_view)>& on_line) {
  std::string line;
  const auto end_line = [&] {
    if (!line.empty()) on_line(line);
    line.clear();
  };
  std::chrono::milliseconds silence{0};
  while (silence < timeout) {
    const std::optional<std::string> bytes = rank.read_output(kPulseInterval);
    if (!bytes) break;
    silence = bytes->empty() ? silence + kPulseInterval : std::chrono::milliseconds(0);
    for (const char byte : *bytes) {
      if (byte == '\n' || line.size() == kMaxOutputLineBytes) end_line();
      if (byte != '\n' && byte != kPulse) line += byte;
    }
  }
  end_line();
  return silence < timeout;
}

}  // namespace berth
