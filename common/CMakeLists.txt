find_package(OpenSSL REQUIRED)

berth_library(berth_common
  SOURCES digest_cache.cc files.cc glob.cc host.cc json_limits.cc module.cc sha256.cc units.cc
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE OpenSSL::Crypto ${CMAKE_DL_LIBS})
target_compile_definitions(berth_common PUBLIC BERTH_VERSION="${PROJECT_VERSION}")

# What berth's processes need of their machine: stores, state folders, disks and children.
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)
berth_library(berth_node
  SOURCES artifact_store.cc child_process.cc disk.cc partial_uploads.cc state_dir.cc text.cc
  PUBLIC berth_common
  PRIVATE PkgConfig::UTF8PROC)

# Errors as they pass between processes, and when a job is tried again.
berth_library(berth_failure SOURCES failure.cc retries.cc PUBLIC berth_api_proto berth_node)
