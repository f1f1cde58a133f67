add_subdirectory(comm/nccl)
add_subdirectory(job)
add_subdirectory(tokenizer)
add_subdirectory(data)
