#include "engine/plan/advice.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "common/host_sharing.h"
#include "common/units.h"
#include "engine/devices/catalogue.h"
#include "engine/devices/devices.h"
#include "engine/devices/reserve.h"
#include "engine/nn/lora.h"
#include "engine/nn/model.h"
#include "engine/plan/search.h"
#include "engine/tasks/task.h"
#include "kernels/cuda/toolkit.h"

namespace berth {
namespace {

// The least number from 1 to `most` that is enough, given that any larger one is too.
template <typename Test>
std::optional<int64_t> least_enough(int64_t most, const Test& is_enough) {
  if (most < 1 || !is_enough(most)) return std::nullopt;
  int64_t enough = most;
  for (int64_t too_few = 0; too_few + 1 < enough;) {
    const int64_t middle = (too_few + enough) / 2;
    (is_enough(middle) ? enough : too_few) = middle;
  }
  return enough;
}

// A list of so many devices like this one. CPU ranks divide their machine's cores, and named cards
// come with machines of their own.
std::vector<v1::Device> copies_of(v1::Device device, int64_t count) {
  if (device.kind() == "cpu") {
    device.set_threads(std::max<int>(device.threads(), device.machine_cores() / count));
  }
  std::vector<v1::Device> copies(count, device);
  if (is_only_named(device)) {
    std::vector<v1::Device*> named(count);
    std::ranges::transform(copies, named.begin(), [](v1::Device& copy) { return &copy; });
    seat_in_machines(named);
  }
  return copies;
}

// Where the other is a real card, this one gets no more of a host than that has.
v1::Device in_place_of(const v1::Device& other, const KnownGpu& gpu) {
  v1::Device device = device_of_gpu(gpu);
  if (!is_only_named(other)) {
    device.set_name(other.name());
    device.set_host_limit_bytes(std::min(device.host_limit_bytes(), other.host_limit_bytes()));
  }
  return device;
}

// The least cap, on devices that are large enough for it.
std::optional<int64_t> least_mebibytes(DryRuns& runs, const v1::JobSpec& spec,
                                       std::vector<v1::Device> devices) {
  for (v1::Device& device : devices) device.set_slack_bytes(most_nccl_reserve_bytes());
  return least_enough(int64_t{1} << 30, [&](int64_t mebibytes) {
    for (v1::Device& device : devices) device.set_limit_bytes(mebibytes * kMiB);
    return job_fits(runs, spec, devices);
  });
}

std::optional<int64_t> fewest_copies(DryRuns& runs, const v1::Device& device, int64_t most) {
  const auto fit = [&](int64_t count) {
    return job_fits(runs, runs.job().job(), copies_of(device, count));
  };
  return fit(1) ? 1 : least_enough(most, fit);
}

std::string counted(int64_t count, const std::string& device) {
  return count == 1 ? device : fmt::format("{}x{}", count, device);
}

// A job that was refused. Each kind of advice returns a sentence, or nothing if it would not help.
struct Refused {
  DryRuns& runs;
  std::span<const v1::Device> devices;
  const v1::Device& largest;

