#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "berth/v1/job.pb.h"
#include "engine/data/source.h"
#include "engine/tasks/label_census.h"
#include "engine/tasks/tokenize.h"

namespace berth {

inline std::vector<std::string> label_names(const v1::DataSummary& data) {
  return {data.labels().begin(), data.labels().end()};
}

// The names that a job's labels or tags are drawn from.
class Classes {
 public:
  // `origin` says whose they are, for messages.
  Classes(std::vector<std::string> names, std::string_view origin);

  // The job's `labels`; or the model's, if the file has only some of those; or else the file's, in
  // the order that it declares or sorted. Reads the file through.
  static Classes of_training_file(const v1::JobSpec& job, LabelKind kind, const DataUse& use,
                                  const ExampleSource& train);
  // The model's. To evaluate, reads the file through.
  static Classes of_model(const v1::JobSpec& job, LabelKind kind, const DataUse& use,
                          const ExampleSource& source);

  // The class of that name or, failing that, the only one that is spelt much the same.
  std::optional<int32_t> find(std::string_view label) const;
  // Throws kBadInput, naming the line, for a label that is not one of the classes.
  int32_t id_of(const DataFile& file, int64_t line, std::string_view label) const;

  // Puts the names in the summary, and says how the file's labels were matched to them.
  void describe(v1::DataSummary& summary) const;

 private:
  // Whether every label of the file is a class, and no two are the same one.
  bool covers(const LabelCensus& census) const;
  // Whether the file's labels are numbers that may stand for these names.
  bool may_be_numbered(const LabelCensus& census) const;
  // From now on, the number i stands for the class named order[i].
  void number_as(const std::vector<std::string>& order);
  // For a file that names its numbered classes. Returns false if those are to be matched by name.
  bool match_by_place(const std::vector<std::string>& declared);
  // Another file of the job may have the bare numbers.
  void take_declared(const std::vector<std::string>& declared);
  // The model's classes and then the file's others, if the two have some in common.
  std::optional<Classes> extended_by(const std::vector<std::string>& found) const;
  void require_all_of(const LabelCensus& census) const;
  void note_unused(const LabelCensus& census);

  std::vector<std::string> names_;
  std::string_view origin_;
  std::map<std::string, int32_t, std::less<>> ids_;
  std::map<std::string, std::optional<int32_t>> alike_;  // Unset where several are.
  size_t numbers_ = 0;                                   // How many stand for names.
  bool are_declared_ = false;
  std::vector<std::string> notes_;
};

}  // namespace berth
