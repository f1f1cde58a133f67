pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
find_package(ZLIB REQUIRED)

berth_library(berth_data
  SOURCES answers.cc class_folders.cc class_names.cc collection.cc collection_files.cc
          column_names.cc columnar.cc columns.cc conll.cc conll_columns.cc corpus.cc dialect.cc
          examples.cc fasta.cc file_text.cc format.cc header.cc joined.cc json_array.cc
          json_lines.cc json_paths.cc kept_columns.cc label_cells.cc layouts.cc line_reader.cc
          printed_value.cc record_walk.cc row_filter.cc row_ledger.cc row_writer.cc scores.cc
          source.cc spans.cc squad.cc table.cc table_screen.cc tag_scheme.cc text.cc token_file.cc
          verdicts.cc
  PUBLIC berth_job_proto berth_tokenizer
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::utf8proc ZLIB::ZLIB)

add_subdirectory(arrow)
