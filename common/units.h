#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace berth {

inline constexpr int64_t kKiB = int64_t{1} << 10;
inline constexpr int64_t kMiB = int64_t{1} << 20;
inline constexpr int64_t kGiB = int64_t{1} << 30;

constexpr int64_t ceil_div(int64_t value, int64_t step) { return (value + step - 1) / step; }
constexpr int64_t round_up(int64_t value, int64_t step) { return ceil_div(value, step) * step; }

// For people: "512 B", "340.2 MiB", "1.61 GiB".
std::string format_bytes(int64_t bytes);

// Reads "300000000", "512MiB" or "1.5GB". KiB to TiB are powers of 1024, and kB to TB of 1000.
int64_t parse_bytes(std::string_view text);

// "3,668", and with a noun "3,668 rows" or "1 row".
std::string format_count(int64_t count);
std::string format_count(int64_t count, std::string_view noun);

// "340 µs", "12.5 ms" or "1.84 s".
std::string format_seconds(double seconds);

}  // namespace berth
