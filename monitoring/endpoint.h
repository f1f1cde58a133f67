#pragma once

#include <functional>
#include <memory>

#include "client/address.h"
#include "monitoring/scrape.h"

namespace berth {

// Plain HTTP for Prometheus and for probes: /metrics, /healthz and /readyz. It can start before the
// rest of the process does. Without a source, only /healthz is answered with 200.
class MetricsEndpoint {
 public:
  // Both are called on the endpoint's threads, several at a time.
  struct Source {
    std::function<void(Scrape&)> collect;
    std::function<bool()> is_ready;
  };

  // Throws kSystem if it cannot have the address to itself.
  explicit MetricsEndpoint(Address address);
  ~MetricsEndpoint();

  // With the port that was chosen, if 0 was asked for.
  const Address& address() const { return address_; }

  // Serves the source for as long as the result is held, which must not outlive the endpoint.
  [[nodiscard]] std::shared_ptr<void> serve(Source source);

 private:
  class Site;

  Address address_;
  std::unique_ptr<Site> site_;
};

}  // namespace berth
