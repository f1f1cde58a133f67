#include "engine/hf/safetensors.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "common/artifact_store.h"
#include "common/error.h"
#include "common/json_limits.h"
#include "engine/hf/folder.h"

namespace berth {
namespace {

std::vector<int64_t> shape_in(const nlohmann::json& fields) {
  std::vector<int64_t> shape;
  for (const auto& size : fields.at("shape").get_ref<const nlohmann::json::array_t&>()) {
    shape.push_back(static_cast<int64_t>(json_count(size)));
  }
  return shape;
}

int64_t size_of_file(const std::vector<StateTensor>& entries) {
  int64_t bytes = std::ssize(safetensors_header(entries));
  for (const StateTensor& entry : entries) bytes += 4 * element_count(entry.shape);
  return bytes;
}

}  // namespace

SafetensorsReader::SafetensorsReader(const fs::path& path) : TensorFile(path) {
  const uint64_t size = file().size();
  uint64_t header_bytes = 0;
  if (size >= sizeof header_bytes) file().read_at(0, &header_bytes, sizeof header_bytes);
  const uint64_t start = sizeof header_bytes + header_bytes;
  if (start > size || header_bytes > size) {
    bad_input("{} is not a safetensors file, or is cut short (was it fetched without Git LFS?)",
              name());
  }
  if (header_bytes > kMaxHeaderBytes) {
    bad_input("{} has a header over the limit of {}", name(), format_bytes(kMaxHeaderBytes));
  }
  std::string text(header_bytes, '\0');
  file().read_at(sizeof header_bytes, text.data(), text.size());
  if (const std::string excess = json_excess(text); !excess.empty()) {
    bad_input("{} has a header that {}", name(), excess);
  }

  const bool has_values = path.filename() != kWeightsHeaderFile;
  const uint64_t room = has_values ? size - start : kMaxArtifactBytes;
  uint64_t used = start;
  try {
    const auto header = nlohmann::json::parse(text);
    for (const auto& [tensor, fields] : header.get_ref<const nlohmann::json::object_t&>()) {
      if (tensor == "__metadata__") continue;
      const uint64_t begin = json_count(fields.at("data_offsets").at(0));
      const uint64_t end = json_count(fields.at("data_offsets").at(1));
      if (begin > end || end > room) {
        bad_input("{} is cut short: it has {} bytes, and {:.200?} lies beyond them", name(), size,
                  tensor);
      }
      used = std::max(used, start + end);
      add({.name = tensor,
           .dtype = fields.at("dtype"),
           .shape = shape_in(fields),
           .offset = static_cast<int64_t>(start + begin),
           .bytes = static_cast<int64_t>(end - begin)});
    }
  } catch (const nlohmann::json::exception&) {
    bad_input("{} is not a safetensors file: its header is malformed", name());
  }
  if (used < size) {
    bad_input("{} is damaged: it has {} bytes, but its tensors end at {}", name(), size, used);
  }
}

std::string safetensors_header(const std::vector<StateTensor>& entries) {
  nlohmann::ordered_json header = {{"__metadata__", {{"format", "pt"}}}};
  int64_t end = 0;
  for (const auto& [name, shape] : entries) {
    const int64_t begin = std::exchange(end, end + 4 * element_count(shape));
    header[name] = {{"dtype", "F32"}, {"shape", shape}, {"data_offsets", {begin, end}}};
  }
  // Padded, so that the tensors are aligned for readers that map the file.
  std::string text = header.dump();
  text.resize(round_up(std::ssize(text), 8), ' ');
  const uint64_t header_bytes = text.size();
  return text.insert(0, reinterpret_cast<const char*>(&header_bytes), sizeof header_bytes);
}

SafetensorsWriter::SafetensorsWriter(const fs::path& path, const std::vector<StateTensor>& entries)
    : file_(File::overwrite(path, size_of_file(entries))) {
  file_.write(safetensors_header(entries));
}

}  // namespace berth
