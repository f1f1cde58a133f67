# The layers, lowest first. Each sees only those that it links, which must come before it here.
foreach(layer comm nn hf models tokenizer data tasks job step devices plan report train)
  add_subdirectory(${layer})
endforeach()
