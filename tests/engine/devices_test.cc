#include "engine/devices/devices.h"

#include <random>

#include "common/files.h"
#include "common/units.h"
#include "tests/engine/jobs.h"

namespace berth {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

Machine laptop() {
  return {{.memory_bytes = 8 * kGiB, .cores = 8},
          [] { return FoundGpus{.why_none = "no driver"}; },
          tabled_rates,
          "laptop"};
}

Machine two_gpus() {
  return {{.memory_bytes = 64 * kGiB, .cores = 16},
          [] {
            return FoundGpus{
                {{0, "Big", 90, 80 * kGiB, 79 * kGiB}, {1, "Busy", 86, 24 * kGiB, 10 * kGiB}}};
          },
          tabled_rates,
          "server",
          nullptr};
}

std::vector<int64_t> limits_of(const DeviceList& list) {
  std::vector<int64_t> limits;
  limits.reserve(list.devices.size());
  for (const v1::Device& device : list.devices) limits.push_back(device.limit_bytes());
  return limits;
}

auto Note(LogLevel level, const std::string& part) {
  return testing::FieldsAre(HasSubstr(part), level);
}

TEST(Devices, ReadsCountsAndSizes) {
  const DeviceList list =
      parse_devices("2xcpu@512MiB, cpu@300000000,CPU@1.5GB", DeviceUse::kRun, laptop());
  EXPECT_THAT(limits_of(list), ElementsAre(512 * kMiB, 512 * kMiB, 300'000'000, 1'500'000'000));
  EXPECT_EQ(list.devices[0].threads(), 2);
  EXPECT_THAT(list.notes, IsEmpty());
}

TEST(Devices, ARankHasNoMoreThreadsThanAreAskedForNorThanItsShareOfTheCores) {
  Machine machine = laptop();
  machine.host.most_threads = 3;
  EXPECT_EQ(parse_devices("cpu", DeviceUse::kRun, machine).devices[0].threads(), 3);
  EXPECT_EQ(parse_devices("4xcpu", DeviceUse::kRun, machine).devices[0].threads(), 2);
}

TEST(Devices, ReadsBackAnyListOfSizes) {
  constexpr std::pair<const char*, int64_t> kUnits[] = {
      {"", 1}, {"kB", 1000}, {" KiB", kKiB}, {"mib", kMiB}, {"GB", 1'000'000'000}, {"GiB", kGiB}};
  std::mt19937 random(8);
  for (int trial = 0; trial < 200; ++trial) {
    std::string text;
    std::vector<int64_t> limits;
    for (int entry = 0; entry <= trial % 4; ++entry) {
      const auto& [unit, scale] = kUnits[random() % std::size(kUnits)];
      const size_t count = 1 + random() % 12;
      const auto size = static_cast<int64_t>(1 + random() % 999);
      text += fmt::format("{}{}cpu@{}{}", entry > 0 ? ", " : "",
                          count > 1 ? fmt::format("{}x", count) : "", size, unit);
      limits.insert(limits.end(), count, size * scale);
    }
    ASSERT_EQ(limits_of(parse_devices(text, DeviceUse::kPlan, laptop())), limits) << text;
  }
}

TEST(Devices, DefaultsToEveryGpuOrElseTheCpuAloud) {
  EXPECT_THAT(limits_of(parse_devices("", DeviceUse::kRun, two_gpus())),
              ElementsAre(78 * kGiB, 9 * kGiB));
  const DeviceList cpu = parse_devices("", DeviceUse::kRun, laptop());
  EXPECT_EQ(cpu.devices.at(0).kind(), "cpu");
  EXPECT_THAT(cpu.notes, ElementsAre(Note(LogLevel::kInfo, "no driver")));
}

TEST(Devices, ArenasAndReservesStayWithinTheHost) {
  const DeviceList list = parse_devices("cpu@6GiB,cpu@1GiB,cpu", DeviceUse::kRun, laptop());
  int64_t total = 0;
  for (const v1::Device& device : list.devices)
    total += device.limit_bytes() + device.reserve_bytes();
  EXPECT_LT(total, 8 * kGiB);
  EXPECT_EQ(list.devices[1].limit_bytes(), kGiB);
  EXPECT_THAT(list.notes, ElementsAre(Note(LogLevel::kInfo, "cut")));
}

TEST(Devices, TheReservesOfTinyDevicesDoNotStarveALargeOne) {
  const DeviceList list = parse_devices("64xcpu@16MiB,cpu@2GiB", DeviceUse::kRun, laptop());
  EXPECT_EQ(list.devices.back().limit_bytes(), 2 * kGiB);
  int64_t total = 0;
  for (const v1::Device& device : list.devices) {
    if (device.limit_bytes() > 0) total += device.limit_bytes() + device.reserve_bytes();
  }
  EXPECT_LT(total, 8 * kGiB);
}

TEST(Devices, IdenticalDevicesAreMeasuredOnce) {
  Machine machine = two_gpus();
  int measurements = 0;
  machine.rates = [&](const v1::Device& /*device*/) {
    v1::Rates rates;
    rates.set_fp32_flops(++measurements);
    return rates;
  };
  std::vector<double> flops;
  for (const v1::Device& device :
       parse_devices("cuda:0,cuda:1,cuda:0", DeviceUse::kRun, machine).devices) {
    EXPECT_EQ(device.node(), "server");
    flops.push_back(device.rates().fp32_flops());
  }
  EXPECT_THAT(flops, ElementsAre(1, 2, 1));
}

// GPU 0 fails with graphs, and GPU 1 fails whatever is off.
Machine two_faulty_gpus() {
  Machine machine = two_gpus();
  machine.prove = [](const Gpu& gpu, FastPaths wanted) {
    return find_sound_paths(wanted, [&](FastPaths paths) {
      return TrialResult{gpu.index == 0 && !paths.graphs, "as planted"};
    });
  };
  return machine;
}

TEST(Devices, AGpuThatFailsItsSelfCheckIsLeftOutAloud) {
  const DeviceList list = parse_devices("2xcuda:0,cuda:1", DeviceUse::kRun, two_faulty_gpus());
  ASSERT_EQ(list.devices.size(), 2);
  for (const v1::Device& device : list.devices) {
    EXPECT_EQ(device.name(), "cuda:0");
    EXPECT_THAT(device.paths_off(), ElementsAre("graphs"));
  }
  EXPECT_THAT(
      list.notes,
      ElementsAre(Note(LogLevel::kWarning, "WARNING: cuda:0 failed its self-check with graphs"),
                  Note(LogLevel::kWarning, "cuda:1 failed its self-check, and takes no job")));
  EXPECT_THAT([] { parse_devices("cuda:1", DeviceUse::kRun, two_faulty_gpus()); },
              testing::ThrowsMessage<Error>(HasSubstr("takes no job (as planted)")));
}

TEST(Devices, OnlyGpusThatAreAskedForAreChecked) {
  EXPECT_EQ(parse_devices("cuda:0", DeviceUse::kRun, two_faulty_gpus()).notes.size(), 1);
  EXPECT_THAT(parse_devices("T4", DeviceUse::kPlan, two_faulty_gpus()).notes, IsEmpty());
}

TEST(Devices, NamedGpusComeEightToANode) {
  const std::vector<v1::Device> gpus = devices_of("9xT4");
  EXPECT_EQ(gpus[0].node(), gpus[7].node());
  EXPECT_NE(gpus[7].node(), gpus[8].node());
}

TEST(Rates, AGpuIsKnownByItsProductNameOrElseByItsGeneration) {
  const auto rates = [](const char* name, int capability) {
    v1::Device device;
    device.set_kind("cuda");
    device.set_card(name);
    device.set_compute_capability(capability);
    return rates_of(device);
  };
  const v1::Rates sxm = rates("NVIDIA A100-SXM4-80GB", 80);
  EXPECT_EQ(sxm.half_flops(), devices_of("A100-80GB")[0].rates().half_flops());
  EXPECT_LT(5 * rates("NVIDIA A100-PCIE-40GB", 80).local_link().bytes_per_second(),
            sxm.local_link().bytes_per_second());
  EXPECT_EQ(rates("NVIDIA H800", 90).half_flops(), devices_of("H100")[0].rates().half_flops());

  const std::pair<const char*, const char*> products[] = {{"H200", "NVIDIA H200"},
                                                          {"A100-40GB", "NVIDIA A100-SXM4-40GB"},
                                                          {"A100-80GB", "NVIDIA A100-SXM4-80GB"},
                                                          {"B200", "NVIDIA B200"},
                                                          {"L40S", "NVIDIA L40S"},
                                                          {"A6000", "NVIDIA RTX A6000"},
                                                          {"RTX3090", "NVIDIA GeForce RTX 3090"},
                                                          {"RTX5090", "NVIDIA GeForce RTX 5090"}};
  for (const auto& [name, product] : products) {
    const v1::Device named = devices_of(name)[0];
    v1::Rates found = rates(product, named.compute_capability());
    *found.mutable_network_link() = named.rates().network_link();  // A name tells nothing of it.
    EXPECT_EQ(found.DebugString(), named.rates().DebugString());
  }
  EXPECT_GT(rates("NVIDIA H200", 90).local_link().bytes_per_second(),
            sxm.local_link().bytes_per_second());
}

TEST(Devices, TheCatalogueHasTheSmallestGpuFirst) {
  EXPECT_TRUE(std::ranges::is_sorted(known_gpus(), {}, &KnownGpu::mebibytes));
}

TEST(Devices, APlanMayDescribeALargerMachine) {
  const DeviceList list = parse_devices("cpu@64GiB", DeviceUse::kPlan, laptop());
  EXPECT_THAT(limits_of(list), ElementsAre(64 * kGiB));
  EXPECT_THAT(list.notes, ElementsAre(Note(LogLevel::kInfo, "a run here")));
}

TEST(Devices, RanksOnOneGpuShareIt) {
  EXPECT_THAT(limits_of(parse_devices("2xcuda:1", DeviceUse::kRun, two_gpus())),
              ElementsAre(4 * kGiB, 4 * kGiB));
}

TEST(Devices, NamedGpusAreForPlanningOnly) {
  EXPECT_THAT(limits_of(parse_devices("a10g,V100-16GB@6GiB", DeviceUse::kPlan, laptop())),
              ElementsAre(22587 * kMiB - kGiB, 6 * kGiB));
  EXPECT_THAT(bad_input_of([] { parse_devices("A10G", DeviceUse::kRun, laptop()); }),
              HasSubstr("berth plan"));
}

TEST(Devices, NamesWhatIsWrong) {
  const std::pair<const char*, const char*> cases[] = {{"tpu", "'tpu'"},
                                                       {"cpu@lots", "'lots'"},
                                                       {"cpu@0", "'0'"},
                                                       {"cpu@nan", "'nan'"},
                                                       {"0xcpu", "'0xcpu'"},
                                                       {"cuda:x", "'cuda:x'"},
                                                       {"cuda:2", "2 card(s)"},
                                                       {"3xcuda", "cuda:2"},
                                                       {"cpu,cuda", "never share"},
                                                       {"1000xcpu,1000xcpu", "more than 1024"}};
  for (const auto& one : cases) {
    EXPECT_THAT(bad_input_of([&] { parse_devices(one.first, DeviceUse::kRun, two_gpus()); }),
                HasSubstr(one.second));
  }
}

TEST(Host, TheTightestCgroupOfEitherVersionWins) {
  const TempDir root;
  const auto put = [&](const std::string& path, std::string_view text) {
    fs::create_directories((root.path() / path).parent_path());
    write_file(root.path() / path, text);
  };
  put("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 8000 kB\n");
  put("proc/self/cgroup", "4:memory:/old\n0::/pod/box\n");
  put("sys/fs/cgroup/pod/box/memory.max", "max\n");
  put("sys/fs/cgroup/pod/box/cpu.max", "max 100000\n");
  EXPECT_EQ(measure_host(root.path()).memory_bytes, 8000 * kKiB);
  put("sys/fs/cgroup/pod/memory.max", "5000\n");
  put("sys/fs/cgroup/pod/cpu.max", "50000 100000\n");
  EXPECT_EQ(measure_host(root.path()).memory_bytes, 5000);
  EXPECT_EQ(measure_host(root.path()).cores, 1);
  put("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "4000\n");
  EXPECT_EQ(measure_host(root.path()).memory_bytes, 4000);
  put("sys/fs/cgroup/pod/memory.current", "3000\n");
  put("sys/fs/cgroup/pod/memory.stat", "anon 2000\ninactive_file 600\nactive_file 400\n");
  EXPECT_EQ(measure_host(root.path()).memory_bytes, 5000 - 2000);
}

}  // namespace
}  // namespace berth
