#include "engine/hf/hub/cache.h"

#include <sys/file.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <system_error>

#include "common/error.h"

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

std::string folder_name(std::string_view id) {
  std::string name = "models--";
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

// Held until the file is closed, so a crash releases it.
File lock_file(const fs::path& path) {
  make_folder(path.parent_path());
  File file = File::create(path);
  while (::flock(file.descriptor(), LOCK_EX) != 0) {
    if (errno == EINTR) continue;
    fail(ErrorKind::kSystem, "cannot lock {}: {}", path.string(),
         std::generic_category().message(errno));
  }
  return file;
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

bool is_commit(std::string_view text) {
  return text.size() == 40 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_etag(std::string_view text) { return is_plain_path(text, "-_", 128); }

ModelCache::ModelCache(const fs::path& root, std::string_view id)
    : folder_(root / folder_name(id)), locks_(root / ".locks" / folder_name(id)) {}

std::string ModelCache::commit_of(const std::string& revision) const {
  const fs::path ref = folder_ / "refs" / revision;
  std::error_code ignored;
  if (!fs::is_regular_file(ref, ignored)) return "";
  std::string commit = read_file(ref);
  commit.erase(commit.find_last_not_of("\r\n") + 1);
  return is_commit(commit) ? commit : "";
}

void ModelCache::remember_commit(const std::string& revision, const std::string& commit) const {
  if (revision != commit && commit_of(revision) != commit) {
    write_if_possible(folder_ / "refs" / revision, commit);
  }
}

bool ModelCache::has(const std::string& commit, const std::string& file) const {
  std::error_code ignored;
  return fs::is_regular_file(snapshot(commit) / file, ignored);
}

bool ModelCache::is_known_absent(const std::string& commit, const std::string& file) const {
  std::error_code ignored;
  return fs::exists(folder_ / ".no_exist" / commit / file, ignored);
}

void ModelCache::remember_absent(const std::string& commit, const std::string& file) const {
  write_if_possible(folder_ / ".no_exist" / commit / file, "");
}

void ModelCache::add(const std::string& commit, const std::string& file, const std::string& etag,
                     const std::function<void(File&)>& fill) const {
  const File lock = lock_file(locks_ / (etag + ".lock"));
  const fs::path blob = folder_ / "blobs" / etag;
  std::error_code error;
  if (!fs::exists(blob, error)) {
    make_folder(blob.parent_path());
    File partial = File::create(blob.string() + ".incomplete");
    try {
      fill(partial);
      partial.sync();
    } catch (...) {
      fs::remove(partial.path(), error);
      throw;
    }
    rename_durably(partial.path(), blob);
  }

  if (has(commit, file)) return;
  const fs::path link = snapshot(commit) / file;
  make_folder(link.parent_path());
  fs::remove(link, error);  // It may dangle.
  fs::create_symlink(blob.lexically_relative(link.parent_path()), link, error);
  if (error) fail(ErrorKind::kSystem, "cannot create {}: {}", link.string(), error.message());
}

}  // namespace berth
