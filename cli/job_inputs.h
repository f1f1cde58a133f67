#pragma once

#include <string>

#include "cli/commands.h"
#include "engine/hf/hub/adapter_base.h"
#include "engine/hf/hub/hub.h"
#include "launch/local_job.h"

namespace berth {

// locate_model, with a download bar. An adapter comes joined to its base.
LocalModel locate_model_visibly(const std::string& model, const std::string& revision,
                                ModelParts parts, const BaseChoice& base = {});

// Where a job is to be prepared and run.
enum class Venue { kHere, kServer };

// Gives `job` the model that its spec names, which may be a finished job's, and pins its revision.
// Returns what is known of one that is a folder or on the hub.
LocalModel locate_model_of(LocalJob& job, ModelParts parts, Venue venue,
                           const Arguments& arguments);

// Throws kBadInput if an embedding job might embed in another way than its model does.
void refuse_guessed_pooling(const v1::JobSpec& spec, const LocalModel& model);

enum class InputUse { kPlan, kTrain };

// Finds the data files, then finds or downloads as much of the model as is needed.
LocalJob locate_inputs(v1::JobSpec spec, InputUse use, Venue venue, const Arguments& arguments);

// For a located job that has been accepted, so that its adapter will find a base that is a folder.
void note_local_base(const v1::JobSpec& spec, const HashedInputs& inputs);

}  // namespace berth
