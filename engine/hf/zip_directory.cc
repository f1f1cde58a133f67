// Tensors are read where they lie, so all that is needed of zip is its directory. libzip does not
// tell a member's offset, and the distributions' minizip misreads those beyond 4 GiB. The numbers
// here are the places of fields in the records of PKWARE's APPNOTE, section 4.3.

#include "engine/hf/zip_directory.h"

#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <string_view>
#include <vector>

#include "common/error.h"
#include "common/units.h"

namespace berth {
namespace {

constexpr uint64_t kMostDirectoryBytes = 4 * kMiB;

class ZipDirectoryReader {
 public:
  ZipDirectoryReader(const File& archive, const std::string& name)
      : archive_(archive), name_(name), size_(archive.size()) {}

  ZipMembers members() const {
    const std::string directory = read_directory();
    ZipMembers members;
    uint64_t total_bytes = 0;
    for (std::string_view rest = directory; !rest.empty();) {
      const std::string_view entry = take(rest, 46);
      require(entry.starts_with("PK\x01\x02"));
      const std::string_view member = take(rest, field(entry, 28, 2));
      const std::string_view extras = take(rest, field(entry, 30, 2));
      take(rest, field(entry, 32, 2));  // A comment.
      if (field(entry, 10, 2) != 0 || (field(entry, 8, 2) & 1) != 0) {
        bad_input("{} has the compressed or encrypted member {:?}, which torch.save never writes",
                  name_, member.substr(0, 200));
      }
      const FileExtent extent = locate(entry, extras);
      total_bytes += extent.bytes;
      require(total_bytes <= size_);  // Members that overlap could take for ever to check.
      members[std::string(member)] = {extent, static_cast<uint32_t>(field(entry, 16, 4))};
    }
    return members;
  }

 private:
  // torch.save writes no comment, so the closing record is the last thing in the file. Before it
  // may come the place of another, with wider fields.
  std::string read_directory() const {
    const std::string closing = read(size_ - 22, 22);
    require(closing.starts_with("PK\x05\x06"));
    uint64_t bytes = field(closing, 12, 4);
    uint64_t offset = field(closing, 16, 4);
    if (const std::string locator = read(size_ - 42, 20); locator.starts_with("PK\x06\x07")) {
      const std::string wide = read(field(locator, 8, 8), 56);
      require(wide.starts_with("PK\x06\x06"));
      bytes = field(wide, 40, 8);
      offset = field(wide, 48, 8);
    }
    if (bytes > kMostDirectoryBytes) {
      bad_input("{} has a zip directory over the limit of {}", name_,
                format_bytes(kMostDirectoryBytes));
    }
    return read(offset, bytes);
  }

  FileExtent locate(std::string_view entry, std::string_view extras) const {
    // The extra of type 1 has, in this order, those of three fields that overflowed.
    std::string_view wide;
    while (extras.size() >= 4) {
      const std::string_view head = take(extras, 4);
      const std::string_view body = take(extras, field(head, 2, 2));
      if (field(head, 0, 2) == 1) wide = body;
    }
    const auto widened = [&](size_t at) {
      const uint64_t narrow = field(entry, at, 4);
      return narrow == 0xFFFFFFFF ? field(take(wide, 8), 0, 8) : narrow;
    };
    const uint64_t bytes = widened(24);
    require(widened(20) == bytes);  // Its size when compressed.
    const uint64_t header_offset = widened(42);

    const std::string header = read(header_offset, 30);
    const uint64_t offset = header_offset + 30 + field(header, 26, 2) + field(header, 28, 2);
    require(header.starts_with("PK\x03\x04") && holds(offset, bytes));
    return {static_cast<int64_t>(offset), static_cast<int64_t>(bytes)};
  }

  static uint64_t field(std::string_view record, size_t at, size_t bytes) {
    uint64_t value = 0;
    std::memcpy(&value, &record[at], bytes);
    return value;
  }

  std::string_view take(std::string_view& rest, uint64_t bytes) const {
    require(bytes <= rest.size());
    const std::string_view taken = rest.substr(0, bytes);
    rest.remove_prefix(bytes);
    return taken;
  }

  bool holds(uint64_t offset, uint64_t bytes) const {
    return offset <= size_ && bytes <= size_ - offset;
  }

  std::string read(uint64_t offset, uint64_t bytes) const {
    require(holds(offset, bytes));
    std::string text(bytes, '\0');
    archive_.read_at(static_cast<int64_t>(offset), text.data(), bytes);
    return text;
  }

  void require(bool sound) const {
    if (!sound) bad_input("{} is cut short or damaged: its zip directory cannot be read", name_);
  }

  const File& archive_;
  const std::string& name_;
  const uint64_t size_;
};

}  // namespace

ZipMembers locate_zip_members(const File& archive, const std::string& name) {
  return ZipDirectoryReader(archive, name).members();
}

void check_zip_members(const File& archive, const std::string& name, const ZipMembers& members) {
  std::vector<Bytef> piece;
  for (const auto& [path, member] : members) {
    if (member.crc == 0) continue;
    uLong crc = 0;
    for (int64_t done = 0; done < member.bytes; done += kMiB) {
      piece.resize(std::min(kMiB, member.bytes - done));
      archive.read_at(member.offset + done, piece.data(), piece.size());
      crc = crc32_z(crc, piece.data(), piece.size());
    }
    if (crc != member.crc) {
      bad_input("{} is damaged: its member {:.200?} fails its CRC; fetch or copy it again", name,
                path);
    }
  }
}

}  // namespace berth
