berth_library(berth_tasks
  SOURCES
    # One file for each task, and one for each embedding loss.
    causal_lm.cc classification.cc embedding.cc masked_lm.cc multi_label.cc regression.cc
    token_classification.cc
    losses/cosent.cc losses/cosine.cc losses/multiple_negatives.cc losses/softmax.cc
    # What a model's folder asks of them.
    cross_encoder.cc prompts.cc
    # What they share.
    contrast.cc job_config.cc label_census.cc label_doubts.cc labels.cc language.cc objective.cc
    row_encoder.cc task.cc task_keys.cc tiny_jobs.cc tokenize.cc values.cc
    losses/loss.cc losses/right_answers.cc
    score/answer_pool.cc score/classes.cc score/numbering.cc score/predictions.cc score/scorer.cc
  PUBLIC berth_data
  PRIVATE nlohmann_json::nlohmann_json)
