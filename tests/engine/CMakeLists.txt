add_executable(berth_probe probe.cc)
berth_expose_folder(berth_probe PRIVATE)
target_link_libraries(berth_probe PRIVATE berth_engine berth_cpu berth_cuda_host berth_job_file)
target_compile_options(berth_probe PRIVATE -O0)

berth_test(engine_test
  SOURCES batch_test.cc devices_test.cc gloo_test.cc model_files_test.cc planner_test.cc
  LIBRARIES berth_engine berth_cpu
  LABELS unit)
