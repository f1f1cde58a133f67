#pragma once

#include <SQLiteCpp/Database.h>
#include <gmock/gmock.h>

#include <functional>
#include <map>
#include <span>
#include <string>

#include "berth/v1/internal.pb.h"
#include "common/artifact_store.h"
#include "common/error.h"
#include "common/sha256.h"
#include "coordinator/coordinator.h"

namespace berth {

// A job that needs `ranks` devices with `bytes` each, as fake_plan reads it.
inline v1::JobSpec job_needing(int ranks, int bytes = 1) {
  v1::JobSpec spec;
  spec.set_data_parallel(ranks);
  spec.set_micro_batch_tokens(bytes);
  return spec;
}

// The same, whose ranks each pin as many bytes of their host's memory as its batch has rows.
inline v1::JobSpec job_pinning(int ranks, int bytes) {
  v1::JobSpec spec = job_needing(ranks);
  spec.set_offload_optimizer(true);
  spec.set_batch_size(bytes);
  return spec;
}

inline v1::Device device_with(int bytes, const std::string& kind = "cpu") {
  v1::Device device;
  device.set_name(kind);
  device.set_kind(kind);
  device.set_limit_bytes(bytes);
  return device;
}

inline v1::Device gpu_on_host(const std::string& node, int host_bytes) {
  v1::Device device = device_with(8, "cuda");
  device.set_node(node);
  device.set_host_limit_bytes(host_bytes);
  return device;
}

// Takes the last devices that are large enough, so that ranks are not in the order offered.
inline v1::Plan fake_plan(const v1::PreparedJob& job, std::span<const v1::Device> devices,
                          const v1::Plan* /*previous*/) {
  const int ranks = job.job().data_parallel();
  if (ranks > std::ssize(devices)) bad_input("data_parallel {} needs more devices", ranks);
  v1::Plan plan;
  plan.set_offload_optimizer(job.job().offload_optimizer());
  const int64_t pinned = plan.offload_optimizer() ? job.job().batch_size() : 0;
  std::map<std::string, int64_t> pinned_by_node;
  for (int i = std::ssize(devices) - 1; i >= 0 && plan.devices_size() < ranks; --i) {
    if (devices[i].limit_bytes() < job.job().micro_batch_tokens()) continue;
    int64_t& on_host = pinned_by_node[devices[i].node()];
    on_host += pinned;
    if (on_host > devices[i].host_limit_bytes()) continue;
    v1::DevicePlan& rank = *plan.add_devices();
    rank.set_host_bytes(pinned);
    rank.set_position(i);
    *rank.mutable_device() = devices[i];
  }
  plan.set_fits(plan.devices_size() == ranks);
  if (!plan.fits()) plan.set_refusal("too small");
  return plan;
}

// Its one token file is the training file with a mark at the end.
inline v1::PreparedJob fake_prepare(const v1::PreparationOrder& order,
                                    const std::function<bool()>& /*abandoned*/) {
  write_file(fs::path(order.out_dir()) / "train.tokens", read_file(order.train_file()) + "!");
  v1::PreparedJob job;
  *job.mutable_job() = order.spec();
  return job;
}

inline v1::Artifact describe_artifact(const std::string& contents, const std::string& name = "") {
  v1::Artifact artifact;
  artifact.set_name(name);
  artifact.set_sha256(Sha256().update(contents).finish());
  artifact.set_size_bytes(std::ssize(contents));
  return artifact;
}

inline v1::Artifact put_artifact(ArtifactStore& artifacts, const std::string& contents) {
  v1::Artifact artifact = describe_artifact(contents, "");
  write_file(artifacts.path(artifact.sha256()), contents);
  return artifact;
}

// The one caller of a server without tokens.
inline const Caller kOperator{.admin = true};

// As a client would: the file is sent only if the caller cannot yet use it.
inline v1::Artifact upload_artifact(Coordinator& coordinator, ArtifactStore& artifacts,
                                    const std::string& contents, const std::string& name = "",
                                    const Caller& caller = kOperator) {
  v1::Artifact artifact = describe_artifact(contents, name);
  v1::HasArtifactsRequest question;
  question.add_sha256(artifact.sha256());
  if (!coordinator.has_artifacts(question, caller).missing().empty()) {
    coordinator.take_upload(artifact.sha256(), artifact.size_bytes(), caller,
                            [&](int64_t /*kept_free*/) {
                              artifacts.put(artifact.sha256(), artifact.size_bytes(),
                                            [&](const ByteSink& sink) { sink(contents); });
                            });
  }
  return artifact;
}

// Behind the back of any Store that has the file open.
inline void run_sql(const fs::path& file, const char* sql) {
  SQLite::Database(file.string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE).exec(sql);
}

// Matches a callable that throws an Error of this kind, with `text` in its message.
inline auto FailsWith(ErrorKind kind, const std::string& text) {
  return testing::Throws<Error>(
      testing::AllOf(testing::Property(&Error::kind, kind),
                     testing::Property(&Error::what, testing::HasSubstr(text))));
}

}  // namespace berth
