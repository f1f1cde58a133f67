#include "engine/data/row_ledger.h"

#include <algorithm>
#include <string_view>

#include "common/scratch_list.h"

namespace berth {

RowLedger::RowLedger(const fs::path& parent)
    : scratch_(parent, ".ledger-"), file_(File::create(scratch_.path() / "entries")) {}

uint64_t hash_of_tokens(std::span<const int32_t> ids) {
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(ids.data()), ids.size_bytes()});
}

void RowLedger::add(int64_t line, uint64_t hash) {
  held_.push_back({.hash = hash, .line = line});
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
  ScratchList<Placed> placed(scratch_.path());
  int64_t row = 0;
  read(kEntriesPerRead, [&](std::span<const Entry> entries) {
    for (const Entry& entry : entries) placed.add({entry.hash, 0, row++, entry.line});
  });
  const std::span<Placed> all = placed.items();
  std::ranges::sort(all, {}, [](const Placed& each) { return std::pair(each.hash, each.row); });
  for (auto at = all.begin(); at != all.end();) {
    const Placed first = *at;
    for (; at != all.end() && at->hash == first.hash; ++at) at->first_copy = first.row;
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
