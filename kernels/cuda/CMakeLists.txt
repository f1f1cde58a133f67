berth_library(berth_cuda_loader
  SOURCES libraries.cc loader.cc modules.cc switches.cc cudnn/loader.cc
  PUBLIC berth_kernels
  PRIVATE ${CMAKE_DL_LIBS})

# The back end's sources, which the tests also compile for the host. The kernels form one unit
# because nvcc parses the headers again for each file and architecture.
set(kernel_includes
  activations.cu
  attention.cu attention_mma.cu cudnn/slots.cu elementwise.cu embeddings.cu launch.cu lookup.cu
  loss.cu norm.cu norm_in_registers.cu optimizer.cu reduce.cu)
list(TRANSFORM kernel_includes REPLACE "(.+)" "#include \"kernels/cuda/\\1\"\n")
list(JOIN kernel_includes "" kernel_includes)
file(CONFIGURE OUTPUT kernels.cu CONTENT "${kernel_includes}")
add_library(berth_cuda_sources INTERFACE)
target_sources(berth_cuda_sources INTERFACE
  attender.cc backend.cc downloader.cc graphs.cc matmul.cc queue.cc runtime.cc uploader.cc)

if(BERTH_CUDA_MODULE AND BERTH_CUDA_MAJOR)
  find_package(CUDAToolkit ${BERTH_CUDA_MAJOR} EXACT REQUIRED)
elseif(BERTH_CUDA_MODULE)
  find_package(CUDAToolkit 12 QUIET)
endif()
if(NOT CUDAToolkit_FOUND)
  message(STATUS "Building without the CUDA back end")
  return()
endif()

set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
# Machine code also runs on the later cards of its major version, as sm86's does on sm89. Any other
# card has its driver compile the PTX, which a driver older than the toolkit cannot do.
set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 86-real 90)
if(CUDAToolkit_VERSION_MAJOR LESS 13)
  list(PREPEND CMAKE_CUDA_ARCHITECTURES 60-real 70-real)
endif()
if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
  list(APPEND CMAKE_CUDA_ARCHITECTURES 100-real 120-real)
endif()
if(BERTH_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES ${BERTH_CUDA_ARCHITECTURES})
endif()
set(machine_code ${CMAKE_CUDA_ARCHITECTURES})
list(FILTER machine_code INCLUDE REGEX "^[0-9]+[a-z]?(-real)?$")
list(TRANSFORM machine_code REPLACE "^([0-9]+).*" "\\1")
list(JOIN machine_code "," machine_code)
# Warpgroups' products are in sm90a alone, whose code no later card can use.
list(TRANSFORM CMAKE_CUDA_ARCHITECTURES REPLACE "^90-real$" "90a-real")
list(TRANSFORM CMAKE_CUDA_ARCHITECTURES REPLACE "^90$" "90a-real;90-virtual")
enable_language(CUDA)
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)  # CMake knows this from 3.25.2 on.

add_library(berth_cuda_kernels OBJECT ${CMAKE_CURRENT_BINARY_DIR}/kernels.cu)
target_link_libraries(berth_cuda_kernels PRIVATE berth_kernels)
target_compile_options(berth_cuda_kernels PRIVATE
  --expt-relaxed-constexpr --Werror=all-warnings -Wno-deprecated-gpu-targets
  -Xptxas=--warn-on-spills)
set_target_properties(berth_cuda_kernels PROPERTIES
  CUDA_STANDARD 20 CUDA_EXTENSIONS OFF CUDA_VISIBILITY_PRESET hidden)

add_library(berth_cuda MODULE module.cc cudnn/open.cc $<TARGET_OBJECTS:berth_cuda_kernels>)
target_link_libraries(berth_cuda PRIVATE
  berth_cuda_sources berth_cuda_loader CUDA::cudart_static CUDA::cublasLt ${CMAKE_DL_LIBS})
target_compile_definitions(berth_cuda PRIVATE BERTH_MACHINE_CODE=${machine_code})
target_link_options(berth_cuda PRIVATE LINKER:--no-undefined LINKER:--as-needed)
set_target_properties(berth_cuda PROPERTIES
  UNITY_BUILD ON CXX_VISIBILITY_PRESET hidden LINKER_LANGUAGE CXX)

add_subdirectory(cudnn)
