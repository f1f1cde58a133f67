add_subdirectory(comm/nccl)
add_subdirectory(job)
add_subdirectory(tokenizer)
add_subdirectory(data)

find_package(Gloo REQUIRED)

berth_library(berth_engine
  SOURCES
    batch/micro_batch.cc batch/row_order.cc batch/split.cc
    checkpoint/head_choice.cc checkpoint/pretrained.cc checkpoint/safetensors.cc
    comm/gloo.cc
    model/config.cc model/model.cc model/parameters.cc model/sublayers.cc model/weights.cc
    optim/adamw.cc optim/schedule.cc
    plan/advice.cc plan/cards.cc plan/devices.cc plan/layout.cc plan/planner.cc plan/sizer.cc
    task/classification.cc task/regression.cc task/task.cc
    prepare.cc rank.cc run_log.cc trainer.cc training_loop.cc
  PUBLIC berth_kernels berth_job_proto berth_job berth_data berth_cuda_loader
  PRIVATE berth_cpu berth_nccl_loader berth_proto_json gloo)
