#include "engine/data/columnar.h"

#include <optional>

#include "common/module.h"
#include "engine/data/arrow/module.h"

namespace berth {
namespace {

std::optional<ColumnarFormat> columnar_format(const DataFile& file) {
  std::string start(8, '\0');
  if (!is_file(file.path) || fs::file_size(file.path) < start.size()) return {};
  File::open(file.path).read_at(0, start.data(), start.size());
  // A table's first name may start with PAR1, but no control character follows it.
  const bool is_binary = start[4] < ' ' && std::string_view("\t\r\n").find(start[4]) == start.npos;
  if (start.starts_with("PAR1") && is_binary) return ColumnarFormat::kParquet;
  if (start.starts_with("ARROW1") && start[6] == 0) return ColumnarFormat::kArrowFile;
  if (start.starts_with("\xFF\xFF\xFF\xFF")) return ColumnarFormat::kArrowStream;
  return std::nullopt;
}

}  // namespace

bool is_columnar(const DataFile& file) { return columnar_format(file).has_value(); }

std::unique_ptr<ColumnarFile> open_columnar(const DataFile& file) {
  static const auto* const kModule =
      static_cast<const ArrowModule*>(load_module("berth_arrow", "Apache Arrow"));
  const std::optional<ColumnarFormat> format = columnar_format(file);
  if (!format) bad_input("{} is neither Parquet nor Arrow", file.name);
  return kModule->open(file, *format);
}

}  // namespace berth
