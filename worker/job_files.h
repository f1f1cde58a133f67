#pragma once

// An attempt's inputs, on their way through the worker's cache, and its outputs.

#include <cstdint>
#include <span>

#include "berth/v1/internal.pb.h"
#include "client/client.h"
#include "common/artifact_store.h"
#include "worker/outbox.h"

namespace berth {

// The inputs that the cache lacks, the logs and, for the worker of rank 0, the result or a
// checkpoint.
int64_t disk_bytes_for(const v1::Assignment& assignment, const ArtifactStore& cache);

// Puts the inputs into the cache. Any that is there already is read through, and replaced if
// damaged.
void fetch_inputs(const v1::Assignment& assignment, ArtifactStore& cache, const Client& client,
                  Outbox& outbox);

// Makes the folders that the ranks read and write under `folder`, from inputs that are in the
// cache.
v1::RankOrder lay_out_folders(const v1::Assignment& assignment, const ArtifactStore& cache,
                              const fs::path& folder);

// The name of an input that the order's folders no longer hold as it was fetched, or else nothing.
std::string spoilt_input(const v1::RankOrder& order);

// Removes the oldest files until `bytes` or fewer remain, or only the inputs of `in_use` do.
void trim_cache(ArtifactStore& cache, int64_t bytes, std::span<const v1::Assignment* const> in_use);

v1::Success describe_outputs(const fs::path& folder);

struct Parcel {
  v1::Artifact artifact;
  fs::path path;
};
// Uploads the files, and then makes the report that names them.
void deliver(const Client& client, std::span<const Parcel> parcels,
             const v1::ReportAttemptRequest& report);

}  // namespace berth
