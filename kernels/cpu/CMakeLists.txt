# Only to keep oneDNN from starting threads.
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(hwy REQUIRED)
# oneDNN's own CMake package insists on OpenCL's headers, which its GEMM does not need.
find_library(DNNL_LIBRARY dnnl REQUIRED)

berth_library(berth_cpu
  SOURCES backend.cc matmul.cc simd.cc team.cc thread_pool.cc
  PUBLIC berth_kernels
  PRIVATE hwy::hwy OpenMP::OpenMP_CXX ${DNNL_LIBRARY})
# Highway compiles this file once for each instruction set, by including it again.
set_source_files_properties(simd.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O2)
if(BERTH_SANITIZE STREQUAL "thread")  # The others have no threads of their own.
  target_compile_definitions(berth_cpu PRIVATE HWY_COMPILE_ONLY_STATIC)
endif()
