find_package(ZLIB REQUIRED)

berth_test(input_test
  SOURCES collection_test.cc conll_columns_test.cc corpus_test.cc duration_test.cc
          file_forms_test.cc idle_keys_test.cc job_keys_test.cc job_test.cc json_limits_test.cc
          labels_test.cc prepare_test.cc readers_test.cc spans_test.cc
          tag_scheme_test.cc task_keys_test.cc task_rows_test.cc tasks_test.cc
          text_test.cc token_file_test.cc tokenize_test.cc tokenizer_test.cc weight_sources_test.cc
  LIBRARIES berth_duration berth_train berth_cpu berth_job_file berth_tokenizer ZLIB::ZLIB
  LABELS unit)

# Lets the tests in tests/e2e compare these libraries with Hugging Face's own.
add_executable(input_tool input_tool.cc)
target_link_libraries(input_tool
  PRIVATE berth_train berth_hub berth_job_file berth_proto_json berth_tokenizer)
target_compile_options(input_tool PRIVATE -O0)
