#include "client/proxy.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <initializer_list>
#include <optional>
#include <sstream>

namespace berth {
namespace {

// Every spelling of this machine, which to a proxy would mean its own.
constexpr const char* kNeverProxied = "localhost,127.0.0.0/8,::1,::ffff:127.0.0.0/104,0.0.0.0,::";

// The first of these variables that is set, or else "".
const char* first_set(std::initializer_list<const char*> names) {
  const auto found = std::ranges::find_if(names, [](auto name) { return std::getenv(name); });
  return found == names.end() ? "" : *found;
}

std::string value_of(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? "" : value;
}

std::string in_lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

// The 32 or 128 bits of an IP address, each as a character.
std::optional<std::string> bits_of(const std::string& host) {
  const bool is_v6 = host.find(':') != host.npos;
  unsigned char bytes[sizeof(in6_addr)];
  if (::inet_pton(is_v6 ? AF_INET6 : AF_INET, host.c_str(), bytes) != 1) return std::nullopt;
  std::string bits(is_v6 ? 128 : 32, '0');
  for (size_t i = 0; i < bits.size(); ++i) bits[i] = bytes[i / 8] & 0x80 >> i % 8 ? '1' : '0';
  return bits;
}

bool is_in_block(const std::string& bits, const std::string& block) {
  const size_t slash = block.find('/');
  const std::optional<std::string> start = bits_of(block.substr(0, slash));
  if (!start || start->size() != bits.size()) return false;
  size_t length = bits.size();
  if (slash != block.npos) {
    const char* end = block.data() + block.size();
    const auto parsed = std::from_chars(block.data() + slash + 1, end, length);
    if (parsed.ec != std::errc() || parsed.ptr != end || length > bits.size()) return false;
  }
  return bits.starts_with(start->substr(0, length));
}

bool is_exempt(const Address& address, std::string entry) {
  if (entry == "*" || entry == in_lower_case(address.text())) return true;
  std::erase_if(entry, [](char c) { return c == '[' || c == ']'; });
  if (const auto bits = bits_of(address.host)) return is_in_block(*bits, entry);
  entry.erase(0, entry.find_first_not_of("*."));
  return in_lower_case("." + address.host).ends_with("." + entry);
}

}  // namespace

std::string proxy_variable_for(const Address& address) {
  const char* variable = first_set({"grpc_proxy", "https_proxy", "http_proxy"});
  if (value_of(variable).empty()) return "";
  std::string list = kNeverProxied;
  for (const char* name : {"no_grpc_proxy", "no_proxy", "NO_PROXY"}) list += "," + value_of(name);
  std::ranges::replace(list, ',', ' ');
  std::istringstream entries(in_lower_case(list));
  for (std::string entry; entries >> entry;) {
    if (is_exempt(address, entry)) return "";
  }
  return variable;
}

}  // namespace berth
