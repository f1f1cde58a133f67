find_package(OpenSSL REQUIRED)
find_package(Protobuf REQUIRED)
find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)

# gRPC serves health checks itself, but reflection can describe only messages that are linked in.
set(health ${CMAKE_CURRENT_BINARY_DIR}/grpc/health/v1/health.pb.cc)
add_custom_command(
  OUTPUT ${health}
  COMMAND protobuf::protoc --cpp_out=. -I${CMAKE_CURRENT_SOURCE_DIR} grpc/health/v1/health.proto
  DEPENDS grpc/health/v1/health.proto)
add_library(berth_health_proto OBJECT ${health})
target_include_directories(berth_health_proto SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(berth_health_proto PRIVATE protobuf::libprotobuf)
target_compile_options(berth_health_proto PRIVATE -w -O0)

berth_library(berth_server
  SOURCES artifact_service.cc call_timer.cc gate.cc job_service.cc peer_user.cc server.cc
          tokens.cc worker_service.cc
  PUBLIC berth_client berth_coordinator
  PRIVATE berth_grpc ${GRPC_REFLECTION} OpenSSL::Crypto)
target_link_libraries(berth_server INTERFACE $<TARGET_OBJECTS:berth_health_proto>)
add_dependencies(berth_server berth_health_proto)
target_compile_options(berth_server PRIVATE -O0)
