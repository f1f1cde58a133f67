#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "berth/v1/job.pb.h"
#include "engine/data/source.h"

namespace berth {

inline constexpr size_t kMaxClasses = 10000;
inline constexpr size_t kMaxLabelBytes = 256;

// The different labels of a file.
struct LabelCensus {
  struct Entry {
    std::string name;
    int64_t count = 0;
    int64_t line = 0;  // Where it first is.
  };

  // Reads the file through.
  explicit LabelCensus(const ExampleSource& source);

  std::vector<std::string> names() const;
  bool has(std::string_view name) const;

  // These are in label_doubts.cc. Both throw kBadInput, naming the keys that settle it, unless the
  // job has literal_labels. The first is for labels that may not be classes at all: scores, lists,
  // marks of a row that has no label, or several spellings of one. The second is for one label's
  // column of 0 and 1.
  void refuse_doubtful(const v1::JobSpec& job, LabelKind kind) const;
  void refuse_lone_indicator(const v1::JobSpec& job, LabelKind kind) const;

  const ExampleSource& source;
  std::vector<Entry> entries;  // Numbers by value, and then other names by code point.
  int64_t rows = 0;
  bool has_lists = false;
  bool names_every_label = false;  // Whether rows say which labels do not apply, too.
};

}  // namespace berth
