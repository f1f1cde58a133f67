#include "engine/devices/devices.h"

#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <charconv>
#include <future>
#include <map>
#include <optional>
#include <sstream>

#include "common/error.h"
#include "common/units.h"
#include "engine/devices/catalogue.h"
#include "engine/devices/reserve.h"
#include "kernels/cuda/switches.h"

namespace berth {
namespace {

constexpr int64_t kNoCap = DeviceEntry::kNoCap;

// The host's memory that a coordinator, a worker and the reading of data may need.
constexpr int64_t kServiceReserve = 256 * kMiB;

using Entry = DeviceEntry;

// Takes a number off the front of `text`, if one is there.
std::optional<int> take_number(std::string_view& text) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc()) return std::nullopt;
  text = {end, text.end()};
  return number;
}

Entry parse_entry(std::string_view whole) {
  Entry entry;
  std::string_view text = whole.substr(0, whole.find('@'));
  if (text.size() < whole.size()) entry.cap = parse_bytes(whole.substr(text.size() + 1));
  std::string_view rest = text;
  const std::optional<int> count = take_number(rest);
  if (count && (rest.starts_with('x') || rest.starts_with('X'))) {
    if (*count < 1 || *count > kMaxDevices) {
      bad_input("--devices: '{}' must count from 1 to {} devices", whole, kMaxDevices);
    }
    entry.count = count;
    text = rest.substr(1);
  }
  entry.kind = text;
  return entry;
}

bool is_named(const Entry& entry, std::string_view name) {
  return entry.kind.size() == name.size() &&
         strncasecmp(entry.kind.data(), name.data(), name.size()) == 0;
}

void set_paths(v1::Device& device, FastPaths paths) {
  device.clear_paths_off();
  for (const NamedFastPath& path : kFastPaths) {
    if (!(paths.*path.on)) device.add_paths_off(std::string(path.name));
  }
}

int64_t most_slack(const v1::Device& device) {
  return device.kind() == "cuda" ? most_nccl_reserve_bytes() : 0;
}

// Turns entries into devices, and then fits their limits to the memory that they share.
class DeviceListBuilder {
 public:
  DeviceListBuilder(DeviceUse use, const Machine& machine) : use_(use), machine_(machine) {}

  DeviceList build(std::vector<Entry> entries) {
    if (entries.empty()) entries.push_back(default_entry());
    for (const Entry& entry : entries) add(entry);
    if (list_.devices.front().kind() == "cpu") {
      share_host();
    } else {
      share_gpus();
      prove_gpus();
    }
    locate();
    return list_;
  }

 private:
  const FoundGpus& found() {
    if (!found_) found_ = machine_.find_gpus();
    return *found_;
  }

  void warn(const std::string& text) {
    list_.notes.push_back({"WARNING: " + text, LogLevel::kWarning});
  }

  Entry default_entry() {
    if (!found().gpus.empty()) return {.kind = "cuda"};
    list_.notes.push_back(
        {fmt::format("No GPU can be used ({}), so the device is the CPU.", found().why_none)});
    return {.kind = "cpu"};
  }

  void add(const Entry& entry) {
    if (is_named(entry, "cpu")) {
      v1::Device cpu;
      cpu.set_name("cpu");
      cpu.set_kind("cpu");
      append(cpu, entry.count.value_or(1), entry.cap);
    } else if (is_named(entry, "cuda")) {
      const int count = entry.count.value_or(std::max<int>(1, std::ssize(found().gpus)));
      for (int index = 0; index < count; ++index) append(present_gpu(index), 1, entry.cap);
    } else if (entry.kind.starts_with("cuda:")) {
      std::string_view digits = std::string_view(entry.kind).substr(5);
      const std::optional<int> index = take_number(digits);
      if (!index || !digits.empty()) refuse_kind(entry);
      append(present_gpu(*index), entry.count.value_or(1), entry.cap);
    } else {
      append(absent_gpu(entry), entry.count.value_or(1), entry.cap);
    }
  }

  void append(v1::Device device, int count, int64_t cap) {
    if (!list_.devices.empty() && list_.devices.front().kind() != device.kind()) {
      bad_input("--devices mixes CPUs and GPUs, which never share a job");
    }
    if (std::ssize(list_.devices) + count > kMaxDevices) {
      bad_input("--devices lists more than {} devices", kMaxDevices);
    }
    device.set_limit_bytes(cap);
    list_.devices.insert(list_.devices.end(), count, device);
  }

