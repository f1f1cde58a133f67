#include "engine/devices/catalogue.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string>

#include "common/units.h"
#include "engine/devices/links.h"
#include "engine/devices/reserve.h"

namespace berth {
namespace {

constexpr double kPcie3 = 32;
constexpr double kPcie4 = 64;
constexpr double kPcie5 = 128;

// All that a machine is trusted to have until it is seen to have more: TCP on 10 Gb/s Ethernet.
v1::Link plain_network() { return link_of(1e9, 100e-6); }

// Named GPUs are in the machines that they are mostly sold in. Those built for clusters have an
// RDMA adapter for each GPU. The others have 100 Gb/s Ethernet, of which NCCL's sockets get about
// half.
v1::Link usual_network(const KnownGpu& gpu) {
  if (gpu.link_gigabytes_per_second <= kPcie5 || gpu.compute_capability < 80) {
    return link_of(50e9 / 8, 50e-6);
  }
  return rdma_link((gpu.compute_capability == 80 ? 200e9 : 400e9) / 8, kGpusPerNode);
}

v1::Rates typical_core() {
  v1::Rates rates;
  rates.set_fp32_flops(64e9);
  rates.set_half_flops(rates.fp32_flops());
  rates.set_memory_bytes_per_second(16e9);
  rates.set_op_seconds(2e-6);
  *rates.mutable_local_link() = link_of(1.2e9, 60e-6);  // TCP over loopback.
  *rates.mutable_network_link() = plain_network();
  return rates;
}

v1::Rates sustained_rates(const KnownGpu& gpu, double link_gigabytes_per_second) {
  constexpr double kSustainedMemory = 0.8;
  // Of one direction, in a large sum. Most PCIe machines have no peer-to-peer copies, so each byte
  // crosses the bus twice, through host memory that all the GPUs share.
  constexpr double kSustainedNvlink = 0.8;
  constexpr double kSustainedPcie = 0.25;
  // Of one direction, between a GPU and pinned memory, while the other is as busy.
  constexpr double kSustainedBus = 0.65;
  const bool nvlink = link_gigabytes_per_second > kPcie5;
  v1::Rates rates;
  rates.set_fp32_flops(gpu.fp32_teraflops * 1e12 * gpu.sustained);
  rates.set_half_flops(gpu.half_teraflops * 1e12 * gpu.sustained);
  rates.set_memory_bytes_per_second(gpu.memory_gigabytes_per_second * 1e9 * kSustainedMemory);
  rates.set_op_seconds(3e-6);  // For a kernel in a graph to fill the GPU and to drain.
  rates.set_host_bytes_per_second(gpu.bus_gigabytes_per_second / 2 * 1e9 * kSustainedBus);
  const double one_way = link_gigabytes_per_second / 2 * 1e9;
  *rates.mutable_local_link() =
      nvlink ? link_of(one_way * kSustainedNvlink, 2e-6) : link_of(one_way * kSustainedPcie, 5e-6);
  *rates.mutable_network_link() = plain_network();
  return rates;
}

const KnownGpu* gpu_named(const std::string& name) {
  std::string words = " " + name + " ";
  std::replace(words.begin(), words.end(), '-', ' ');
  const auto has = [&](std::string_view word) {
    return words.find(fmt::format(" {} ", word)) != std::string::npos;
  };
  const KnownGpu* found = nullptr;
  for (const KnownGpu& gpu : known_gpus()) {
    if (gpu.name == name) return &gpu;
    if (!has(gpu.product)) continue;
    // A product that comes in several sizes has one after a hyphen, as in A100-40GB.
    if (has(gpu.name.substr(gpu.name.find('-') + 1))) return &gpu;
    found = &gpu;
  }
  return found;
}

}  // namespace

std::span<const KnownGpu> known_gpus() {
  // The T4, the L4, the L40S and the largest GPUs are held back by their power. GeForce GPUs and
  // the A10G sum in fp32 at half their tensor cores' rate, which they easily keep up.
  static constexpr KnownGpu kGpus[] = {
      {"T4", "T4", 75, 14913, 8.1, 65, 320, kPcie3, kPcie3, 0.45},
      {"V100-16GB", "V100", 70, 16130, 15.7, 125, 900, 300, kPcie3, 0.8},
      {"P100", "P100", 60, 16280, 9.3, 9.3, 732, kPcie3, kPcie3, 0.8},
      {"L4", "L4", 89, 22563, 30.3, 121, 300, kPcie4, kPcie4, 0.45},
      {"A10G", "A10G", 86, 22587, 35, 70, 600, kPcie4, kPcie4, 0.9},
      {"RTX3090", "3090", 86, 24074, 35.6, 71, 936, kPcie4, kPcie4, 0.9},
      {"RTX4090", "4090", 89, 24074, 82.6, 165, 1008, kPcie4, kPcie4, 0.9},
      {"TITAN-RTX", "TITAN RTX", 75, 24212, 16.3, 130, 672, kPcie3, kPcie3, 0.8},
      {"RTX5090", "5090", 120, 32061, 104.8, 209.5, 1792, kPcie5, kPcie5, 0.9},
      {"V100-32GB", "V100", 70, 32494, 15.7, 125, 900, 300, kPcie3, 0.8},
      {"A100-40GB", "A100", 80, 40442, 19.5, 312, 1555, 600, kPcie4, 0.8},
      {"A40", "A40", 86, 45360, 37.4, 150, 696, kPcie4, kPcie4, 0.8},
      {"L40S", "L40S", 89, 45404, 91.6, 362, 864, kPcie4, kPcie4, 0.6},
      {"A6000", "A6000", 86, 48404, 38.7, 155, 768, kPcie4, kPcie4, 0.8},
      {"A100-80GB", "A100", 80, 81051, 19.5, 312, 2039, 600, kPcie4, 0.8},
      {"H100", "H100", 90, 81079, 67, 989, 3350, 900, kPcie5, 0.7},
      {"H200", "H200", 90, 143073, 67, 989, 4800, 900, kPcie5, 0.7},
      {"B200", "B200", 100, 182620, 75, 2250, 7700, 1800, kPcie5, 0.7}};
  return kGpus;
}

v1::Device device_of_gpu(const KnownGpu& gpu) {
  v1::Device device;
  device.set_name(std::string(gpu.name));
  device.set_kind("cuda");
  device.set_card(device.name());
  device.set_compute_capability(gpu.compute_capability);
  device.set_reserve_bytes(cuda_reserve_bytes());
  device.set_limit_bytes(gpu.mebibytes * kMiB - device.reserve_bytes());
  device.set_host_limit_bytes(kHostMemoryOverGpus * gpu.mebibytes * kMiB);
  device.set_host_reserve_bytes(cuda_host_reserve_bytes());
  *device.mutable_rates() = tabled_rates(device);
  *device.mutable_rates()->mutable_network_link() = usual_network(gpu);
  return device;
}

void seat_in_machines(std::span<v1::Device* const> named) {
  for (size_t first = 0; first < named.size(); first += kGpusPerNode) {
    const auto machine = named.subspan(first, std::min<size_t>(kGpusPerNode, named.size() - first));
    int64_t mebibytes = 0;
    for (const v1::Device* gpu : machine) {
      mebibytes += std::ranges::find(known_gpus(), gpu->card(), &KnownGpu::name)->mebibytes;
    }
    const std::string node =
        named.size() > kGpusPerNode ? fmt::format("node{}", first / kGpusPerNode + 1) : "";
    for (v1::Device* gpu : machine) {
      gpu->set_node(node);
      gpu->set_host_limit_bytes(kHostMemoryOverGpus * mebibytes * kMiB);
    }
  }
}

// Threads wait for each other, and share the way to memory.
v1::Rates on_threads(v1::Rates core, int threads) {
  const double gain = std::pow(threads, 0.93);
  core.set_half_flops(gain * (core.half_flops() > 0 ? core.half_flops() : core.fp32_flops()));
  core.set_fp32_flops(gain * core.fp32_flops());
  core.set_memory_bytes_per_second(core.memory_bytes_per_second() * std::pow(threads, 0.7));
  return core;
}

v1::Rates tabled_rates(const v1::Device& device) {
  if (device.kind() == "cpu") return on_threads(typical_core(), std::max(1, device.threads()));
  const KnownGpu* named = gpu_named(device.card());
  const auto distance = [&](const KnownGpu& gpu) {
    return std::abs(gpu.compute_capability - device.compute_capability());
  };
  const KnownGpu& gpu = named != nullptr
                            ? *named
                            : *std::min_element(known_gpus().begin(), known_gpus().end(),
                                                [&](const auto& a, const auto& b) {
                                                  return distance(a) < distance(b);
                                                });
  const bool on_pcie = named == nullptr || device.card().find("PCI") != std::string::npos;
  return sustained_rates(gpu, on_pcie ? std::min(kPcie4, gpu.link_gigabytes_per_second)
                                      : gpu.link_gigabytes_per_second);
}

v1::Rates rates_of(const v1::Device& device) {
  v1::Rates rates = tabled_rates(device);
  rates.MergeFrom(device.rates());
  return rates;
}

double peak_flops_of(const v1::Device& device, bool half) {
  if (const KnownGpu* gpu = gpu_named(device.card())) {
    return (half ? gpu->half_teraflops : gpu->fp32_teraflops) * 1e12;
  }
  const v1::Rates rates = rates_of(device);
  return half ? rates.half_flops() : rates.fp32_flops();
}

}  // namespace berth
