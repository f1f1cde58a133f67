#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "common/files.h"

namespace berth {

struct FileExtent {
  int64_t offset = 0;
  int64_t bytes = 0;
};

struct ZipMember : FileExtent {
  uint32_t crc = 0;  // 0 if torch.save was told not to work it out.
};

using ZipMembers = std::map<std::string, ZipMember>;

// Where the members of a zip archive lie in it, by name. Throws kBadInput, calling the file `name`,
// unless they are all there and none is compressed.
ZipMembers locate_zip_members(const File& archive, const std::string& name);

// Reads each member through, and throws kBadInput unless it has its CRC.
void check_zip_members(const File& archive, const std::string& name, const ZipMembers& members);

}  // namespace berth
