#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace berth {

// Digests are 64 lower-case hexadecimal digits.
class Sha256 {
 public:
  Sha256();
  Sha256& update(std::string_view bytes);
  // Call once, after the last update.
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

bool is_sha256(const std::string& text);
std::string sha256_of_file(const std::filesystem::path& path);

}  // namespace berth
