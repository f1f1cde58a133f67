#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace berth {

namespace fs = std::filesystem;

// An open file. Every failure throws an Error that names the path.
class File {
 public:
  // A path that is missing, unreadable or a folder is bad input.
  static File open(const fs::path& path);
  // Creates or empties the file.
  static File create(const fs::path& path);
  // For writing all of a file of that size. One that exists keeps the room that it has on its disk.
  static File overwrite(const fs::path& path, int64_t bytes);

  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  // Reads from the current position and returns the count, which is short only at the end.
  size_t read(void* into, size_t bytes);
  // Reads exactly `bytes`; a file that ends sooner is bad input.
  void read_at(int64_t offset, void* into, size_t bytes) const;
  void write(const void* from, size_t bytes);
  void write(std::string_view text) { write(text.data(), text.size()); }
  void write_at(int64_t offset, const void* from, size_t bytes);
  // Gives the file that size and room on its disk, or throws DiskFull. On a file system that cannot
  // allocate ahead, it does nothing.
  void allocate(int64_t bytes);
  void resize(int64_t bytes);
  // Returns once the contents are on disk.
  void sync();

  int64_t size() const;
  const fs::path& path() const { return path_; }
  int descriptor() const { return descriptor_; }

 private:
  File(int descriptor, fs::path path);

  int descriptor_;
  fs::path path_;
};

// A whole file, mapped. Its pages belong to the page cache, not to the process.
class MappedFile {
 public:
  // Read-only.
  explicit MappedFile(const fs::path& path);
  // Writable; `file` came from File::create.
  explicit MappedFile(File& file);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }
  std::span<std::byte> writable_bytes() { return bytes_; }
  // The pages that have been touched no longer count as resident, until they are touched again.
  void release_pages() const;

 private:
  MappedFile(const File& file, int protection);

  std::span<std::byte> bytes_;
};

// $TMPDIR, or else /tmp. Throws kBadInput if that is no folder.
fs::path temp_root();

// A new folder that only its owner can enter, removed with its contents on destruction.
class TempDir {
 public:
  explicit TempDir(const fs::path& parent = temp_root(), std::string_view prefix = "berth-");
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const fs::path& path() const { return path_; }
  // Leaves the folder where it is.
  void keep() { is_kept_ = true; }

 private:
  fs::path path_;
  bool is_kept_ = false;
};

// These follow links and never throw: a path that cannot be reached is neither.
bool is_file(const fs::path& path);
bool is_folder(const fs::path& path);

// Whether `name`, joined to a folder, can only be a visible file directly in it.
bool is_plain_name(std::string_view name);

// Hands all of the file to `sink`, in order, through a small fixed buffer.
void read_in_pieces(const fs::path& path, const std::function<void(std::string_view)>& sink);

// Unlike fs::copy_file, it tells a full disk from other failures, and gives the usual permissions.
void copy_contents(const fs::path& from, const fs::path& to);

// For small files only.
std::string read_file(const fs::path& path);
void write_file(const fs::path& path, std::string_view contents);

// Returns once the contents are on disk. The name may not be yet.
void write_and_sync(const fs::path& path, std::string_view contents);

// Returns once the names in the folder are on disk.
void sync_folder(const fs::path& folder);

// Renames, then syncs the folder of `to`, so that the new name survives a crash.
void rename_durably(const fs::path& from, const fs::path& to);

}  // namespace berth