  v1::Device present_gpu(int index) {
    for (const Gpu& gpu : found().gpus) {
      if (gpu.index != index) continue;
      if (gpu.mute && !gpu_bytes_.contains(fmt::format("cuda:{}", index))) {
        warn(
            fmt::format("cuda:{} crashed or hung while its memory was being measured, so "
                        "it counts as full. `berth doctor` says more.",
                        index));
      }
      v1::Device device;
      device.set_name(fmt::format("cuda:{}", index));
      device.set_kind("cuda");
      device.set_cuda_index(index);
      device.set_card(gpu.name);
      device.set_compute_capability(gpu.compute_capability);
      gpu_bytes_[device.name()] = gpu.free_bytes + gpu.own_bytes;
      device.set_reserve_bytes(cuda_reserve_bytes(gpu.own_bytes));
      device.set_host_limit_bytes(
          std::max<int64_t>(0, machine_.host.memory_bytes - kServiceReserve));
      device.set_host_reserve_bytes(cuda_host_reserve_bytes());
      return device;
    }
    if (found().gpus.empty()) bad_input("--devices asks for a GPU, but {}", found().why_none);
    bad_input("--devices asks for cuda:{}, but this machine has {} card(s), numbered from 0", index,
              found().gpus.size());
  }

  v1::Device absent_gpu(const Entry& entry) {
    for (const KnownGpu& gpu : known_gpus()) {
      if (!is_named(entry, gpu.name)) continue;
      if (use_ == DeviceUse::kRun) {
        bad_input("--devices: only `berth plan` takes a card by name; write cuda or cuda:0 for {}",
                  entry.kind);
      }
      gpu_bytes_[std::string(gpu.name)] = gpu.mebibytes * kMiB;
      return device_of_gpu(gpu);
    }
    refuse_kind(entry);
  }

  [[noreturn]] void refuse_kind(const Entry& entry) const {
    std::vector<std::string_view> kinds = {"cpu", "cuda", "cuda:N"};
    for (const KnownGpu& gpu : known_gpus()) {
      if (use_ == DeviceUse::kPlan) kinds.push_back(gpu.name);
    }
    bad_input("--devices: '{}' is not a kind of device; the kinds are {}", entry.kind,
              fmt::join(kinds, ", "));
  }

  void share_host() {
    const int threads = std::clamp<int>(machine_.host.cores / std::ssize(list_.devices), 1,
                                        machine_.host.most_threads);
    std::vector<v1::Device*> devices;
    for (v1::Device& device : list_.devices) {
      device.set_threads(threads);
      device.set_machine_cores(machine_.host.cores);
      device.set_has_bf16(machine_.has_bf16);
      device.set_reserve_bytes(cpu_reserve_bytes(threads));
      devices.push_back(&device);
    }
    share_memory(devices, machine_.host.memory_bytes - kServiceReserve, "this machine");
  }

  void share_gpus() {
    std::map<std::string, std::vector<v1::Device*>> on_present_gpu;
    for (v1::Device& device : list_.devices) {
      if (is_present_gpu(device)) {
        on_present_gpu[device.name()].push_back(&device);
      } else {
        const int64_t whole = gpu_bytes_[device.name()] - device.reserve_bytes();
        device.set_limit_bytes(std::min(device.limit_bytes(), whole));
        device.set_slack_bytes(std::min(whole - device.limit_bytes(), most_slack(device)));
      }
    }
    for (const auto& [name, devices] : on_present_gpu)
      share_memory(devices, gpu_bytes_[name], name);
  }

  // A GPU with no room for an arena takes no job, and could not be checked.
  void prove_gpus() {
    const FastPaths wanted = paths_left_on_by_user();
    for (v1::Device& device : list_.devices) set_paths(device, wanted);
    if (!machine_.prove || !found_) return;
    std::map<std::string, std::future<GpuProof>> proofs;
    for (const Gpu& gpu : found_->gpus) {
      const std::string name = fmt::format("cuda:{}", gpu.index);
      const auto is_used = [&](const v1::Device& device) {
        return device.name() == name && device.limit_bytes() > 0;
      };
      if (std::ranges::none_of(list_.devices, is_used)) continue;
      proofs[name] = std::async(std::launch::async, machine_.prove, gpu, wanted);
    }
    for (auto& [name, proof] : proofs) heed_proof(name, proof.get());
  }

