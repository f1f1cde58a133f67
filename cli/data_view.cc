#include "cli/data_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "cli/terminal.h"
#include "common/text.h"
#include "common/units.h"
#include "engine/data/text.h"

namespace berth {
namespace {

constexpr int kLabelsShown = 16;
constexpr int64_t kHistogramCells = 40;
constexpr double kNotableUnknownShare = 0.005;

// The training rows, unless the job does not train.
const v1::LengthStats& main_lengths(const v1::DataSummary& data) {
  return data.train_rows() > 0 ? data.train_lengths() : data.validation_lengths();
}

std::string describe_rows(const v1::DataSummary& data) {
  const v1::LengthStats& lengths = main_lengths(data);
  const bool trains = data.train_rows() > 0;
  const bool several = data.texts_per_row() > 1;
  std::string text =
      fmt::format("Data:   {} of {}{} to {} tokens{}",
                  format_count(lengths.rows(), trains ? "training row" : "row"),
                  several ? fmt::format("{}{} texts and ", data.has_shorter_rows() ? "up to " : "",
                                        data.texts_per_row())
                          : "",
                  lengths.shortest(), lengths.longest(), several ? " in all" : "");
  if (trains && data.validation_rows() > 0) {
    text += ", " + format_count(data.validation_rows(), "validation row");
  }
  std::vector<std::string> remarks;
  const auto remark = [&](int64_t count, std::string_view noun, std::string_view what) {
    if (count > 0) remarks.push_back(fmt::format("{} {}", format_count(count, noun), what));
  };
  remark(data.truncated_rows(), "row", "cut to max_length");
  remark(data.skipped_rows(), "row", "left out");
  remark(data.validation_rows_in_train(), "validation row", "also in training");
  if (data.unknown_share() >= kNotableUnknownShare) {
    remarks.push_back(
        fmt::format("{:.1f}% of tokens unknown to the vocabulary", 100 * data.unknown_share()));
  }
  if (!remarks.empty()) text += fmt::format("\n        {}", fmt::join(remarks, ", "));
  return text + "\n";
}

std::string describe_columns(const v1::DataSummary& data) {
  const std::vector<std::string> texts(data.text_columns().begin(), data.text_columns().end());
  return fmt::format(
      "Text:   column{} {}{}\n", texts.size() == 1 ? "" : "s", excerpts(texts),
      data.label_column().empty() ? "" : ", labelled by " + excerpt(data.label_column()));
}

std::string describe_sample(const v1::DataSummary& data) {
  std::string text;
  for (const v1::Sample& cell : data.sample()) {
    text += fmt::format("{:8}{}{}: {}\n", text.empty() ? "Sample:" : "",
                        cell.is_label() ? "label" : "text",
                        cell.column().empty() ? "" : " in " + excerpt(cell.column()),
                        printable(fmt::format("{:?}", cell.value())));
  }
  return text;
}

std::string describe_labels(const v1::DataSummary& data) {
  const auto& counts =
      data.train_rows() > 0 ? data.train_label_counts() : data.validation_label_counts();
  std::vector<std::string> shown;
  for (int id = 0; id < std::min(data.labels_size(), kLabelsShown); ++id) {
    shown.push_back(printable(data.labels(id)));
    if (id < counts.size()) shown.back() += fmt::format(" ({})", format_count(counts[id]));
  }
  const int hidden = data.labels_size() - kLabelsShown;
  return fmt::format("Labels: {}{}\n", fmt::join(shown, ", "),
                     hidden > 0 ? fmt::format(" and {} more", hidden) : "");
}

std::string describe_lengths(const v1::LengthStats& lengths) {
  const auto& histogram = lengths.histogram();
  const int bins = std::min(histogram.size(), 32);
  std::string text;
  for (int bin = 0; bin < bins; ++bin) {
    if (text.empty() && histogram[bin] <= 0) continue;
    const int64_t most = *std::max_element(histogram.begin(), histogram.end());
    const int64_t longest = int64_t{1} << bin;
    // A bin that has any row gets a cell.
    const int64_t cells =
        std::max<int64_t>(0, (histogram[bin] * kHistogramCells + most - 1) / most);
    text += fmt::format("{:8}{:>9} {:>{}} {:▪<{}}\n", text.empty() ? "Tokens:" : "",
                        fmt::format("{}-{}", longest / 2 + 1, longest),
                        format_count(histogram[bin]), format_count(most).size() + 1, "", cells);
  }
  return text;
}

}  // namespace

std::string describe_data(const v1::DataSummary& data) {
  std::string text;
  if (data.train_rows() + data.validation_rows() > 0) text += describe_rows(data);
  if (!data.text_columns().empty()) text += describe_columns(data);
  text += describe_sample(data);
  if (!data.labels().empty()) text += describe_labels(data);
  return text + describe_lengths(main_lengths(data));
}

std::string describe_inputs(const v1::PreparedJob& job) {
  std::string text = describe_data(job.data());
  for (const std::string& note : job.data().notes()) text += describe_note(note) + "\n";
  for (const std::string& note : job.notes()) text += describe_note(note) + "\n";
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

std::string describe_note(const std::string& note) { return "Note: " + printable(note); }

}  // namespace berth
