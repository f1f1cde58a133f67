#include "engine/data/row_ledger.h"

#include <algorithm>
#include <string_view>

namespace berth {

RowLedger::RowLedger(const fs::path& parent)
    : scratch_(parent, ".ledger-"), file_(File::create(scratch_.path() / "entries")) {}

void RowLedger::add(int64_t line, std::span<const int32_t> ids) {
  const std::string_view bytes(reinterpret_cast<const char*>(ids.data()), ids.size_bytes());
  held_.push_back({.hash = std::hash<std::string_view>()(bytes), .line = line});
  if (held_.size() == kEntriesPerRead) flush();
}

void RowLedger::flush() {
  file_.write(held_.data(), std::span(held_).size_bytes());
  held_.clear();
}

void RowLedger::read(size_t count, const std::function<void(std::span<Entry>)>& visit) {
  flush();
  File input = File::open(file_.path());
  std::vector<Entry> entries(std::min(count, input.size() / sizeof(Entry)));
  while (const size_t bytes = input.read(entries.data(), std::span(entries).size_bytes())) {
    visit(std::span(entries).first(bytes / sizeof(Entry)));
  }
}

void RowLedger::with_copies(const std::function<void(std::span<const Placed>)>& use) {
  File copy = File::create(scratch_.path() / "placed");
  int64_t row = 0;
  read(kEntriesPerRead, [&](std::span<const Entry> entries) {
    std::vector<Placed> lot;
    for (const Entry& entry : entries) lot.push_back({entry.hash, row++, entry.line});
    copy.write(lot.data(), std::span(lot).size_bytes());
  });
  MappedFile mapping(copy);
  const std::span all(reinterpret_cast<Placed*>(mapping.writable_bytes().data()), row);
  // Until it is replaced, first_copy is the hash.
  std::ranges::sort(all, {},
                    [](const Placed& each) { return std::pair(each.first_copy, each.row); });
  for (auto at = all.begin(); at != all.end();) {
    const Placed first = *at;
    for (; at != all.end() && at->first_copy == first.first_copy; ++at) at->first_copy = first.row;
  }
  std::ranges::sort(all, {}, &Placed::row);
  use(all);
}

LineTally rows_also_in(RowLedger& rows, RowLedger& others, size_t rows_at_once) {
  using Entry = RowLedger::Entry;
  LineTally tally;
  rows.read(rows_at_once, [&](std::span<Entry> lot) {
    std::ranges::sort(lot, {}, &Entry::hash);
    std::vector<bool> found(lot.size());
    others.read(kEntriesPerRead, [&](std::span<const Entry> entries) {
      for (const Entry& other : entries) {
        size_t at = std::ranges::lower_bound(lot, other.hash, {}, &Entry::hash) - lot.begin();
        for (; at < lot.size() && lot[at].hash == other.hash && !found[at]; ++at) found[at] = true;
      }
    });
    size_t count = 0;
    for (size_t at = 0; at < lot.size(); ++at) {
      if (found[at]) lot[count++] = lot[at];
    }
    std::ranges::sort(lot.first(count), {}, &Entry::line);
    for (const Entry& entry : lot.first(count)) tally.add(entry.line);
  });
  return tally;
}

}  // namespace berth
