// A model learns from how rows differ, so a file whose rows are all alike teaches it nothing.

#include <algorithm>

#include "engine/tasks/task.h"

namespace berth {
namespace {

template <typename Same>
bool are_all_alike(const TokenFile& rows, const Same& same) {
  const Example first = rows.row(0);
  for (int64_t row = 1; row < rows.rows(); ++row) {
    if (!same(first, rows.row(row))) return false;
  }
  return rows.rows() > 1;
}

// A job that lists its classes may train on one of them, and so classification is not here.
bool have_one_target(const v1::PreparedJob& job, LabelKind kind, const TokenFile& rows) {
  if (kind == LabelKind::kTags) {
    const auto& counts = job.data().train_label_counts();
    return rows.rows() > 1 && std::ranges::count(counts, 0) + 1 == counts.size();
  }
  if (kind != LabelKind::kScore && kind != LabelKind::kClassList) return false;
  return are_all_alike(rows, [](const Example& a, const Example& b) {
    return a.score == b.score && std::ranges::equal(a.annotations, b.annotations);
  });
}

}  // namespace

void check_training(const v1::PreparedJob& job, const TokenFile& rows) {
  const TaskDefinition& task = task_of(job.job());
  if (task.check_training != nullptr) return task.check_training(job, rows);
  if (task.head != Head::kSequence && task.head != Head::kToken) return;
  const std::string& file = job.job().train_file();
  if (have_one_target(job, task.columns(job.job()).kind, rows)) {
    bad_input(
        "{}: every row is labelled alike, so there is nothing to learn. Check which columns hold "
        "the labels",
        file);
  }
  const auto have_same_text = [](const Example& a, const Example& b) {
    return std::ranges::equal(a.ids, b.ids);
  };
  // A tagger learns from how the words of one sentence differ. Unknown words are all alike, but the
  // job has allowed those.
  const bool needs_other_texts = task.head == Head::kSequence && !job.job().has_max_unknown_share();
  if (needs_other_texts && are_all_alike(rows, have_same_text)) {
    bad_input(
        "{}: every row has the same tokens, so there is nothing to learn. Check text_columns and "
        "max_length",
        file);
  }
}

}  // namespace berth
