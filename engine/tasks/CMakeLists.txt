berth_library(berth_tasks
  SOURCES embedding.cc embedding_losses.cc job_config.cc labelling.cc language.cc task.cc
          task_keys.cc values.cc score/classification.cc score/correlation.cc score/embedding.cc
          score/predictions.cc score/scorer.cc score/tagging.cc
  PUBLIC berth_data
  PRIVATE nlohmann_json::nlohmann_json)
