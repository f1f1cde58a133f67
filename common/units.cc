#include "common/units.h"

#include <strings.h>

#include <charconv>
#include <cmath>
#include <utility>

#include "common/error.h"

namespace berth {

std::string format_bytes(int64_t bytes) {
  const auto value = static_cast<double>(bytes);
  if (bytes >= kGiB) return fmt::format("{:.2f} GiB", value / kGiB);
  if (bytes >= kMiB) return fmt::format("{:.1f} MiB", value / kMiB);
  if (bytes >= kKiB) return fmt::format("{:.1f} KiB", value / kKiB);
  return fmt::format("{} B", bytes);
}

int64_t parse_bytes(std::string_view text) {
  static constexpr std::pair<const char*, double> kUnits[] = {
      {"", 1},         {"B", 1},    {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30},
      {"TiB", 0x1p40}, {"kB", 1e3}, {"MB", 1e6},     {"GB", 1e9},     {"TB", 1e12}};
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  std::string unit(end, text.end());
  std::erase(unit, ' ');
  for (const auto& [name, scale] : kUnits) {
    const double bytes = std::floor(number * scale);
    if (error == std::errc() && strcasecmp(unit.c_str(), name) == 0 && bytes >= 1 &&
        bytes <= 0x1p53) {
      return static_cast<int64_t>(bytes);
    }
  }
  bad_input("'{}' is not a size: write it like 512MiB, 2GiB or 300000000", text);
}

std::string format_count(int64_t count) { return fmt::format("{}", fmt::group_digits(count)); }

std::string format_count(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

std::string format_seconds(double seconds) {
  if (seconds < 0.9995e-3) return fmt::format("{:.3g} µs", seconds * 1e6);
  if (seconds < 0.9995) return fmt::format("{:.3g} ms", seconds * 1e3);
  return seconds < 100 ? fmt::format("{:.3g} s", seconds) : fmt::format("{:.0f} s", seconds);
}

}  // namespace berth
