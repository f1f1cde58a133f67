berth_library(berth_nccl_loader
  SOURCES loader.cc
  PUBLIC berth_kernels
  PRIVATE berth_cuda_loader)

# The tests also compile these, against a stand-in.
add_library(berth_nccl_sources INTERFACE)
target_sources(berth_nccl_sources INTERFACE communicator.cc handles.cc meeting.cc stopwatch.cc)

if(NOT TARGET berth_cuda)
  return()
endif()
find_package(CUDAToolkit REQUIRED QUIET)
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})
if(NOT NCCL_INCLUDE_DIR OR NOT NCCL_LIBRARY)
  message(STATUS "Building without NCCL, so a job can use only one GPU")
  return()
endif()

add_library(berth_nccl MODULE ${PROJECT_SOURCE_DIR}/kernels/cuda/runtime.cc)
berth_expose_folder(berth_nccl PRIVATE)
target_include_directories(berth_nccl SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
target_link_libraries(berth_nccl PRIVATE
  berth_nccl_sources berth_kernels CUDA::cudart_static ${NCCL_LIBRARY})
target_link_options(berth_nccl PRIVATE LINKER:--no-undefined LINKER:--as-needed)
set_target_properties(berth_nccl PROPERTIES UNITY_BUILD ON CXX_VISIBILITY_PRESET hidden)
