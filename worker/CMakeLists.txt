berth_library(berth_worker
  SOURCES attempt.cc checkpoint_uploader.cc device_meter.cc job_files.cc kept_checkpoints.cc
          launch_memory.cc outbox.cc rank_group.cc rank_process.cc rank_pulse.cc worker.cc
  PUBLIC berth_client berth_train)
target_compile_options(berth_worker PRIVATE -O0)
