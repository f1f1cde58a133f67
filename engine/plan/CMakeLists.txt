berth_library(berth_plan
  SOURCES
    advice.cc cards.cc devices.cc dry_run.cc layout.cc measure.cc placement.cc planner.cc pool.cc
    reserve.cc rivals.cc search.cc task_notes.cc timing.cc
    ../self_check/agreement.cc ../self_check/mirrored_backend.cc ../self_check/proof.cc
    ../self_check/tiny_jobs.cc ../self_check/trial.cc
  PUBLIC berth_trainer berth_cuda_loader
  PRIVATE berth_comm berth_cpu berth_node)
