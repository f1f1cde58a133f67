#ifndef BERTH_ENGINE_DATA_LABELS_H_
#define BERTH_ENGINE_DATA_LABELS_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "berth/v1/job.pb.h"
#include "engine/data/examples.h"

namespace berth {

inline constexpr size_t kMaxClasses = 10000;
inline constexpr size_t kMaxLabelBytes = 256;

// The classes of a classification job.
class Classes {
 public:
  // The job's `labels`, or else the training file's, sorted. Reads that file through.
  Classes(const v1::JobSpec& job, const ExampleFile& train);

  // Throws kBadInput, naming the line, for a label that is not one of the classes.
  int32_t id_of(const DataFile& file, const TextExample& example) const;

  const std::vector<std::string>& names() const { return names_; }
  // What looks wrong with the labels, without being certain enough to refuse.
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  void take_listed(const v1::JobSpec& job, const std::vector<std::string>& found);
  void note_oddities();

  bool listed_;
  std::vector<std::string> names_;
  std::map<std::string, int32_t> ids_;
  std::vector<std::string> notes_;
};

// A regression row's label. Throws kBadInput, naming the line, unless it is a number.
float score_of(const DataFile& file, const TextExample& example);

}  // namespace berth

#endif  // BERTH_ENGINE_DATA_LABELS_H_
