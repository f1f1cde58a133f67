#pragma once

// Prepared jobs and devices, made without any files.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "berth/v1/job.pb.h"
#include "common/error.h"
#include "engine/devices/catalogue.h"
#include "engine/devices/devices.h"
#include "engine/job/resolve.h"
#include "engine/plan/planner.h"

namespace berth {

inline constexpr const char* kBertBase = R"({"model_type": "bert", "vocab_size": 28996})";

inline std::string tiny_config(int layers = 2, int heads = 2, int head_size = 4, int mlp = 20) {
  return fmt::format(R"({{"model_type": "bert", "vocab_size": 30, "num_hidden_layers": {},
      "num_attention_heads": {}, "hidden_size": {}, "intermediate_size": {}}})",
                     layers, heads, heads * head_size, mlp);
}

inline v1::LengthStats stats_of(const std::vector<int>& lengths) {
  v1::LengthStats stats;
  for (const int length : lengths) {
    stats.set_shortest(stats.rows() == 0 ? length : std::min(length, stats.shortest()));
    stats.set_longest(std::max(length, stats.longest()));
    stats.set_tokens(stats.tokens() + length);
    stats.set_rows(stats.rows() + 1);
  }
  return stats;
}

// Two classes, and rows of those lengths.
inline v1::PreparedJob job_for(const std::string& config, int batch_size,
                               const std::vector<int>& train,
                               const std::vector<int>& validation = {}) {
  v1::JobSpec spec;
  spec.set_model("model");
  spec.set_batch_size(batch_size);
  v1::PreparedJob job;
  *job.mutable_job() = resolve_job(spec);
  job.set_model_config(config);
  v1::DataSummary& data = *job.mutable_data();
  data.add_labels("no");
  data.add_labels("yes");
  data.set_train_rows(std::ssize(train));
  data.set_validation_rows(std::ssize(validation));
  *data.mutable_train_lengths() = stats_of(train);
  *data.mutable_validation_lengths() = stats_of(validation);
  return job;
}

// As on a machine with four cores, a terabyte and no GPU.
inline std::vector<v1::Device> devices_of(const std::string& text) {
  const Machine machine{{.memory_bytes = int64_t{1} << 40, .cores = 4},
                        [] { return FoundGpus{}; },
                        tabled_rates,
                        "here"};
  return parse_devices(text, DeviceUse::kPlan, machine).devices;
}

inline v1::Plan plan_on(const v1::PreparedJob& job, const std::string& devices) {
  return plan_job(job, devices_of(devices));
}

inline v1::PreparedJob bert_base_job(int length = 128, int batch_size = 32) {
  return job_for(kBertBase, batch_size, std::vector<int>(1000, length));
}

// The word that follows `lead` in a suggestion.
inline std::string suggested_after(const v1::Plan& plan, const std::string& lead) {
  for (const std::string& suggestion : plan.suggestions()) {
    const size_t found = suggestion.find(lead);
    if (found == std::string::npos) continue;
    const size_t start = found + lead.size();
    return suggestion.substr(start, suggestion.find_first_of(" ,.", start) - start);
  }
  fail(ErrorKind::kInternal, "no suggestion has '{}' in {}", lead, plan.DebugString());
}

// The message of the kBadInput that `call` throws.
template <typename Call>
std::string bad_input_of(const Call& call) {
  try {
    call();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::kBadInput) << error.what();
    return error.what();
  }
  return "nothing was thrown";
}

}  // namespace berth
