berth_library(berth_train
  SOURCES batch_feed.cc divergence.cc inference_loop.cc planned_trainer.cc pretrained.cc rank.cc
          run_log.cc step_meter.cc training_loop.cc checkpoint/checkpointer.cc checkpoint/manifest.cc
          checkpoint/state_file.cc checkpoint/store.cc
  PUBLIC berth_report
  PRIVATE berth_cpu berth_node)