  const v1::JobSpec& spec() const { return runs.job().job(); }
};

std::string without_pins(const Refused& job) {
  const auto* reflection = v1::JobSpec::GetReflection();
  const auto pin = [](const char* name) {
    return v1::JobSpec::GetDescriptor()->FindFieldByName(name);
  };
  // All of them go, and then each comes back if it can.
  v1::JobSpec spec = job.spec();
  std::vector<const char*> pins;
  for (const char* name : {"max_devices", "data_parallel", "tensor_parallel", "shard_optimizer",
                           "offload_optimizer", "recompute", "micro_batch_tokens"}) {
    if (reflection->HasField(spec, pin(name))) pins.push_back(name);
    reflection->ClearField(&spec, pin(name));
  }
  if (pins.empty() || !job_fits(job.runs, spec, job.devices)) return "";
  std::erase_if(pins, [&](const char* name) {
    v1::JobSpec original = job.spec();
    v1::JobSpec with_pin = spec;
    reflection->SwapFields(&with_pin, &original, {pin(name)});
    const bool harmless = job_fits(job.runs, with_pin, job.devices);
    if (harmless) spec = with_pin;
    return harmless;
  });
  std::vector<std::string> shown;
  for (const char* name : pins) {
    const bool is_off = pin(name)->cpp_type() == google::protobuf::FieldDescriptor::CPPTYPE_BOOL &&
                        !reflection->GetBool(job.spec(), pin(name));
    shown.push_back(is_off ? fmt::format("the pin {}: false", name) : name);
  }
  return fmt::format("Without {}, it fits these devices with the same result.",
                     fmt::join(shown, " and "));
}

std::string with_more_devices(const Refused& job) {
  const std::optional<int64_t> count = fewest_copies(job.runs, job.largest, kMaxDevices);
  if (!count) return "";
  const int64_t limit = job.largest.limit_bytes();
  if (job.largest.kind() == "cuda") {
    return fmt::format("It fits {} cards like this {}, with {} each before NCCL's share.", *count,
                       job.largest.card(), format_bytes(limit));
  }
  const std::string size =
      limit % kMiB == 0 ? fmt::format("{}MiB", limit / kMiB) : std::to_string(limit);
  // They share one machine's memory, which may be the very thing that is short.
  return fmt::format("It fits more devices of this size: --devices {}, where that much is free.",
                     counted(*count, "cpu@" + size));
}

// On as few devices as the pins allow.
std::string with_more_memory(const Refused& job) {
  const int count =
      std::max(1, job.spec().data_parallel()) * std::max(1, job.spec().tensor_parallel());
  const auto mebibytes = least_mebibytes(job.runs, job.spec(), copies_of(job.largest, count));
  if (!mebibytes) return "";
  return fmt::format(
      "It fits --devices {}@{}MiB, where that much is free.",
      counted(count, is_only_named(job.largest) ? job.largest.card() : job.largest.kind()),
      *mebibytes);
}

// The least that each host would have to have.
std::string with_more_host_memory(const Refused& job) {
  if (job.largest.kind() != "cuda") return "";
  std::vector<v1::Device> devices(job.devices.begin(), job.devices.end());
  const auto mebibytes = least_enough(int64_t{1} << 30, [&](int64_t count) {
    for (v1::Device& device : devices) device.set_host_limit_bytes(count * kMiB);
    return job_fits(job.runs, job.spec(), devices);
  });
  if (!mebibytes) return "";
  return fmt::format(
      "It fits these devices with the optimizer offloaded, and the same result, where their host "
      "has {} MiB of memory to spare.",
      *mebibytes);
}

// The smallest GPU of which no more are needed than there are now, or else the largest GPU. One
// that needs the CUDA 12 build is no advice to those who may not have it.
std::string with_larger_gpus(const Refused& job) {
  const int toolkit =
      job.largest.compute_capability() < cuda::oldest_capability(13000) ? 12000 : 13000;
  if (job.largest.kind() != "cuda") return "";
  for (const KnownGpu& gpu : known_gpus()) {
    if (gpu.compute_capability < cuda::oldest_capability(toolkit)) continue;
    const v1::Device device = in_place_of(job.largest, gpu);
    if (device.limit_bytes() <= job.largest.limit_bytes()) continue;
    const int64_t most = &gpu == &known_gpus().back() ? kMaxDevices : std::ssize(job.devices);
    if (const std::optional<int64_t> count = fewest_copies(job.runs, device, most)) {
      return *count == 1 ? fmt::format("It fits one whole {}.", gpu.name)
                         : fmt::format("It fits larger cards: {}.", counted(*count, device.card()));
    }
  }
  return "";
}

// A 16-bit precision keeps a second copy of the weights, which can outweigh what it saves on
// activations.
std::string in_fp32(const Refused& job) {
  v1::JobSpec spec = job.spec();
  if (spec.precision() != "auto") return "";
  spec.set_precision("fp32");
  if (!job_fits(job.runs, spec, job.devices)) return "";
  return "It fits these devices with precision: fp32, which is slower but keeps one copy of the "
         "weights.";
}

bool would_fit(const v1::PreparedJob& changed, const Refused& job) {
  DryRuns runs(changed);
  return job_fits(runs, changed.job(), job.devices);
}

std::string with_adafactor(const Refused& job) {
  if (!job.runs.trains() || job.spec().optim() == "adafactor") return "";
  v1::PreparedJob lighter = job.runs.job();
  lighter.mutable_job()->set_optim("adafactor");
  lighter.mutable_job()->clear_shard_optimizer();
  lighter.mutable_job()->clear_offload_optimizer();
  if (!would_fit(lighter, job)) return "";
  return fmt::format(
      "It fits these devices with optim: adafactor{}{}, which is another optimizer and so changes "
      "the result.",
      job.spec().shard_optimizer() ? " and without shard_optimizer" : "",
      job.spec().offload_optimizer() ? " and without offload_optimizer" : "");
}

// PEFT's usual rank and layers. A head is taken to train whole, unless the job knows better.
std::string with_lora(const Refused& job) {
  const v1::JobSpec& spec = job.spec();
  const bool has_no_layers = spec.freeze_layers() == std::ssize(job.runs.config().blocks);
  // An adapter that is carried on has a rank of its own.
  if (!job.runs.trains() || spec.has_base_model() || has_no_layers) return "";
  v1::PreparedJob adapted = job.runs.job();
  const int32_t rank = spec.lora_r() > 0 ? std::min(spec.lora_r(), kUsualLoraRank) : kUsualLoraRank;
  adapted.mutable_job()->set_lora_r(rank);
  std::string keys = fmt::format("lora_r: {}", rank);
  if (!adapted.lora_modules().empty() && !would_fit(adapted, job)) {
    adapted.clear_lora_modules();
    keys += " and without lora_target_modules";
  }
  if (!would_fit(adapted, job)) return "";
  if (spec.lora_r() > 0) {
    return fmt::format(
        "It fits these devices with {}, which trains less and so changes the result.", keys);
  }
  if (spec.has_freeze_embeddings() && !spec.freeze_embeddings()) {
    keys += " and without freeze_embeddings";
  }
  return fmt::format(
      "It fits these devices with {}, which trains small adapters in place of the model's own "
      "weights and so changes the result. They usually need ten times the learning_rate.",
      keys);
}

// The embeddings and the fewest layers.
std::string with_freezing(const Refused& job) {
  if (!job.runs.trains() || job.runs.config().lora) return "";
  const auto freezing = [&](int64_t layers) {
    v1::PreparedJob frozen = job.runs.job();
    frozen.mutable_job()->set_freeze_embeddings(true);
    frozen.mutable_job()->set_freeze_layers(static_cast<int32_t>(layers));
    return frozen;
  };
  const auto counts_with = [&](int64_t layers) {
    return list_parameters(config_for_job(freezing(layers))).counts();
  };
  const int64_t already = job.spec().freeze_layers();
  const int64_t all = std::ssize(job.runs.config().blocks);
  const int64_t most = counts_with(all).trained() > 0 ? all : all - 1;
  const auto tries = least_enough(
      most - already + 1, [&](int64_t n) { return would_fit(freezing(already + n - 1), job); });
  if (!tries) return "";
  const int64_t layers = already + *tries - 1;
  const Parameters::Counts counts = counts_with(layers);
  return fmt::format(
      "It fits these devices with freeze_embeddings: true{}, which trains {} of the {} parameters "
      "and so changes the result.",
      layers > 0 ? fmt::format(" and freeze_layers: {}", layers) : "",
      fmt::group_digits(counts.trained()), fmt::group_digits(counts.saved));
}

bool is_in_blocks(const DryRuns& runs) {
  return runs.config().head == Head::kVocabulary && !runs.job().job().line_by_line();
}

bool is_in_windows(const DryRuns& runs) {
  return runs.config().head == Head::kSpan || runs.job().data().has_raw_text();
}

// With lengths that are no easier than those which reading the data again would find.
v1::PreparedJob with_max_length(const DryRuns& runs, int32_t length) {
  // What a tokenizer may add to each block, at most.
  constexpr int32_t kSpecialTokens = 2;
  v1::PreparedJob job = runs.job();
  v1::DataSummary& data = *job.mutable_data();
  const bool is_assumed = data.train_rows() + data.validation_rows() == 0;
  const int32_t texts = runs.config().texts_per_row;
  for (v1::LengthStats* rows : {data.mutable_train_lengths(), data.mutable_validation_lengths()}) {
    if (rows->longest() <= length) continue;
    rows->set_longest(std::min(rows->longest(), texts * length));
    if (is_assumed) {
      rows->set_shortest(rows->longest());
    } else if (is_in_blocks(runs)) {
      // The same text makes more blocks, and the last is what is left over.
      rows->set_rows(ceil_div(rows->tokens(), length - kSpecialTokens));
      rows->set_tokens(rows->rows() * length);
      rows->set_shortest(1);
    } else {
      // One text of a row may be cut while its others have a token each.
      rows->set_shortest(
          std::min(rows->shortest(), length + (data.has_shorter_rows() ? 0 : texts - 1)));
    }
  }
  return job;
}

std::string with_shorter_rows(const Refused& job) {
  constexpr int32_t kShortestUseful = 16;
  int32_t longest = longest_row(job.runs.job().data());
  if (job.spec().has_max_length()) longest = std::min(longest, job.spec().max_length());
  const auto cut = least_enough(longest - kShortestUseful, [&](int64_t tokens) {
    return would_fit(with_max_length(job.runs, longest - tokens), job);
  });
  if (!cut) return "";
  return fmt::format(
      "It fits these devices with max_length: {}, which {} and so changes the result.",
      longest - *cut,
      is_in_blocks(job.runs)    ? "makes shorter blocks"
      : is_in_windows(job.runs) ? "makes shorter windows"
                                : "cuts rows");
}

// Those that keep the result come first.
constexpr std::string (*kAdvice[])(const Refused&) = {
    without_pins, with_more_host_memory, with_more_devices, with_larger_gpus, with_more_memory,
    in_fp32,      with_adafactor,        with_lora,         with_freezing,    with_shorter_rows};

// "cpu has 1.00 GiB, 12.0 MiB too little", with equal devices counted together.
std::string describe_shortfalls(const v1::Plan& plan) {
  constexpr size_t kMostClauses = 4;
  std::map<std::tuple<int64_t, int64_t, std::string>, int> counts;
  for (const v1::DevicePlan& part : plan.devices()) {
    if (part.shortfall_bytes() > 0)
      ++counts[{part.shortfall_bytes(), part.limit_bytes(), part.name()}];
  }
  std::vector<std::string> clauses;
  int others = 0;
  for (const auto& [kind, count] : counts) {
    const auto& [shortfall, limit, name] = kind;
    if (clauses.size() == kMostClauses) {
      others += count;
      continue;
    }
    const std::string has =
        count == 1 ? fmt::format("{} has {}", name, format_bytes(limit))
                   : fmt::format("{} × {} have {} each", count, name, format_bytes(limit));
    clauses.push_back(fmt::format("{}, which is {} too little", has, format_bytes(shortfall)));
  }
  if (others > 0) clauses.push_back(fmt::format("{} more lack as much or more", others));
  const v1::DevicePlan& worst =
      *std::ranges::max_element(plan.devices(), {}, &v1::DevicePlan::host_shortfall_bytes);
  if (worst.host_shortfall_bytes() > 0) {
    clauses.push_back(fmt::format("the host's memory has {} to spare, which is {} too little",
                                  format_bytes(worst.device().host_limit_bytes()),
                                  format_bytes(worst.host_shortfall_bytes())));
  }
  return fmt::to_string(fmt::join(clauses, "; "));
}

}  // namespace

std::string smallest_device(DryRuns& runs, const v1::Device& like) {
  v1::JobSpec spec = runs.job().job();
  spec.clear_data_parallel();
  spec.clear_tensor_parallel();
  if (like.kind() == "cpu") {
    const std::optional<int64_t> mebibytes = least_mebibytes(runs, spec, copies_of(like, 1));
    return mebibytes ? fmt::format("cpu@{}MiB", *mebibytes) : "";
  }
  for (const KnownGpu& gpu : known_gpus()) {
    if (job_fits(runs, spec, copies_of(in_place_of(like, gpu), 1))) return std::string(gpu.name);
  }
  return "";
}

void explain_refusal(DryRuns& runs, std::span<const v1::Device> devices, v1::Plan& plan) {
  const auto& parts = plan.devices();
  const v1::DevicePlan& neediest = *std::max_element(
      parts.begin(), parts.end(),
      [](const auto& a, const auto& b) { return a.planned_bytes() < b.planned_bytes(); });
  const bool pins_host = neediest.host_bytes() > 0;
  const char* state = pins_host ? " and their gradients" : ", their gradients and the optimizer";
  plan.set_refusal(fmt::format(
      "The job does not fit: the nearest layout ({}) needs {} on each device that it uses ({} for "
      "the weights{}, and {} for a micro-batch of {} tokens){}, but {}.",
      describe_layout(layout_of(plan)), format_bytes(neediest.planned_bytes()),
      format_bytes(neediest.planned_bytes() - neediest.activation_bytes()),
      runs.trains() ? state : "", format_bytes(neediest.activation_bytes()),
      neediest.micro_batch_tokens(),
      pins_host
          ? fmt::format(" and {} of the host's memory for each", format_bytes(host_need(neediest)))
          : "",
      describe_shortfalls(plan)));

  const v1::DevicePlan& largest = *std::max_element(
      parts.begin(), parts.end(),
      [](const auto& a, const auto& b) { return a.limit_bytes() < b.limit_bytes(); });
  for (const auto advise : kAdvice) {
    const std::string sentence = advise({runs, devices, devices[largest.position()]});
    if (!sentence.empty()) plan.add_suggestions(sentence);
  }
}

}  // namespace berth
