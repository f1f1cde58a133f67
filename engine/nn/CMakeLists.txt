berth_library(berth_nn
  SOURCES convolution.cc embedding_head.cc forward.cc linear.cc logits_head.cc lora.cc micro_batch.cc model.cc
          parameters.cc relative_positions.cc sublayers.cc vocabulary_head.cc weights.cc
          whole_tensors.cc
  PUBLIC berth_comm berth_common)
