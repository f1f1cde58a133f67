#include "engine/data/class_folders.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/glob.h"
#include "engine/data/format.h"
#include "engine/data/line_reader.h"
#include "engine/hf/dataset_layout.h"

namespace berth {
namespace {

std::vector<std::string> files_of_classes(const fs::path& folder) {
  std::vector<std::string> files = files_within(folder);
  std::erase_if(files, [](const fs::path& file) {
    return !file.has_parent_path() || file.filename() == "Thumbs.db" ||
           file.filename() == "desktop.ini" || *file.begin() == "__MACOSX";
  });
  return files;
}

std::string whole_text_of(const DataFile& file) {
  std::string text;
  LineReader lines(file);
  for (std::string_view line; lines.next(line);) {
    if (text.append(line).append("\n").size() <= kMaxRowBytes) continue;
    bad_input("{} is over the limit of {} for a row", file.name, format_bytes(kMaxRowBytes));
  }
  return text.erase(text.find_last_not_of('\n') + 1);
}

}  // namespace

bool has_class_folders(const fs::path& folder) {
  const std::vector<std::string> files = files_of_classes(folder);
  return !files.empty() && std::ranges::all_of(files, [](const std::string& file) {
    return data_extension(file) == ".txt" || kind_of_data_file(file).empty();
  });
}

void gather_class_folders(const fs::path& folder, const std::string& encoding,
                          const fs::path& rows) {
  File out = File::create(rows);
  for (const fs::path file : files_of_classes(folder)) {
    const nlohmann::ordered_json row = {
        {"file", file.string()},
        {"text", whole_text_of({folder / file, folder / file, encoding})},
        {"label", file.begin()->string()}};
    out.write(row.dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace) +
              "\n");
  }
}

}  // namespace berth
