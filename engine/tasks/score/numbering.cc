#include "engine/tasks/score/numbering.h"

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "engine/data/text.h"
#include "engine/models/config.h"
#include "engine/tasks/labels.h"

namespace berth {

NumberingCheck::NumberingCheck(const v1::PreparedJob& job) : data_(job.data()) {
  const bool assumed = job.purpose() == v1::PURPOSE_EVALUATE && data_.labels_by_position() &&
                       job.job().labels().empty() && !are_placeholders(label_names(data_));
  if (assumed) agreed_.resize(data_.labels_size());
}

void NumberingCheck::add(int32_t given, int32_t predicted) {
  // Bounds the memory. A pair that is confused often has come up long before.
  constexpr size_t kMostPairs = 100'000;
  if (!is_on()) return;
  const std::pair<int32_t, int32_t> pair = std::minmax(given, predicted);
  if (given == predicted) {
    ++agreed_[given];
  } else if (confused_.size() < kMostPairs || confused_.contains(pair)) {
    ++confused_[pair];
  }
}

void NumberingCheck::finish() const {
  for (const auto& [pair, confused] : confused_) {
    const int64_t agreed = agreed_[pair.first] + agreed_[pair.second];
    // A sign test, which asks for more where there are more classes to pass it by luck.
    const double by_luck =
        std::sqrt(2 * std::log(5.0 * std::ssize(agreed_)) * static_cast<double>(confused + agreed));
    if (static_cast<double>(confused - agreed) <= by_luck) continue;
    const std::vector<std::string> names = label_names(data_);
    bad_input(
        "the file seems to number the classes otherwise than the model does. Read as {} and {}, "
        "its labels {} and {} agree with {} predictions, and exchanged they would agree with {}. "
        "Give the model's classes in the file's order with --labels; they are {}",
        excerpt(names[pair.first]), excerpt(names[pair.second]), pair.first, pair.second, agreed,
        confused, excerpts(names));
  }
}

}  // namespace berth
