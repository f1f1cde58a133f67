#include "engine/tasks/hold_out.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <set>

#include "common/sha256.h"
#include "engine/tasks/values.h"

namespace berth {
namespace {

[[noreturn]] void refuse_split(const v1::JobSpec& job, std::string_view lack) {
  bad_input(
      "{} has {}, so validation_split has none to hold out. Add rows, or set `validation_split_by: "
      "row` to hold out any",
      job.train_file(), lack);
}

// Texts among which every choice of so many to hold out is as likely.
struct Stratum {
  int64_t left = 0;
  int64_t wanted = 0;
};

// A row's stratum is its class or, if it has a list of labels, the rarest of those.
class Stratifier {
 public:
  Stratifier(const v1::JobSpec& job, const TokenFile& rows) : is_on_(job.stratify()) {
    for (int64_t row = 0; is_on_ && row < rows.rows(); ++row) {
      for (const int32_t label : rows.row(row).annotations) ++counts_[label];
    }
  }

  int32_t stratum_of(const Example& row) const {
    if (!is_on_ || counts_.empty()) return is_on_ ? row.class_id : 0;
    if (row.annotations.empty()) return -1;
    return std::ranges::min(row.annotations, {}, [&](int32_t label) { return counts_.at(label); });
  }

 private:
  bool is_on_;
  std::map<int32_t, int64_t> counts_;
};

// Each gets its share, rounded down. What is over goes to those that lost most by that, but none
// gives up its last text.
void apportion(int64_t wanted, int64_t texts, std::map<int32_t, Stratum>& strata) {
  std::vector<std::pair<int64_t, Stratum*>> by_remainder;
  int64_t over = wanted;
  for (auto& [id, stratum] : strata) {
    stratum.wanted = stratum.left * wanted / texts;
    over -= stratum.wanted;
    by_remainder.emplace_back(stratum.left * wanted % texts, &stratum);
  }
  std::ranges::stable_sort(by_remainder, std::greater(), &std::pair<int64_t, Stratum*>::first);
  for (const auto& [remainder, stratum] : by_remainder) {
    if (over == 0 || stratum->wanted + 1 == stratum->left) continue;
    ++stratum->wanted;
    --over;
  }
}

}  // namespace

std::string hold_out(const v1::JobSpec& job, const TokenFile& whole,
                     std::span<const RowLedger::Placed> rows, RowWriter& train,
                     RowWriter& validation) {
  const bool by_text = job.validation_split_by() != "row";
  // The rows that were made from one of the file's always stay together.
  const auto leader_of = [&](const RowLedger::Placed& each) {
    if (by_text) return each.first_copy;
    int64_t first = each.row;
    while (first > 0 && whole.row(first - 1).input_row == whole.row(each.row).input_row) --first;
    return first;
  };
  const auto is_copy = [&](const RowLedger::Placed& each) { return leader_of(each) != each.row; };
  const int64_t texts = std::ssize(rows) - std::ranges::count_if(rows, is_copy);
  if (whole.row(0).input_row == whole.row(whole.rows() - 1).input_row)
    bad_input("{} has one row, which validation_split cannot divide", job.train_file());
  if (texts < 2) refuse_split(job, "only copies of one text");

  const Stratifier stratifier(job, whole);
  std::map<int32_t, Stratum> strata;
  for (const RowLedger::Placed& each : rows) {
    if (!is_copy(each)) ++strata[stratifier.stratum_of(whole.row(each.row))].left;
  }
  apportion(std::clamp<int64_t>(std::llround(job.validation_split() * texts), 1, texts - 1), texts,
            strata);

  // The standard fixes its output, but no distribution's.
  std::mt19937_64 random(job.has_data_seed() ? job.data_seed()
                                             : std::llround(declared_default("data_seed")));
  std::vector<bool> held_out(rows.size());
  std::set<int32_t> trained_classes;
  for (const RowLedger::Placed& each : rows) {
    if (is_copy(each)) {
      held_out[each.row] = held_out[leader_of(each)];
    } else if (Stratum& stratum = strata[stratifier.stratum_of(whole.row(each.row))];
               static_cast<int64_t>(random() % stratum.left--) < stratum.wanted) {
      held_out[each.row] = true;
      --stratum.wanted;
    }
    if (!held_out[each.row]) trained_classes.insert(whole.row(each.row).class_id);
  }
  // A class with no training row could never be predicted, so it gets its first text back.
  for (const RowLedger::Placed& each : rows) {
    if (by_text && trained_classes.insert(whole.row(each.row).class_id).second)
      held_out[each.first_copy] = false;
  }
  Sha256 chosen;
  int64_t last_chosen = -1;
  for (const RowLedger::Placed& each : rows) {
    const Example row = whole.row(each.row);
    const bool validates = held_out[by_text ? each.first_copy : each.row];
    (validates ? validation : train).add(each.line, row, /*truncated=*/false, each.hash);
    if (validates && std::exchange(last_chosen, row.input_row) != row.input_row) {
      chosen.update(fmt::format("{},", row.input_row));
    }
  }
  if (validation.lengths().rows() == 0)
    refuse_split(job, "too few different texts for its classes");
  return chosen.finish();
}

}  // namespace berth
