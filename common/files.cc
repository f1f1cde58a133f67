#include "common/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "common/disk.h"
#include "common/error.h"
#include "common/units.h"

namespace berth {
namespace {

[[noreturn]] void fail_with_errno(std::string_view action, const fs::path& path,
                                  ErrorKind kind = ErrorKind::kSystem) {
  const std::error_code code(errno, std::generic_category());
  const std::string text = fmt::format("cannot {} {}: {}", action, path.string(), code.message());
  if (is_disk_full(code)) throw DiskFull(text);
  throw Error(kind, text);
}

// Repeats a partial read or write, `transfer(done)`, until `bytes` have moved or it moves none.
template <typename Transfer>
size_t transfer_all(std::string_view action, const fs::path& path, size_t bytes,
                    Transfer transfer) {
  size_t done = 0;
  while (done < bytes) {
    const ssize_t moved = transfer(done);
    if (moved == 0) break;
    if (moved > 0) {
      done += moved;
    } else if (errno != EINTR) {
      fail_with_errno(action, path);
    }
  }
  return done;
}

}  // namespace

File::File(int descriptor, fs::path path) : descriptor_(descriptor), path_(std::move(path)) {}

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)), path_(std::move(other.path_)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(path_, other.path_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

File File::open(const fs::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) {
    const bool is_the_machines =
        errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == EIO || errno == ESTALE;
    fail_with_errno("read", path, is_the_machines ? ErrorKind::kSystem : ErrorKind::kBadInput);
  }
  File file(descriptor, path);
  if (fs::is_directory(path)) bad_input("cannot read {}: it is a folder", path.string());
  return file;
}

File File::create(const fs::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (descriptor < 0) fail_with_errno("create", path);
  return {descriptor, path};
}

File File::overwrite(const fs::path& path, int64_t bytes) {
  const int descriptor = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0) fail_with_errno("create", path);
  File file(descriptor, path);
  if (file.size() > bytes) file.resize(bytes);
  return file;
}

size_t File::read(void* into, size_t bytes) {
  return transfer_all("read", path_, bytes, [&](size_t done) {
    return ::read(descriptor_, static_cast<char*>(into) + done, bytes - done);
  });
}

void File::read_at(int64_t offset, void* into, size_t bytes) const {
  const size_t got = transfer_all("read", path_, bytes, [&](size_t done) {
    return ::pread(descriptor_, static_cast<char*>(into) + done, bytes - done, offset + done);
  });
  if (got < bytes) bad_input("{} is cut short: it has only {} bytes", path_.string(), size());
}

void File::write(const void* from, size_t bytes) {
  transfer_all("write", path_, bytes, [&](size_t done) {
    return ::write(descriptor_, static_cast<const char*>(from) + done, bytes - done);
  });
}

void File::write_at(int64_t offset, const void* from, size_t bytes) {
  transfer_all("write", path_, bytes, [&](size_t done) {
    return ::pwrite(descriptor_, static_cast<const char*>(from) + done, bytes - done,
                    offset + done);
  });
}

void File::allocate(int64_t bytes) {
  while (::fallocate(descriptor_, /*mode=*/0, /*offset=*/0, bytes) != 0) {
    if (is_disk_full({errno, std::generic_category()}))
      fail_with_errno("set room aside for", path_);
    if (errno != EINTR) return;
  }
}

void File::resize(int64_t bytes) {
  if (::ftruncate(descriptor_, bytes) != 0) fail_with_errno("resize", path_);
}

void File::sync() {
  if (::fsync(descriptor_) != 0) fail_with_errno("sync", path_);
}

int64_t File::size() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) fail_with_errno("measure", path_);
  return status.st_size;
}

MappedFile::MappedFile(const fs::path& path) : MappedFile(File::open(path), PROT_READ) {}

MappedFile::MappedFile(File& file) : MappedFile(file, PROT_READ | PROT_WRITE) {}

MappedFile::MappedFile(const File& file, int protection) {
  const size_t size = file.size();
  if (size == 0) return;
  void* address = ::mmap(nullptr, size, protection, MAP_SHARED, file.descriptor(), 0);
  if (address == MAP_FAILED) fail_with_errno("map", file.path());
  bytes_ = {static_cast<std::byte*>(address), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
}

void MappedFile::release_pages() const {
  if (!bytes_.empty()) ::madvise(bytes_.data(), bytes_.size(), MADV_DONTNEED);
}

fs::path temp_root() {
  const char* named = std::getenv("TMPDIR");
  const fs::path folder = named != nullptr && *named != '\0' ? named : "/tmp";
  if (!is_folder(folder)) {
    bad_input("there is no folder {} for temporary files; make it, or set TMPDIR to another",
              folder.string());
  }
  return fs::absolute(folder);
}

TempDir::TempDir(const fs::path& parent, std::string_view prefix) {
  std::string pattern = parent / fmt::format("{}XXXXXX", prefix);
  if (::mkdtemp(pattern.data()) == nullptr) fail_with_errno("create a folder in", parent);
  path_ = pattern;
}

TempDir::~TempDir() {
  std::error_code ignored;
  if (!is_kept_) fs::remove_all(path_, ignored);
}

bool is_file(const fs::path& path) {
  std::error_code absent;
  return fs::is_regular_file(path, absent);
}

bool is_folder(const fs::path& path) {
  std::error_code absent;
  return fs::is_directory(path, absent);
}

bool is_plain_name(std::string_view name) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) || c == '_' || c == '-' || c == '.';
  };
  return !name.empty() && name.size() <= 128 && name.front() != '.' &&
         std::all_of(name.begin(), name.end(), is_plain);
}

void read_in_pieces(const fs::path& path, const std::function<void(std::string_view)>& sink) {
  File file = File::open(path);
  std::string buffer(64 * kKiB, '\0');
  while (const size_t got = file.read(buffer.data(), buffer.size())) sink({buffer.data(), got});
}

void copy_contents(const fs::path& from, const fs::path& to) {
  File copy = File::create(to);
  read_in_pieces(from, [&](std::string_view piece) { copy.write(piece); });
}

std::string read_file(const fs::path& path) {
  std::string contents;
  read_in_pieces(path, [&](std::string_view piece) { contents += piece; });
  return contents;
}

void write_file(const fs::path& path, std::string_view contents) {
  File::create(path).write(contents);
}

void write_and_sync(const fs::path& path, std::string_view contents) {
  File file = File::create(path);
  file.write(contents);
  file.sync();
}

void sync_folder(const fs::path& folder) {
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) fail_with_errno("sync", folder);
  const bool synced = ::fsync(descriptor) == 0;
  ::close(descriptor);
  if (!synced) fail_with_errno("sync", folder);
}

void rename_durably(const fs::path& from, const fs::path& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) fail_with_errno("write", to);
  sync_folder(fs::absolute(to).parent_path());
}

}  // namespace berth
