find_package(OpenSSL REQUIRED)

berth_library(berth_common
  SOURCES files.cc host.cc sha256.cc units.cc
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE OpenSSL::Crypto)
target_compile_definitions(berth_common PUBLIC BERTH_VERSION="${PROJECT_VERSION}")
