#include "coordinator/plan_cache.h"

#include <new>
#include <utility>

#include "common/failure.h"
#include "common/host_sharing.h"
#include "common/sha256.h"

namespace berth {
namespace {

constexpr size_t kManyAnswers = 256;

std::string digest_of_question(const v1::PreparedJob& job, std::span<const v1::Device> devices,
                               const v1::Plan* previous) {
  Sha256 digest;
  const auto add = [&](char role, const google::protobuf::Message& part) {
    const std::string bytes = part.SerializeAsString();
    digest.update(role + std::to_string(bytes.size()) + ':').update(bytes);
  };
  digest.update(shape_of(job));
  // What matters is which devices share a node or a network namespace, and not their names.
  std::map<std::string, size_t> nodes;
  std::map<HostKey, uint32_t> hosts;
  for (v1::Device device : devices) {
    device.set_network_namespace(hosts.try_emplace(host_of(device), hosts.size()).first->second);
    device.set_node(std::to_string(nodes.try_emplace(device.node(), nodes.size()).first->second));
    add('d', device);
  }
  if (previous != nullptr) add('p', *previous);
  return digest.finish();
}

}  // namespace

std::string shape_of(v1::PreparedJob job) {
  for (int i = 0; i < v1::JobSpec::descriptor()->field_count(); ++i) {
    const auto* field = v1::JobSpec::descriptor()->field(i);
    if (field->options().GetExtension(v1::key).same_plan()) {
      v1::JobSpec::GetReflection()->ClearField(job.mutable_job(), field);
    }
  }
  return Sha256().update(job.SerializeAsString()).finish();
}

Planner PlanCache::planner() {
  return [this](const v1::PreparedJob& job, std::span<const v1::Device> devices,
                const v1::Plan* previous) {
    Answer found = answer(job, devices, previous);
    if (const auto* error = std::get_if<Error>(&found)) throw Error(*error);
    v1::Plan plan = std::get<v1::Plan>(std::move(found));
    for (v1::DevicePlan& rank : *plan.mutable_devices()) {
      const v1::Device& device = devices[rank.position()];
      rank.mutable_device()->set_node(device.node());
      rank.mutable_device()->set_network_namespace(device.network_namespace());
    }
    return plan;
  };
}

void PlanCache::trim() {
  const std::lock_guard lock(mutex_);
  if (recent_.size() >= kManyAnswers) older_ = std::exchange(recent_, {});
}

PlanCache::Answer PlanCache::answer(const v1::PreparedJob& job, std::span<const v1::Device> devices,
                                    const v1::Plan* previous) {
  const std::string question = digest_of_question(job, devices, previous);
  {
    const std::lock_guard lock(mutex_);
    recent_.insert(older_.extract(question));
    if (const auto known = recent_.find(question); known != recent_.end()) {
      return known->second;
    }
  }
  Answer fresh;
  try {
    fresh = planner_(job, devices, previous);
  } catch (const std::bad_alloc&) {
    throw;  // That says nothing about the job.
  } catch (const std::exception& error) {
    fresh = Error(kind_of(error), error.what());
  }
  const std::lock_guard lock(mutex_);
  recent_.emplace(question, fresh);
  return fresh;
}

}  // namespace berth
