pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
find_library(LIBCSV csv REQUIRED)

berth_library(berth_data
  SOURCES columns.cc dialect.cc examples.cc json_lines.cc labels.cc line_reader.cc table.cc text.cc
          token_file.cc tokenize.cc
  PUBLIC berth_common berth_job_proto
  PRIVATE berth_tokenizer nlohmann_json::nlohmann_json PkgConfig::utf8proc ${LIBCSV})