  void heed_proof(const std::string& name, const GpuProof& proof) {
    const auto is_gpu = [&](const v1::Device& device) { return device.name() == name; };
    for (const FailedPath& path : proof.failed) {
      warn(fmt::format(
          "{} failed its self-check with {}, which is switched off ({}). `berth doctor` "
          "says more.",
          name, path.name, path.why));
    }
    for (v1::Device& device : list_.devices) {
      if (is_gpu(device)) set_paths(device, proof.paths);
    }
    if (proof.result.passed) return;
    const std::string verdict =
        fmt::format("{} failed its self-check, and takes no job ({}). `berth doctor` says more.",
                    name, proof.result.account);
    warn(verdict);
    if (use_ == DeviceUse::kRun) std::erase_if(list_.devices, is_gpu);
    if (list_.devices.empty()) throw Error(ErrorKind::kSystem, verdict);
  }

  // Named GPUs have their rates already, and fill imagined machines in the order of the list.
  void locate() {
    std::map<std::string, v1::Rates> rates_by_gpu;
    std::vector<v1::Device*> named;
    for (v1::Device& device : list_.devices) {
      if (device.has_rates()) {
        named.push_back(&device);
        continue;
      }
      device.set_node(machine_.node);
      const auto [rates, is_new] = rates_by_gpu.try_emplace(device.card());
      if (is_new) rates->second = machine_.rates(device);
      *device.mutable_rates() = rates->second;
    }
    seat_in_machines(named);
  }

  // Where memory is short, devices smaller than their own reserve give way to larger ones. They get
  // no arena, and so start no rank. `devices` has the smallest first.
  bool set_aside_tiny(std::vector<v1::Device*>& devices, int64_t bytes) const {
    const auto demand = [](const v1::Device* device) {
      return device->reserve_bytes() +
             (device->limit_bytes() == kNoCap ? 0 : device->limit_bytes());
    };
    double lacking = -bytes;
    for (const v1::Device* device : devices) lacking += demand(device);
    auto kept = devices.begin();
    for (; lacking > 0 && (*kept)->limit_bytes() <
                              std::min((*kept)->reserve_bytes(), devices.back()->limit_bytes());
         ++kept) {
      lacking -= demand(*kept);
      if (use_ == DeviceUse::kRun) (*kept)->set_limit_bytes(0);
    }
    const bool any = kept != devices.begin();
    devices.erase(devices.begin(), kept);
    return any;
  }

  // After their reserves, small caps are met in full, with their slack, and the others divide what
  // is left. When only planning, a cap may describe another machine, so it stands.
  void share_memory(std::vector<v1::Device*> devices, int64_t bytes, const std::string& owner) {
    std::stable_sort(devices.begin(), devices.end(), [](const v1::Device* a, const v1::Device* b) {
      return a->limit_bytes() < b->limit_bytes();
    });
    bool caps_exceed = set_aside_tiny(devices, bytes);
    for (const v1::Device* device : devices) bytes -= device->reserve_bytes();
    bytes = std::max<int64_t>(bytes, 0);
    const std::string available = format_bytes(bytes);
    int64_t unserved = std::ssize(devices);
    for (v1::Device* device : devices) {
      const int64_t cap = device->limit_bytes();
      const int64_t share = bytes / unserved--;
      const int64_t granted = std::min(cap, share);
      device->set_slack_bytes(std::min(share - granted, most_slack(*device)));
      bytes -= granted + device->slack_bytes();
      caps_exceed |= cap != kNoCap && granted < cap;
      if (cap == kNoCap || use_ == DeviceUse::kRun) {
        device->set_limit_bytes(granted);
      } else if (granted < cap) {
        device->set_slack_bytes(most_slack(*device));
      }
    }
    if (caps_exceed) {
      list_.notes.push_back({fmt::format(
          "The sizes in --devices exceed the {} that {} has free for arenas, so {} cut to that.",
          available, owner, use_ == DeviceUse::kRun ? "they are" : "a run here would have them")});
    }
  }

  DeviceUse use_;
  const Machine& machine_;
  std::optional<FoundGpus> found_;
  std::map<std::string, int64_t> gpu_bytes_;  // By device name, before the reserve.
  DeviceList list_;
};

}  // namespace

v1::Rates rates_here(const v1::Device& device) {
  return measure_rates(device, default_cache_dir());
}

std::vector<DeviceEntry> parse_device_entries(std::string text) {
  std::erase(text, ' ');
  std::vector<Entry> entries;
  std::istringstream list(text);
  for (std::string entry; std::getline(list, entry, ',');) entries.push_back(parse_entry(entry));
  return entries;
}

DeviceList resolve_devices(std::vector<Entry> entries, DeviceUse use, const Machine& machine) {
  return DeviceListBuilder(use, machine).build(std::move(entries));
}

DeviceList parse_devices(std::string_view text, DeviceUse use, const Machine& machine) {
  return resolve_devices(parse_device_entries(std::string(text)), use, machine);
}

}  // namespace berth
