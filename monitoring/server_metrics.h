#pragma once

#include <prometheus/counter.h>
#include <prometheus/family.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <chrono>
#include <string>

#include "coordinator/census.h"
#include "monitoring/scrape.h"

namespace berth {

// The metrics of the cluster and of its running jobs; docs/monitoring.md lists them. A job that is
// queued or has ended is only counted, but for the few that have lost the most attempts, so their
// number is bounded by that of the devices. Any thread may call any method.
class ServerMetrics final : public Observer {
 public:
  // Whoever can reach the port may read the metrics. So they tell how a job uses its devices, and
  // only `with_names` whose it is, what it is called and how it learns.
  explicit ServerMetrics(bool with_names);

  void refused(Refusal why) override;
  void job_moved(v1::JobState from, const v1::StateChange& change) override;
  void job_started_after(Millis wait) override;
  void worker_lost() override;
  // The server's CallListener.
  void call_ended(const std::string& method, const std::string& code,
                  std::chrono::duration<double> time);

  void collect(const Census& census, Scrape& scrape) const;

 private:
  using Counters = prometheus::Family<prometheus::Counter>;

  bool with_names_;
  prometheus::Registry registry_;
  prometheus::Counter& submitted_;
  Counters& refused_;
  Counters& retried_;
  Counters& ended_;
  prometheus::Counter& workers_lost_;
  prometheus::Histogram& waits_;
  Counters& calls_;
  prometheus::Family<prometheus::Histogram>& call_times_;
};

}  // namespace berth
