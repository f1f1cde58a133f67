pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)

berth_library(berth_tokenizer
  SOURCES characters.cc load.cc tokenizer.cc wordpiece.cc
  PUBLIC berth_common
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::utf8proc)
