#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "berth/v1/job.pb.h"
#include "engine/data/source.h"
#include "engine/tasks/tokenize.h"

namespace berth {

inline constexpr size_t kMaxClasses = 10000;
inline constexpr size_t kMaxLabelBytes = 256;

// The names that a job's labels or tags are drawn from.
class Classes {
 public:
  // The job's `labels`, or else the file's, sorted. Reads the file through.
  static Classes of_training_file(const v1::JobSpec& job, LabelKind kind,
                                  const ExampleSource& train);
  // The model's. To evaluate, reads the file through.
  static Classes of_model(const DataUse& use, const ExampleSource& source);

  // Throws kBadInput, naming the line, for a label that is not one of the classes.
  int32_t id_of(const DataFile& file, int64_t line, std::string_view label) const;

  const std::vector<std::string>& names() const { return names_; }
  // Whether the data gives the classes as their numbers.
  bool by_position() const { return by_position_; }
  // What looks wrong with the labels, without being certain enough to refuse.
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  Classes(std::vector<std::string> names, std::string_view origin);

  // Lets the data give each class by its position, if `found` has nothing else and no name could
  // be mistaken for one.
  bool accept_positions(const std::vector<std::string>& found);
  void note_unused(const std::vector<std::string>& found);
  void note_oddities(const v1::JobSpec& job, LabelKind kind);

  std::vector<std::string> names_;
  std::string_view origin_;  // For messages.
  std::map<std::string, int32_t> ids_;
  std::vector<std::string> notes_;
  bool by_position_ = false;
};

}  // namespace berth
