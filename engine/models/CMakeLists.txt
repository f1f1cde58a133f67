berth_library(berth_models
  SOURCES config.cc families.cc
  PUBLIC berth_hf berth_job_proto
  PRIVATE nlohmann_json::nlohmann_json)
