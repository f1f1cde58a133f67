berth_library(berth_cuda_loader
  SOURCES loader.cc
  PUBLIC berth_kernels
  PRIVATE ${CMAKE_DL_LIBS})
