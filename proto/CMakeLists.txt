find_package(Protobuf REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
file(GLOB all_protos berth/v1/*.proto)

# berth_proto_library(<name> [GRPC] PROTOS <names in berth/v1> [PUBLIC <libraries>])
function(berth_proto_library name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "GRPC" "" "PROTOS;PUBLIC")
  add_library(${name} STATIC)
  foreach(proto ${ARG_PROTOS})
    set(stem ${generated}/berth/v1/${proto})
    set(language --cpp_out=${generated})
    if(ARG_GRPC)
      find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)
      set(stem ${stem}.grpc)
      set(language --grpc_out=${generated} --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN})
    endif()
    add_custom_command(
      OUTPUT ${stem}.pb.cc ${stem}.pb.h
      COMMAND protobuf::protoc ${language} -I${CMAKE_CURRENT_SOURCE_DIR} berth/v1/${proto}.proto
      DEPENDS ${all_protos})
    target_sources(${name} PRIVATE ${stem}.pb.cc)
  endforeach()
  target_include_directories(${name} SYSTEM PUBLIC ${generated})
  target_link_libraries(${name} PUBLIC protobuf::libprotobuf ${ARG_PUBLIC})
  # Generated code is not ours to warn about or to sanitize, and no hot path runs through it.
  target_compile_options(${name} PRIVATE -w -O0 -fno-sanitize=address,undefined)
endfunction()

# The messages that the engine knows.
berth_proto_library(berth_job_proto PROTOS job plan progress)

# The service's messages. None of this needs gRPC.
berth_proto_library(berth_api_proto PROTOS api worker internal PUBLIC berth_job_proto)

# Only the command includes this one.
berth_proto_library(berth_caller_proto PROTOS caller PUBLIC berth_api_proto)

# The calls themselves. Only berth_client and berth_server parse gRPC's headers.
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc++)
berth_proto_library(berth_grpc GRPC PROTOS api worker PUBLIC berth_api_proto PkgConfig::GRPC)
set_target_properties(berth_grpc PROPERTIES UNITY_BUILD ON)
