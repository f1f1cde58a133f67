berth_library(berth_server
  SOURCES server.cc
  PUBLIC berth_client berth_coordinator
  PRIVATE berth_grpc)
target_compile_options(berth_server PRIVATE -O0)
