find_package(OpenSSL REQUIRED)

berth_library(berth_address SOURCES address.cc PUBLIC berth_common)

berth_library(berth_client
  SOURCES call.cc client.cc credentials.cc proxy.cc transport.cc
  PUBLIC berth_address berth_failure
  PRIVATE berth_grpc OpenSSL::Crypto)
target_compile_options(berth_client PRIVATE -O0)
