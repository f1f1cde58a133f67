#pragma once

#include <string>

#include "engine/data/collection_files.h"
#include "engine/hf/hub/adapter_base.h"
#include "engine/hf/hub/hub.h"
#include "launch/local_job.h"

namespace berth {

// The file to read for a path that the user gave, which is empty if that is. For a folder in BEIR's
// layout it is some judgements, and the others are added to `files` under `role`, which is train or
// validation. Throws kBadInput, calling the path `key`.
fs::path locate_data_file(const char* key, const std::string& path, CollectionUse use,
                          const std::string& role, JobFiles& files);

// locate_model, with a download bar. An adapter comes joined to its base.
LocalModel locate_model_visibly(const std::string& model, const std::string& revision,
                                ModelParts parts, const BaseChoice& base = {});
inline LocalModel locate_model_visibly(const v1::JobSpec& spec, ModelParts parts) {
  return locate_model_visibly(spec.model(), spec.model_revision(), parts,
                              {spec.base_model(), spec.base_model_revision()});
}

// Throws kBadInput if an embedding job might embed in another way than its model does.
void refuse_guessed_pooling(const v1::JobSpec& spec, const LocalModel& model);

enum class InputUse { kPlan, kTrain };

// Checks that the data files are there, then finds or downloads as much of the model as is needed.
LocalJob locate_inputs(v1::JobSpec spec, InputUse use);

// For a located job that has been accepted, so that its adapter will find a base that is a folder.
void note_local_base(const v1::JobSpec& spec, const HashedInputs& inputs);

}  // namespace berth
