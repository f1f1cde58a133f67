#include "monitoring/worker_metrics.h"

#include <algorithm>

namespace berth {
namespace {

void add_memory(const DeviceReading& reading, const prometheus::Labels& labels, Scrape& scrape) {
  const v1::Device& device = reading.device;
  scrape.gauge("berth_device_memory_total_bytes",
               "All that berth may take of the device: the largest arena, and the reserve.", labels,
               device.limit_bytes() + device.reserve_bytes() + device.slack_bytes());
  scrape.gauge("berth_device_memory_reserve_bytes", "What a rank may hold besides its arena.",
               labels, std::max(device.reserve_bytes(), reading.tenant.reserve_bytes));
  scrape.gauge("berth_device_memory_planned_bytes", "The arena in the plan of the device's job.",
               labels, reading.tenant.planned_bytes);
  scrape.gauge("berth_device_memory_used_bytes", "What the rank's process holds of the device.",
               labels, reading.used_bytes);
}

void add_gpu(const GpuReading& gpu, const prometheus::Labels& labels, Scrape& scrape) {
  scrape.gauge("berth_gpu_memory_total_bytes", "The whole card's memory.", labels, gpu.total_bytes);
  scrape.gauge("berth_gpu_memory_used_bytes", "What all programs hold of the card.", labels,
               gpu.used_bytes);
  scrape.gauge("berth_gpu_utilization_ratio", "The share of the time in which some kernel ran.",
               labels, gpu.utilization);
  scrape.gauge("berth_gpu_temperature_celsius", "The temperature of the card's die.", labels,
               gpu.celsius);
  scrape.gauge("berth_gpu_power_watts", "What the card draws.", labels, gpu.watts);
}

}  // namespace

void add_device_metrics(Scrape& scrape, const std::string& machine,
                        std::span<const DeviceReading> readings) {
  for (size_t slot = 0; slot < readings.size(); ++slot) {
    const DeviceReading& reading = readings[slot];
    // To Prometheus, an empty label is an absent one.
    const prometheus::Labels labels = {{"machine", machine},
                                       {"device", reading.device.name()},
                                       {"slot", std::to_string(slot)},
                                       {"job_id", reading.tenant.job_id}};
    add_memory(reading, labels, scrape);
    add_gpu(reading.gpu, labels, scrape);
  }
}

}  // namespace berth
