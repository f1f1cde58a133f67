#include "engine/tasks/label_census.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "engine/data/text.h"

namespace berth {
namespace {

std::tuple<bool, double, std::string_view> class_order(const LabelCensus::Entry& label) {
  const std::optional<double> number = parse_decimal(label.name);
  return {!number.has_value(), number.value_or(0), label.name};
}

}  // namespace

LabelCensus::LabelCensus(const ExampleSource& source) : source(source) {
  std::map<std::string, Entry> found;
  const auto entry_of = [&](const std::string& label, int64_t line) -> Entry& {
    const std::string name = canonical_label(label);
    if (const auto known = found.find(name); known != found.end()) return known->second;
    if (name.size() > kMaxLabelBytes) {
      source.file().refuse(line, "the label {} is over {} bytes long; is label_column right?",
                           excerpt(name), kMaxLabelBytes);
    }
    if (found.size() == kMaxClasses) {
      source.file().refuse(line,
                           "there are over {} different labels; check label_column, or set "
                           "`task: regression` for scores",
                           kMaxClasses);
    }
    return found[name] = {.name = name, .line = line};
  };
  source.read([&](const TextExample& row) {
    ++rows;
    has_lists |= row.has_list || row.labels.size() > 1;
    names_every_label |= !row.other_labels.empty();
    for (size_t i = 0; i < row.labels.size(); ++i)
      ++entry_of(row.labels[i], row.line_of_label(i)).count;
    for (const std::string& label : row.other_labels) entry_of(label, row.line);
  });
  for (auto& [name, entry] : found) entries.push_back(std::move(entry));
  std::ranges::sort(entries, {}, class_order);
}

std::vector<std::string> LabelCensus::names() const {
  std::vector<std::string> names(entries.size());
  std::ranges::transform(entries, names.begin(), &Entry::name);
  return names;
}

bool LabelCensus::has(std::string_view name) const {
  const Entry wanted{.name = std::string(name)};
  return std::ranges::binary_search(entries, class_order(wanted), {}, class_order);
}

}  // namespace berth
