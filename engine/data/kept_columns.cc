#include "engine/data/kept_columns.h"

#include <nlohmann/json.hpp>

namespace berth {

void write_kept_columns(const ExampleSource& source, const std::vector<std::string>& columns,
                        const std::function<bool(int64_t row)>& is_wanted, const fs::path& path) {
  File file = File::create(path);
  std::string held;
  int64_t lines = 0;
  source.read_cells(columns, [&](int64_t row, const nlohmann::ordered_json& cells) {
    if (!is_wanted(row)) return;
    held.append(row - lines, '\n').append(cells.dump()).append("\n");
    lines = row + 1;
    if (std::ssize(held) > 64 * kKiB) file.write(std::exchange(held, {}));
  });
  file.write(held);
}

const std::string& KeptColumnsReader::line_of(int64_t row) {
  for (; lines_read_ <= row; ++lines_read_) {
    if (!std::getline(lines_, line_)) line_.clear();
  }
  return line_;
}

}  // namespace berth
