find_package(ZLIB REQUIRED)
find_package(CURL 7.85 REQUIRED)
pkg_check_modules(yaml_cpp REQUIRED IMPORTED_TARGET yaml-cpp)

berth_library(berth_hf
  SOURCES adapter_folder.cc dataset_layout.cc folder.cc lora_merge.cc pickle.cc safetensors.cc sentence_folder.cc
          settings_file.cc stored_weights.cc tensor_file.cc torch_file.cc weight_files.cc
          zip_directory.cc
  PUBLIC berth_nn
  PRIVATE berth_cpu berth_node nlohmann_json::nlohmann_json ZLIB::ZLIB)

berth_library(berth_hub
  SOURCES hub/adapter_base.cc hub/cache.cc hub/client.cc hub/dataset.cc hub/dataset_card.cc hub/http.cc hub/hub.cc
          hub/needed_files.cc hub/settings.cc
  PUBLIC berth_hf
  PRIVATE CURL::libcurl nlohmann_json::nlohmann_json PkgConfig::yaml_cpp)
