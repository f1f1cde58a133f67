#include "cli/terminal.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <nlohmann/json.hpp>
#include <thread>
#include <utility>

#include "cli/caller.h"
#include "common/error.h"
#include "common/text.h"
#include "common/units.h"
#include "engine/job/json.h"
#include "engine/job/keys.h"
#include "engine/tokenizer/characters.h"

namespace berth {
namespace {

constexpr std::chrono::milliseconds kRedrawInterval{50};
constexpr int kNarrowestBar = 8;
constexpr int kWidestBar = 30;

bool write_text(std::FILE* stream, const std::string& text) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() &&
         std::fflush(stream) == 0;
}

// 0 if it is no terminal, or does not say.
int columns_of(int descriptor) {
  winsize size{};
  return ::ioctl(descriptor, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

int terminal_columns() { return columns_of(STDERR_FILENO) > 0 ? columns_of(STDERR_FILENO) : 80; }

// What is between backticks stays whole, to be copied.
std::string wrapped_line(std::string_view line, size_t columns) {
  const size_t indent = std::min(line.find_first_not_of(' '), line.size()) + 2;
  std::string text;
  size_t used = 0;
  for (size_t start = 0; start < line.size();) {
    size_t end = std::min(line.find_first_not_of(' ', start), line.size());
    for (bool in_code = false; end < line.size() && (in_code || line[end] != ' '); ++end) {
      in_code ^= line[end] == '`' && (in_code || line.find('`', end + 1) != line.npos);
    }
    std::string_view word = line.substr(start, end - start);
    if (used > indent && used + count_characters(word) > columns) {
      text.append("\n").append(used = indent, ' ');
      word.remove_prefix(std::min(word.find_first_not_of(' '), word.size()));
    }
    text += word;
    used += count_characters(word);
    start = end;
  }
  return text;
}

std::string wrapped_for(int descriptor, const std::string& text) {
  constexpr int kNarrowestWrapped = 40;
  const int columns = columns_of(descriptor);
  if (columns < kNarrowestWrapped) return text;
  std::vector<std::string> lines;
  for (const std::string_view line : split_list(text, '\n'))
    lines.push_back(wrapped_line(line, columns));
  return fmt::format("{}", fmt::join(lines, "\n"));
}

// Empty if not even the first field fits.
std::string bar_line(double fraction, std::vector<std::string> fields) {
  // A line that wraps cannot be redrawn, so room is left even for an echoed "^C".
  const int columns = terminal_columns() - 3;
  for (; !fields.empty(); fields.pop_back()) {
    const std::string text = printable(fmt::format("{}", fmt::join(fields, "  ")));
    const int width = std::min<int>(kWidestBar, columns - std::ssize("[] " + text));
    if (width < kNarrowestBar) continue;
    const std::string filled(static_cast<size_t>(width * fraction), '=');
    return fmt::format("\r[{:<{}}] {}\x1b[K", filled, width, text);
  }
  return "";
}

void write_result(const std::string& text) {
  if (write_text(stdout, text)) return;
  if (errno == EPIPE) throw OutputClosed();
  fail(ErrorKind::kSystem, "cannot write to standard output");
}

}  // namespace

void print_result(std::string_view text) { write_result(printable_lines(text) + "\n"); }

void print_prose(std::string_view text) {
  write_result(wrapped_for(STDOUT_FILENO, printable_lines(text)) + "\n");
}

void print_data(std::string_view bytes) {
  write_result(::isatty(STDOUT_FILENO) == 1 ? printable_lines(bytes) : std::string(bytes));
}

void print_json(const nlohmann::ordered_json& value, int indent) {
  if (indent > 0) return print_result(indented_json(value, /*in_ascii=*/true));
  print_result(value.dump(indent, ' ', /*ensure_ascii=*/true,
                          nlohmann::ordered_json::error_handler_t::replace));
}

void print_message(std::string_view text) {
  if (has_caller()) return tell_caller_message(std::string(text));
  write_text(stderr, wrapped_for(STDERR_FILENO, printable_lines(text)) + "\n");
}

void print_failure(std::string_view text) {
  std::string indented = "berth: ";
  for (const char letter : text) indented += letter == '\n' ? "\n  " : std::string(1, letter);
  print_message(indented);
}

std::string format_time(std::chrono::system_clock::time_point time) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm parts{};
  char text[32];
  return {text, std::strftime(text, sizeof text, "%FT%TZ", ::gmtime_r(&seconds, &parts))};
}

std::string format_duration(double seconds) {
  const auto whole = static_cast<int64_t>(std::clamp(seconds, 0.0, 1e12));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string format_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], printable(row[i]).size());
  }
  std::vector<std::string> lines;
  for (const auto& row : rows) {
    std::string& line = lines.emplace_back();
    for (size_t i = 0; i < row.size(); ++i) {
      line += fmt::format("{:<{}}  ", printable(row[i]), widths[i]);
    }
    line.erase(line.find_last_not_of(' ') + 1);
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

bool ProgressBar::is_shown() {
  if (has_caller()) return caller_shows_bars();
  const char* kind = std::getenv("TERM");
  return ::isatty(STDERR_FILENO) == 1 && (kind == nullptr || std::string_view(kind) != "dumb");
}

void ProgressBar::draw(double fraction, std::vector<std::string> fields) {
  const auto now = std::chrono::steady_clock::now();
  if ((drawn_ && fraction < 1 && now - drawn_at_ < kRedrawInterval) || !is_shown()) return;
  fraction = std::clamp(fraction, 0.0, 1.0);
  if (has_caller()) {
    tell_caller_bar(fraction, fmt::format("{}", fmt::join(fields, "  ")));
  } else {
    write_text(stderr, bar_line(fraction, std::move(fields)));
  }
  drawn_ = true;
  drawn_at_ = now;
}

void ProgressBar::clear() {
  if (!std::exchange(drawn_, false)) return;
  if (has_caller()) return tell_caller_bar(0, "");
  write_text(stderr, "\r\x1b[K");
}

void TransferView::pause(const std::string& reason, std::chrono::seconds time) {
  say(fmt::format("Trying again in {} s, since {}.", time.count(), reason));
  std::this_thread::sleep_for(time);
}

void TransferView::show(const std::string& file, int64_t done, int64_t total) {
  if (total >= kMiB && file != announced_ && !ProgressBar::is_shown()) {
    print_message(fmt::format("{} {} ({})", verb_, file, format_bytes(total)));
    announced_ = file;
  }
  bar_.draw(
      total > 0 ? static_cast<double>(done) / total : 0,
      {verb_ + " " + file, format_bytes(done) + (total > 0 ? " of " + format_bytes(total) : "")});
}

}  // namespace berth
