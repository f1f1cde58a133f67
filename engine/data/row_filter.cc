#include "engine/data/row_filter.h"

#include <algorithm>

#include "common/error.h"
#include "engine/data/json_lines.h"
#include "engine/data/text.h"

namespace berth {
namespace {

std::string filter_value(std::string_view text) {
  text = trim_space(text);
  for (const char* spelling : {"True", "TRUE", "False", "FALSE"}) {
    if (text == spelling) return fold_case(text);
  }
  return canonical_label(text);
}

// As in `answer == "accept"`.
std::string_view without_quotes(std::string_view text) {
  text = trim_space(text);
  const bool has_them =
      text.size() > 1 && text.front() == text.back() && text.find_first_of("\"'") == 0;
  return has_them ? text.substr(1, text.size() - 2) : text;
}

// As "a,b", "a|b" and "['a', 'b']" have a.
bool has_item(std::string_view list, std::string_view item) {
  if (item.empty()) return false;
  if (list.starts_with('[') && list.ends_with(']')) list = list.substr(1, list.size() - 2);
  for (size_t start = 0, end = 0; start <= list.size(); start = end + 1) {
    end = std::min(list.find_first_of(",;|", start), list.size());
    if (without_quotes(list.substr(start, end - start)) == item) return true;
  }
  return false;
}

}  // namespace

std::vector<ColumnFilter> parse_filter(
    const google::protobuf::RepeatedPtrField<std::string>& items) {
  std::vector<ColumnFilter> filters;
  for (const std::string_view item : items) {
    const size_t equals = item.find('=');
    std::string_view column = item.substr(0, equals);
    const bool is_negated = column.ends_with('!');
    column = trim_space(column.substr(0, column.size() - (is_negated ? 1 : 0)));
    if (equals == item.npos || column.empty() || column.ends_with('<') || column.ends_with('>')) {
      bad_input("a filter is COLUMN=VALUE or COLUMN!=VALUE, not {}", excerpt(item));
    }
    std::string_view value = item.substr(equals + 1);
    if (value.starts_with('=')) value.remove_prefix(1);
    auto filter = std::ranges::find(filters, column, &ColumnFilter::column);
    if (filter == filters.end()) filter = filters.insert(filter, {.column = std::string(column)});
    (is_negated ? filter->unwanted : filter->wanted).push_back(filter_value(without_quotes(value)));
  }
  return filters;
}

RowFilter::RowFilter(const v1::JobSpec& job, const DataFile& file, const std::vector<size_t>& cells,
                     const std::vector<std::string>& names, bool is_table)
    : file_(file) {
  for (ColumnFilter& filter : parse_filter(job.filter())) {
    const size_t i = conditions_.size();
    Condition condition{std::move(filter), cells[i], {file, names[i], is_table}};
    for (auto* listed : {&condition.filter.wanted, &condition.filter.unwanted}) {
      for (std::string& value : *listed) {
        const std::string* name = condition.classes.name_of(value);
        if (name != nullptr && !condition.classes.has(value)) value = filter_value(*name);
        condition.unseen.insert(value);
      }
    }
    conditions_.push_back(std::move(condition));
  }
}

bool RowFilter::passes(const Record& record) {
  bool passes = true;
  for (Condition& condition : conditions_) passes &= meets(condition, record);
  any_passed_ |= passes;
  if (!passes) ++left_out_;
  return passes;
}

bool RowFilter::meets(Condition& condition, const Record& record) {
  constexpr size_t kValuesShown = 10;
  const ColumnFilter& filter = condition.filter;
  const std::string_view cell =
      condition.cell < record.cells.size() ? record.cells[condition.cell] : std::string_view();
  const auto items = record.lists.find(condition.cell);
  if ((items != record.lists.end() && !items->second.empty()) || cell == kListCell ||
      cell == kNestedCell) {
    file_.refuse(record.line, "a filter compares single values, but {} has several",
                 excerpt(filter.column));
  }
  const std::string* name = condition.classes.name_of(cell);
  const std::string value = filter_value(name != nullptr ? *name : cell);
  const bool is_wanted = std::ranges::count(filter.wanted, value) > 0;
  const bool is_unwanted = std::ranges::count(filter.unwanted, value) > 0;
  if (!is_wanted && !is_unwanted) refuse_near_miss(filter, value, record.line);
  condition.unseen.erase(value);
  if ((is_wanted || filter.wanted.empty()) && !is_unwanted) return true;
  if (some_values_.size() < kValuesShown) some_values_.insert(shortened(value));
  return false;
}

void RowFilter::refuse_near_miss(const ColumnFilter& filter, const std::string& value,
                                 int64_t line) const {
  const std::string likeness = likeness_of(value);
  for (const auto* listed : {&filter.wanted, &filter.unwanted}) {
    for (const std::string& each : *listed) {
      const char* doubt = has_item(each, value)           ? "is only a part of"
                          : has_item(value, each)         ? "may be a list that has"
                          : likeness_of(each) == likeness ? "may be another spelling of"
                                                          : nullptr;
      if (doubt == nullptr) continue;
      file_.refuse(line,
                   "{} in {} {} the filter's {}. Give it a condition of its own, with = or !=",
                   excerpt(value), excerpt(filter.column), doubt, excerpt(each));
    }
  }
}

void RowFilter::finish(Findings& findings) const {
  if (left_out_ > 0 && !any_passed_ && !file_.is_part) {
    bad_input("no row of {} passes the filter. The rows have values such as {}", file_.name,
              excerpts(std::vector(some_values_.begin(), some_values_.end())));
  }
  findings.skipped_rows += left_out_;
  if (left_out_ > 0) {
    findings.notes.push_back(fmt::format("{}: left out {} row{} by the filter.", file_.name,
                                         left_out_, left_out_ == 1 ? "" : "s"));
  }
  for (const Condition& condition : conditions_) {
    if (condition.unseen.empty()) continue;
    findings.notes.push_back(
        fmt::format("{}: no row has the filter's {} in {}.", file_.name,
                    excerpts(std::vector(condition.unseen.begin(), condition.unseen.end())),
                    excerpt(condition.filter.column)));
  }
}

}  // namespace berth
