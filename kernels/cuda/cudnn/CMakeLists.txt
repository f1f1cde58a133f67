find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 HINTS ${CUDAToolkit_LIBRARY_DIR})
if(NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY OR NOT TARGET CUDA::nvrtc)
  message(STATUS "Building without cuDNN, so berth's own kernels do all attention")
  return()
endif()

# The frontend is only headers, and is not part of cuDNN or of any toolkit.
if(NOT CUDNN_FRONTEND_INCLUDE_DIR)
  berth_unpack_wheel(frontend nvidia-cudnn-frontend==1.23.0
    36c9bbaeae94e40157c6119cdd9eb52dbdfdb0cedb195984910ea32827029198)
  if(NOT frontend)
    message(WARNING "Building without cuDNN, whose frontend is missing: see docs/gpu.md")
    return()
  endif()
  set(CUDNN_FRONTEND_INCLUDE_DIR ${frontend}/include)
  file(GLOB licence ${frontend}/*.dist-info/licenses/LICENSE.txt)
  install(FILES ${licence} DESTINATION share/doc/berth RENAME LICENSE.cudnn-frontend)
endif()

add_library(berth_cudnn MODULE module.cc)
target_include_directories(berth_cudnn SYSTEM PRIVATE
  ${CUDNN_FRONTEND_INCLUDE_DIR} ${CUDNN_INCLUDE_DIR})
target_compile_definitions(berth_cudnn PRIVATE CUDNN_FRONTEND_SKIP_JSON_LIB)
# It only describes graphs, and optimising the frontend would take minutes.
target_compile_options(berth_cudnn PRIVATE -O0)
target_link_libraries(berth_cudnn PRIVATE
  berth_kernels ${CUDNN_LIBRARY} CUDA::cudart_static CUDA::nvrtc)
target_link_options(berth_cudnn PRIVATE LINKER:--no-undefined)
# clang-tidy would take minutes too.
set_target_properties(berth_cudnn PROPERTIES
  CXX_VISIBILITY_PRESET hidden EXPORT_COMPILE_COMMANDS OFF)
