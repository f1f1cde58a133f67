#include "engine/hf/hub/cache.h"

#include <sys/file.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <chrono>
#include <sstream>
#include <system_error>

#include "common/error.h"
#include "common/text.h"

namespace berth {
namespace {

// Letters, digits and `symbols`, in parts between slashes that are not empty and hide nothing.
bool is_plain_path(std::string_view text, std::string_view symbols, size_t longest) {
  const auto allowed = [&](unsigned char c) {
    return (c < 0x80 && std::isalnum(c) != 0) || symbols.find(c) != std::string_view::npos;
  };
  const std::string framed = fmt::format("/{}/", text);
  const auto lacks = [&](const char* part) { return framed.find(part) == std::string::npos; };
  return text.size() <= longest && std::ranges::all_of(text, allowed) && lacks("//") &&
         lacks("/.") && lacks("..");
}

std::string folder_name(RepoKind kind, std::string_view id) {
  std::string name = kind == RepoKind::kModel ? "models--" : "datasets--";
  for (const char c : id) name += c == '/' ? "--" : std::string(1, c);
  return name;
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    fail(ErrorKind::kSystem, "cannot create {}: {}; set HF_HOME to a folder that you can write",
         folder.string(), error.message());
  }
}

// Held until the file is closed, so a crash releases it. It only saves downloading a file twice,
// since some shared file systems have no locks, and some grant one to every machine that asks.
File lock_if_possible(const fs::path& path) {
  make_folder(path.parent_path());
  File file = File::create(path);
  while (::flock(file.descriptor(), LOCK_EX) != 0 && errno == EINTR) continue;
  return file;
}

// The start of the name of each file in which berth has begun to write `blob`.
std::string partial_prefix(const fs::path& blob) { return blob.string() + ".berth-"; }

// Removes those that nobody has written to for `idle`. A killed command leaves one.
void remove_partials(const fs::path& blob, std::chrono::minutes idle) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(blob.parent_path(), ignored)) {
    if (!entry.path().string().starts_with(partial_prefix(blob))) continue;
    if (idle.count() == 0 ||
        entry.last_write_time(ignored) < fs::file_time_type::clock::now() - idle) {
      fs::remove(entry.path(), ignored);
    }
  }
}

void write_blob(const fs::path& blob, const std::function<void(File&)>& fill) {
  // Longer than a live download ever pauses.
  constexpr std::chrono::minutes kAbandonedAfter{10};
  make_folder(blob.parent_path());
  remove_partials(blob, kAbandonedAfter);
  File partial = File::create(partial_prefix(blob) + random_hex(8) + ".incomplete");
  try {
    fill(partial);
    partial.sync();
    rename_durably(partial.path(), blob);
  } catch (...) {
    std::error_code ignored;
    fs::remove(partial.path(), ignored);
    // Another process may have finished first, and removed this one's file.
    if (!fs::exists(blob, ignored)) throw;
  }
  remove_partials(blob, {});
}

// Marks and refs only save requests later, and a read-only cache is usable without them.
void write_if_possible(const fs::path& path, std::string_view contents) {
  try {
    make_folder(path.parent_path());
    const TempDir scratch(path.parent_path(), ".");
    write_file(scratch.path() / "new", contents);
    rename_durably(scratch.path() / "new", path);
  } catch (const Error&) {
    return;
  }
}

}  // namespace

bool is_model_id(std::string_view text) {
  return is_plain_path(text, "-_./", 193) && std::ranges::count(text, '/') <= 1 &&
         text.find("--") == std::string_view::npos;
}

bool is_revision(std::string_view text) { return is_plain_path(text, "-_./+@=", 200); }

bool is_commit(std::string_view text) { return text.size() == 40 && is_hex(text); }

bool is_etag(std::string_view text) { return is_plain_path(text, "-_", 128); }

HubCache::HubCache(const fs::path& root, RepoKind kind, std::string_view id)
    : folder_(root / folder_name(kind, id)), locks_(root / ".locks" / folder_name(kind, id)) {}

std::string HubCache::commit_of(const std::string& revision) const {
  const fs::path ref = folder_ / "refs" / revision;
  if (!is_file(ref)) return "";
  std::string commit = read_file(ref);
  commit.erase(commit.find_last_not_of("\r\n") + 1);
  return is_commit(commit) ? commit : "";
}

void HubCache::remember_commit(const std::string& revision, const std::string& commit) const {
  if (revision != commit && commit_of(revision) != commit) {
    write_if_possible(folder_ / "refs" / revision, commit);
  }
}

bool HubCache::has(const std::string& commit, const std::string& file) const {
  return is_file(snapshot(commit) / file);
}

bool HubCache::is_known_absent(const std::string& commit, const std::string& file) const {
  std::error_code ignored;
  return fs::exists(folder_ / ".no_exist" / commit / file, ignored);
}

void HubCache::remember_absent(const std::string& commit, const std::string& file) const {
  write_if_possible(folder_ / ".no_exist" / commit / file, "");
}

std::optional<std::vector<std::string>> HubCache::listing(const std::string& commit) const {
  const fs::path path = folder_ / ".listings" / commit;
  if (!is_file(path)) return std::nullopt;
  std::vector<std::string> files;
  std::istringstream lines(read_file(path));
  for (std::string line; std::getline(lines, line);) files.push_back(line);
  return files;
}

void HubCache::remember_listing(const std::string& commit,
                                const std::vector<std::string>& files) const {
  write_if_possible(folder_ / ".listings" / commit, fmt::format("{}", fmt::join(files, "\n")));
}

void HubCache::add(const std::string& commit, const std::string& file, const std::string& etag,
                   const std::function<void(File&)>& fill) const {
  const File lock = lock_if_possible(locks_ / (etag + ".lock"));
  const fs::path blob = folder_ / "blobs" / etag;
  std::error_code error;
  if (!fs::exists(blob, error)) write_blob(blob, fill);

  if (has(commit, file)) return;
  const fs::path link = snapshot(commit) / file;
  make_folder(link.parent_path());
  // The link may dangle, or another process may be making it too.
  const TempDir scratch(folder_, ".");
  fs::create_symlink(blob.lexically_relative(link.parent_path()), scratch.path() / "new", error);
  if (!error) fs::rename(scratch.path() / "new", link, error);
  if (error) fail(ErrorKind::kSystem, "cannot create {}: {}", link.string(), error.message());
}

}  // namespace berth
