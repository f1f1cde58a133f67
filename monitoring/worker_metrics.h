#pragma once

#include <span>
#include <string>

#include "monitoring/scrape.h"
#include "worker/device_meter.h"

namespace berth {

// The metrics of a worker's devices; docs/monitoring.md lists them.
void add_device_metrics(Scrape& scrape, const std::string& machine,
                        std::span<const DeviceReading> readings);

}  // namespace berth
