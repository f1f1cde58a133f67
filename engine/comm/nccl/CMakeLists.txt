berth_library(berth_nccl_loader
  SOURCES loader.cc
  PUBLIC berth_kernels
  PRIVATE berth_cuda_loader)
