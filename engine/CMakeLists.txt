# The layers, lowest first. Each sees only those that it links, which must be above it in this list.
foreach(layer comm nn hf models tokenizer data tasks job step devices plan report train)
  add_subdirectory(${layer})
endforeach()
