# The op cases, their reference, and the checker that holds a back end to them.
berth_library(berth_op_cases
  SOURCES op_cases.cc op_checker.cc operands.cc reference.cc
          cases/attention.cc cases/embeddings.cc cases/layers.cc cases/losses.cc cases/optimizers.cc
          reference/attention.cc reference/embeddings.cc reference/layers.cc reference/losses.cc
          reference/optimizers.cc
  PUBLIC berth_kernels)
target_compile_options(berth_op_cases PRIVATE -O1)

# The CUDA back end on the host. It needs no toolkit: shim/include stands in for NVIDIA's headers.
find_package(Boost CONFIG REQUIRED COMPONENTS context)
file(CONFIGURE OUTPUT cuda_kernels.cc
     CONTENT "#include \"${PROJECT_BINARY_DIR}/kernels/cuda/kernels.cu\"\n")
berth_library(berth_cuda_host
  SOURCES ${CMAKE_CURRENT_BINARY_DIR}/cuda_kernels.cc cuda_host.cc
          shim/counting.cc shim/cublas_lt.cc shim/cudnn.cc shim/grid.cc shim/nccl.cc shim/ptx.cc
          shim/runtime.cc shim/streams.cc
  PUBLIC berth_nccl_loader
  PRIVATE berth_cuda_sources berth_nccl_sources Boost::context)
target_include_directories(berth_cuda_host PRIVATE shim/include)
target_compile_options(berth_cuda_host PRIVATE -O1 -fno-strict-aliasing -Wno-unknown-pragmas)

berth_test(kernel_tests
  SOURCES check_test.cc cpu_bf16_test.cc cpu_test.cc precision_test.cc reference_test.cc
          scratch_test.cc thread_pool_test.cc toolkit_test.cc work_test.cc
  LIBRARIES berth_cpu berth_op_cases
  LABELS unit)

berth_test(cuda_host_tests
  SOURCES attention_test.cc cuda_host_test.cc deferred_sums_test.cc graphs_test.cc
          matmul_tolerance_test.cc nccl_test.cc
          shim/counting_test.cc shim/cublas_lt_test.cc shim/grid_test.cc ../comm/conformance.cc
  LIBRARIES berth_cuda_host berth_cuda_loader berth_op_cases
  LABELS cuda-host)
target_include_directories(cuda_host_tests PRIVATE shim/include)

berth_test(gpu_tests
  SOURCES gpu_test.cc
  LIBRARIES berth_cuda_loader berth_op_cases
  LABELS gpu)

if(TARGET berth_cudnn)
  add_subdirectory(cudnn)
endif()
