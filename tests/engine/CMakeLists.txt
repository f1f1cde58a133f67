add_executable(berth_probe probe.cc)
berth_expose_folder(berth_probe PRIVATE)
target_link_libraries(berth_probe PRIVATE berth_train berth_cpu berth_cuda_host berth_job_file)
target_compile_options(berth_probe PRIVATE -O0)

# The real command finds a card if this is put beside it under the CUDA module's name.
add_library(berth_shim_card MODULE shim_card.cc)
target_link_libraries(berth_shim_card PRIVATE berth_cuda_host)
target_include_directories(berth_shim_card PRIVATE ../kernels/shim/include)
target_compile_options(berth_shim_card PRIVATE -O0)

berth_test(engine_test
  SOURCES batch_test.cc cards_test.cc devices_test.cc exact_search_test.cc exchange_test.cc layouts_test.cc
    links_test.cc model_files_test.cc network_test.cc offload_test.cc planner_test.cc
    planner_offload_test.cc planner_property_test.cc
    planner_published_test.cc planner_refusal_test.cc planner_snapshot_test.cc planner_speed_test.cc
    planner_tasks_test.cc diagnosis_test.cc reserve_test.cc round_trip_test.cc self_check_test.cc
  LIBRARIES berth_train berth_cpu berth_cuda_host nlohmann_json::nlohmann_json
  LABELS unit)
target_include_directories(engine_test PRIVATE ../kernels/shim/include)
target_compile_definitions(engine_test
  PRIVATE BERTH_TORCH_FILES="${CMAKE_CURRENT_SOURCE_DIR}/torch_files")

berth_test(step_budget_test
  SOURCES counted_job.cc counted_job_test.cc inference_rounds_test.cc step_budget_test.cc
  LIBRARIES berth_train berth_cpu berth_cuda_host
  LABELS cuda-host)
target_include_directories(step_budget_test PRIVATE ../kernels/shim/include)

berth_test(checkpoint_test
  SOURCES
    best_model_test.cc checkpoint_faults_test.cc checkpoint_resume_test.cc checkpoint_runs.cc
    checkpoint_schedule_test.cc checkpoint_snapshot_test.cc checkpoint_store_test.cc disk_hook.cc
    frozen_weights_test.cc loss_scale_test.cc report_test.cc
  LIBRARIES berth_train berth_cpu berth_cuda_host nlohmann_json::nlohmann_json
  LABELS unit)
target_link_options(checkpoint_test PRIVATE LINKER:--wrap=write,--wrap=fsync,--wrap=rename)
target_compile_definitions(checkpoint_test
  PRIVATE BERTH_CHECKPOINT_V1="${CMAKE_CURRENT_SOURCE_DIR}/checkpoint_v1")
