#pragma once

#include <string>

#include "common/files.h"

namespace berth {

struct HubSettings {
  fs::path cache;
  std::string endpoint;  // With no slash at the end.
  std::string token;     // A secret: it goes to the endpoint and into no message.
  bool offline = false;
  std::string ca_file;
  std::string ca_folder;
  long answer_seconds = 10;  // To connect, and to answer a question about a file.
  long stall_seconds = 30;   // For a download to make no progress.
};

// From the environment variables that huggingface_hub reads.
HubSettings hub_settings_from_environment();

}  // namespace berth
