#pragma once

#include <prometheus/collectable.h>
#include <prometheus/labels.h>
#include <prometheus/metric_family.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/files.h"

namespace berth {

// The answer to one scrape. It is made afresh from what there is at the time, so the series of a
// job cannot outlast the job.
class Scrape {
 public:
  // A value that is not known makes no series.
  void gauge(std::string_view name, std::string_view help, const prometheus::Labels& labels,
             std::optional<double> value);
  void counter(std::string_view name, std::string_view help, const prometheus::Labels& labels,
               double value);
  void include(const prometheus::Collectable& metrics);

  // In Prometheus' text format.
  std::string text() const;

 private:
  prometheus::ClientMetric& add(prometheus::MetricType type, std::string_view name,
                                std::string_view help, const prometheus::Labels& labels);

  std::vector<prometheus::MetricFamily> families_;
};

// What a server and a worker both have: a version, and a disk under the state folder.
void add_process_metrics(Scrape& scrape, const char* role, const fs::path& state_dir);

}  // namespace berth
