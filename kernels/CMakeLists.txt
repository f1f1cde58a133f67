# The ops, with their work and scratch, and the arena: all that a dry run needs.
berth_library(berth_kernels
  SOURCES arena.cc device.cc ops.cc cuda/attention_paths.cc
  PUBLIC berth_common)

# The fuzzer runs no ops, so its compiler need not have OpenMP.
if(NOT BERTH_FUZZ)
  add_subdirectory(cpu)
endif()
add_subdirectory(cuda)
