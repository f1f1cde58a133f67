#include "launch/preparation.h"

#include <sys/resource.h>

#include <algorithm>
#include <new>

#include "common/child_process.h"
#include "common/disk.h"
#include "common/failure.h"
#include "engine/job/idle_keys.h"
#include "engine/job/prepare.h"
#include "engine/tasks/search/mining.h"

namespace berth {
namespace {

// The folder that the child read means nothing to the user, who knows the model by its name.
std::string with_model_name(std::string message, const v1::PreparationOrder& order) {
  const std::string& folder = order.model_dir();
  const std::string& name = order.spec().model();
  for (size_t at = message.find(folder); at != message.npos;
       at = message.find(folder, at + name.size())) {
    message.replace(at, folder.size(), name);
  }
  return message;
}

v1::PreparedJob prepare_within_limit(const v1::PreparationOrder& order) {
  rlimit limit{};
  ::getrlimit(RLIMIT_DATA, &limit);
  limit.rlim_cur = std::min<rlim_t>(limit.rlim_cur, kPreparationMemory);
  ::setrlimit(RLIMIT_DATA, &limit);
  JobFiles files{
      .model_dir = order.model_dir(),
      .train_file = order.train_file(),
      .validation_file = order.validation_file(),
      .companion_files = {order.companion_files().begin(), order.companion_files().end()}};
  for (const auto& part : order.train_parts())
    files.train_parts.push_back({part.path(), part.name()});
  for (const auto& part : order.validation_parts()) {
    files.validation_parts.push_back({part.path(), part.name()});
  }
  try {
    v1::PreparedJob job =
        prepare_job(order.spec(), files, order.out_dir(), order.purpose(), order.is_migrated(),
                    order.has_tokenized() ? &order.tokenized() : nullptr);
    if (order.purpose() == v1::PURPOSE_TRAIN && !order.is_migrated()) refuse_idle_keys(job);
    if (order.purpose() == v1::PURPOSE_MINE) *job.mutable_mining() = resolve_mining(order.mining());
    return job;
  } catch (const std::bad_alloc&) {
    bad_input("reading the job's files takes more than the {} of memory allowed for it",
              format_bytes(static_cast<int64_t>(limit.rlim_cur)));
  } catch (const DiskFull&) {
    throw;
  } catch (const Error& error) {
    throw Error(error.kind(), with_model_name(error.what(), order));
  }
}

}  // namespace

v1::PreparedJob prepare_in_child(const v1::PreparationOrder& order,
                                 const std::function<bool()>& abandoned) {
  ChildProcess child(kPrepareSubcommand);
  child.link().send(order.SerializeAsString());
  while (!child.link().wait(std::chrono::milliseconds(100))) {
    if (abandoned()) throw Stopped();
  }
  const std::optional<std::string> reply = child.link().receive();
  if (!reply) {
    fail(ErrorKind::kSystem, "the process that was reading the job's files {}",
         child.describe_end());
  }
  v1::PreparationResult result;
  if (!result.ParseFromString(*reply)) bad_input("the job's files hold text that is not UTF-8");
  if (result.disk_is_full()) throw DiskFull(result.failure().message());
  if (result.has_failure()) throw to_error(result.failure());
  return result.job();
}

void serve_preparation() {
  const ProcessLink parent = attach_to_parent("berth-prepare");
  v1::PreparationResult result;
  try {
    v1::PreparationOrder order;
    if (!order.ParseFromString(parent.receive().value_or("")) || order.model_dir().empty()) {
      bad_input("the job holds text that is not UTF-8");
    }
    *result.mutable_job() = prepare_within_limit(order);
  } catch (const std::exception& error) {
    *result.mutable_failure() = to_failure(error);
    result.set_disk_is_full(is_disk_full(error));
  }
  parent.send(result.SerializeAsString());
}

}  // namespace berth
