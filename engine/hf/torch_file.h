#pragma once

#include "engine/hf/tensor_file.h"
#include "engine/hf/zip_directory.h"

namespace berth {

// Reads what torch.save wrote, as a zip archive or in its older form, if that is a dictionary of
// tensors and nothing else.
class TorchReader : public TensorFile {
 public:
  explicit TorchReader(const fs::path& path);

  void verify() const override { check_zip_members(file(), name(), members_); }

 private:
  ZipMembers members_;  // None in the older form.
};

}  // namespace berth
