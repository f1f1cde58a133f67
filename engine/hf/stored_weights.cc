#include "engine/hf/stored_weights.h"

#include "common/artifact_store.h"
#include "common/error.h"
#include "engine/hf/folder.h"
#include "engine/hf/safetensors.h"
#include "engine/hf/torch_file.h"

namespace berth {

std::shared_ptr<const TensorFile> open_tensor_file(const fs::path& path) {
  const std::string name = path.filename();
  if (!fs::is_regular_file(path)) bad_input("the model lacks {}, which its index lists", name);
  if (fs::file_size(path) > kMaxArtifactBytes) {
    bad_input("the model's {} is over the limit of {}", name, format_bytes(kMaxArtifactBytes));
  }
  if (name.ends_with(".bin")) return std::make_shared<TorchReader>(path);
  return std::make_shared<SafetensorsReader>(path);
}

StoredWeights::StoredWeights(const fs::path& model_dir) {
  // Models have hundreds. Each file's header is bounded, and this bounds them all together.
  constexpr size_t kMostTensors = 100'000;
  const fs::path folder = transformer_folder(model_dir);
  std::vector<std::string> names = weight_files(folder);
  has_values_ = !names.empty();
  if (!has_values_ && !has_weights(folder)) bad_input("the model has no {}", kWeightsFile);
  listing_ = has_values_ ? names.front() : kWeightsFile;
  if (!has_values_) names = {kWeightsHeaderFile};
  for (const std::string& name : names) {
    if (is_weights_index(name)) continue;
    const TensorFile& file = *files_.emplace_back(open_tensor_file(folder / name));
    for (const auto& [tensor, entry] : file.entries()) {
      if (!tensors_.emplace(tensor, StoredTensor{&file, &entry}).second) {
        bad_input("the model's {} has {:?}, and so has another shard", name, tensor);
      }
    }
    if (tensors_.size() > kMostTensors) {
      bad_input("the model's {} lists more than {} tensors", listing_, kMostTensors);
    }
  }
  add_dense_modules(model_dir);
}

// A checkpoint has their tensors among the others.
void StoredWeights::add_dense_modules(const fs::path& model_dir) {
  const std::vector<std::string> modules = dense_folders(model_dir);
  for (size_t i = 0; i < modules.size(); ++i) {
    const std::string name = dense_weights_file(model_dir, modules[i]);
    if (name.empty()) continue;
    const TensorFile& file = *files_.emplace_back(open_tensor_file(model_dir / name));
    for (const auto& [tensor, entry] : file.entries()) {
      tensors_.emplace(usual_dense_folder(i) + "." + tensor, StoredTensor{&file, &entry});
    }
  }
}

void StoredWeights::verify() const {
  for (const auto& file : files_) file->verify();
}

}  // namespace berth
