berth_library(berth_job
  SOURCES resolve.cc
  PUBLIC berth_common berth_job_proto)
