#include "cli/job_inputs.h"

#include "cli/connection.h"
#include "cli/data_inputs.h"
#include "cli/server_files.h"
#include "cli/terminal.h"
#include "common/error.h"
#include "engine/hf/folder.h"
#include "engine/hf/stored_weights.h"
#include "engine/job/prepare.h"
#include "engine/train/checkpoint/store.h"
#include "launch/train_run.h"

namespace berth {
namespace {

LocalModel locate_alone(const std::string& model, const std::string& revision, ModelParts parts) {
  TransferView view("Downloading");
  LocalModel found =
      locate_model(model, revision, parts, std::bind_front(&TransferView::show, &view),
                   std::bind_front(&TransferView::pause, &view));
  if (!found.outage.empty()) {
    print_message(fmt::format("Using the cache's copy of {}, of commit {}, since {}.", model,
                              found.commit, found.outage));
  }
  return found;
}

void refuse_unfinished_run(const std::string& model) {
  std::error_code absent;
  if (fs::exists(fs::path(model) / kConfigFile, absent) || !is_folder(model)) return;
  const std::optional<Checkpoint> newest = newest_checkpoint(fs::path(model) / kCheckpointsFolder);
  if (!newest) return;
  bad_input("{} holds a job that has not finished. To use it as it was at step {} of {}, give {}",
            model, newest->step, newest->total_steps, newest->folder.string());
}

}  // namespace

LocalModel locate_model_visibly(const std::string& model, const std::string& revision,
                                ModelParts parts, const BaseChoice& base) {
  const ModelLocator locate = [&](const std::string& name, const std::string& at) {
    return locate_alone(name, at, parts);
  };
  return with_base(model, locate(model, revision), base, locate);
}

void refuse_guessed_pooling(const v1::JobSpec& spec, const LocalModel& model) {
  const std::string& unknown = model.unknown_sentence_file;
  const bool may_be_plain = unknown == kModulesFile;
  if (!reads_sentence_files(spec) || unknown.empty() || (may_be_plain && spec.has_pooling()))
    return;
  bad_input(
      "the hub is out of reach, and the cache does not say whether {0} has a {1}, which decides "
      "how it embeds a text. Run `berth pull {0}` with a network{2}",
      spec.model(), unknown,
      may_be_plain ? ", or set `pooling` to mean or cls to take it for a plain transformer" : "");
}

LocalModel locate_model_of(LocalJob& job, ModelParts parts, Venue venue,
                           const Arguments& arguments) {
  v1::JobSpec& spec = job.spec;
  const bool has_server = venue == Venue::kServer || names_a_server(arguments);
  if (const std::optional<std::string> name = job_named_as_model(spec.model(), has_server)) {
    take_model_of_job(connect_to_server(arguments), *name, venue == Venue::kHere, job);
    return {};
  }
  refuse_unfinished_run(spec.model());
  LocalModel model = locate_model_visibly(spec.model(), spec.model_revision(), parts,
                                          {spec.base_model(), spec.base_model_revision()});
  // A damaged file is refused by its header, before all of it is hashed or sent.
  if (parts == ModelParts::kWeights) const StoredWeights sound(model.dir);
  if (!model.commit.empty()) spec.set_model_revision(model.commit);
  if (model.joined) {
    spec.set_base_model(model.joined->base);
    if (!model.joined->base_commit.empty()) spec.set_base_model_revision(model.joined->base_commit);
    job.temporary.push_back(model.joined->links);
  }
  job.files.model_dir = fs::absolute(model.dir);
  job.model_files = model.files;
  return model;
}

LocalJob locate_inputs(v1::JobSpec spec, InputUse use, Venue venue, const Arguments& arguments) {
  LocalJob job{.spec = std::move(spec)};
  locate_data(job, v1::PURPOSE_TRAIN);
  ModelParts parts = job.files.train_file.empty() ? ModelParts::kConfig : ModelParts::kShapes;
  if (use == InputUse::kTrain) {
    if (job.files.train_file.empty())
      bad_input("train_file is missing: a job needs data, or a dataset_name");
    parts = ModelParts::kWeights;
  }
  const LocalModel model = locate_model_of(job, parts, venue, arguments);
  refuse_guessed_pooling(job.spec, model);
  return job;
}

void note_local_base(const v1::JobSpec& spec, const HashedInputs& inputs) {
  const bool is_adapter = spec.has_base_model();
  const bool trains_adapter = spec.has_lora_r() ? spec.lora_r() > 0 : is_adapter;
  const bool is_on_hub = is_adapter ? spec.has_base_model_revision() : spec.has_model_revision();
  if (!trains_adapter || is_on_hub || job_named_as_model(spec.model(), /*has_server=*/false))
    return;
  remember_base(is_adapter ? spec.base_model() : spec.model(), hashes_by_name(inputs));
}

}  // namespace berth
