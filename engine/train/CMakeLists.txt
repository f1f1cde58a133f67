berth_library(berth_train
  SOURCES adapter_files.cc batch_feed.cc divergence.cc inference_loop.cc log_file.cc model_saver.cc
          planned_trainer.cc pretrained.cc rank.cc result_review.cc result_room.cc result_size.cc
          run_log.cc step_meter.cc training_loop.cc validation_pass.cc whole_model.cc
          checkpoint/checkpointer.cc checkpoint/contents.cc checkpoint/manifest.cc
          checkpoint/schedule.cc checkpoint/state_file.cc checkpoint/store.cc
  PUBLIC berth_report
  PRIVATE berth_cpu berth_node)
