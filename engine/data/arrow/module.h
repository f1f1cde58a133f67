#pragma once

#include "engine/data/columnar.h"

namespace berth {

enum class ColumnarFormat { kParquet, kArrowFile, kArrowStream };

// The table of libberth_arrow.so.
struct ArrowModule {
  std::unique_ptr<ColumnarFile> (*open)(const DataFile&, ColumnarFormat);
};

}  // namespace berth

extern "C" [[gnu::visibility("default")]] const berth::ArrowModule berth_arrow_module;
