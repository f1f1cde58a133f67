berth_library(berth_tasks
  SOURCES
    # One file for each task, and one for each embedding loss.
    causal_lm.cc classification.cc embedding.cc masked_lm.cc multi_label.cc question_answering.cc
    regression.cc reranking.cc token_classification.cc
    losses/contrastive.cc losses/cosent.cc losses/cosine.cc losses/margin_mse.cc
    losses/multiple_negatives.cc losses/softmax.cc losses/triplet.cc
    # The parts of the larger ones.
    embedding_keys.cc embedding_objective.cc embedding_rows.cc raw_tagging.cc reranking_rows.cc
    search/exact_search.cc search/mining.cc search/retrieval.cc
    # What a model's folder asks of them.
    cross_encoder.cc prompts.cc
    # What they share.
    class_weights.cc hold_out.cc
    documents.cc contrast.cc job_config.cc label_census.cc label_doubts.cc labels.cc language.cc
    objective.cc row_encoder.cc task.cc task_keys.cc text_rows.cc tiny_jobs.cc tokenize.cc values.cc
    losses/loss.cc losses/loss_scorer.cc losses/right_answers.cc
    score/answer_finder.cc score/answer_match.cc score/answer_pool.cc score/class_results.cc
    score/classes.cc score/prediction_table.cc
    score/numbering.cc score/predictions.cc score/ranking.cc score/reranked.cc score/scorer.cc
    score/tags.cc
  PUBLIC berth_data
  PRIVATE nlohmann_json::nlohmann_json)
