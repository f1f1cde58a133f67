#include "engine/data/arrow/module.h"

#include <arrow/array/data.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/reader.h>
#include <parquet/metadata.h>
#include <parquet/properties.h>
#include <parquet/schema.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>
#include <stdexcept>

#include "engine/data/arrow/values.h"
#include "engine/data/json_paths.h"
#include "engine/data/line_reader.h"

namespace berth {
namespace {

// For a page of each column and a few rows of Parquet, or for one packed batch of Arrow.
constexpr int64_t kMostBytesAtOnce = kGiB;
constexpr int64_t kParquetRowsAtOnce = 64;
// What a row counts for however little is read of it, so that empty rows are bounded too.
constexpr int64_t kLeastRowBytes = 16;

// Arrow's own allocator sets aside more address space than the process may have. This one is never
// destroyed, since Arrow's I/O threads may free a reader's buffers after it has been closed.
arrow::MemoryPool* capped_pool() {
  static auto* const kCounted = new arrow::ProxyMemoryPool(arrow::system_memory_pool());
  static auto* const kCapped = new arrow::CappedMemoryPool(kCounted, kMostBytesAtOnce);
  return kCapped;
}

class ArrowRows final : public ColumnarFile {
 public:
  ArrowRows(DataFile file, ColumnarFormat format)
      : file_(std::move(file)),
        format_(format),
        most_bytes_(
            std::max<int64_t>(kColumnarBytesOfAnyRatio,
                              kMaxGzipRatio * static_cast<int64_t>(fs::file_size(file_.path)))) {
    if (format_ == ColumnarFormat::kParquet) {
      open_parquet();
    } else {
      schema_ = open_ipc({})->schema();
    }
    if (static_cast<size_t>(schema_->num_fields()) > kMaxColumns) {
      bad_input("{} is over the limit of {} columns", file_.name, kMaxColumns);
    }
    for (const std::string& name : names()) key_of(name);
  }

  std::vector<std::string> names() const override { return schema_->field_names(); }

  std::string dataset_info() const override {
    const auto& metadata = schema_->metadata();
    return metadata ? metadata->Get("huggingface").ValueOr("") : "";
  }

  void select(const ColumnChoice& columns) override {
    for (int i = 0; i < schema_->num_fields(); ++i) {
      const arrow::Field& field = *schema_->field(i);
      const bool is_needed = std::ranges::any_of(columns.needed, [&](const std::string& key) {
        return key == field.name() || root_of_path(key) == field.name();
      });
      const Readability readability = readability_of(*field.type());
      if (is_needed && readability == Readability::kNone) refuse_type(field, "");
      if (is_needed || (columns.with_others && readability == Readability::kSure)) {
        fields_.push_back(i);
        keys_.push_back(key_of(field.name()));
      }
    }
    // With no column, a reader would give every one, or no rows.
    batches_ = format_ == ColumnarFormat::kParquet
                   ? parquet_batches(fields_.empty() ? std::vector{0} : fields_)
                   : open_ipc(fields_.empty() ? std::vector{0} : fields_);
  }

  bool next(std::string_view& object) override {
    while (!batch_ || index_ == batch_->num_rows()) {
      if (!next_batch()) return false;
    }
    ++row_;
    object_ = "{";
    int64_t room = kMaxRowBytes;
    for (size_t i = 0; i < fields_.size(); ++i) {
      object_.append(i > 0 ? "," : "").append(keys_[i]).append(":").append(cell(i, room));
    }
    ++index_;
    // An Arrow dictionary is only now spelt out.
    require_within_limit(spelt_bytes_ += static_cast<int64_t>(kMaxRowBytes) - room);
    object = object_ += "}";
    return true;
  }

  void check() override {
    while (next_batch()) continue;
  }

 private:
  void require(const arrow::Status& status) const {
    if (status.ok()) return;
    if (status.IsOutOfMemory()) {
      bad_input("{} is damaged, or unpacks to over the limit of {} at once", file_.name,
                format_bytes(kMostBytesAtOnce));
    }
    bad_input("{} is damaged or cut short, and cannot be read as {}: {:.300?}", file_.name,
              format_ == ColumnarFormat::kParquet ? "Parquet" : "Arrow", status.message());
  }

  template <typename T>
  T value(arrow::Result<T> result) const {
    require(result.status());
    return std::move(result).ValueUnsafe();
  }

  void require_within_limit(int64_t bytes) const {
    if (bytes <= most_bytes_) return;
    bad_input(
        "{} unpacks to over {}, and over the limit of {} times its size; if that is right, save it "
        "as JSON Lines",
        file_.name, format_bytes(kColumnarBytesOfAnyRatio), kMaxGzipRatio);
  }

  [[noreturn]] void refuse_type(const arrow::Field& field, std::string_view why) const {
    bad_input("{}: the column {:.80?} has the type {:.200}{}, which cannot be read as text",
              file_.name, field.name(), field.type()->ToString(), why);
  }

  std::string key_of(const std::string& name) const {
    try {
      return nlohmann::json(name).dump();
    } catch (const nlohmann::json::type_error&) {
      bad_input("{} is damaged: a column's name is not UTF-8", file_.name);
    }
  }

  void open_parquet() {
    parquet::ReaderProperties pages(capped_pool());
    pages.enable_buffered_stream();  // Or a row group's whole column would be held.
    pages.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties rows(/*use_threads=*/false);
    rows.set_pre_buffer(false);
    rows.set_batch_size(kParquetRowsAtOnce);
    parquet::arrow::FileReaderBuilder builder;
    require(builder.Open(value(arrow::io::ReadableFile::Open(file_.path, capped_pool())), pages));
    parquet_ = value(builder.memory_pool(capped_pool())->properties(rows)->Build());
    require(parquet_->GetSchema(&schema_));
    const int64_t count = parquet_->parquet_reader()->metadata()->num_rows();
    require_within_limit(std::min(count, most_bytes_) * kLeastRowBytes);
  }

  // Parquet numbers the leaves of its schema.
  std::shared_ptr<arrow::RecordBatchReader> parquet_batches(const std::vector<int>& fields) {
    const std::shared_ptr<parquet::FileMetaData> footer = parquet_->parquet_reader()->metadata();
    const parquet::SchemaDescriptor& schema = *footer->schema();
    std::vector<int> leaves;
    for (int leaf = 0; leaf < schema.num_columns(); ++leaf) {
      const int field = schema.group_node()->FieldIndex(*schema.GetColumnRoot(leaf));
      if (std::ranges::binary_search(fields, field)) leaves.push_back(leaf);
    }
    std::vector<int> groups(footer->num_row_groups());
    std::iota(groups.begin(), groups.end(), 0);
    return value(parquet_->GetRecordBatchReader(groups, leaves));
  }

  // The file is mapped, so a batch that is not packed takes no memory of its own.
  std::shared_ptr<arrow::RecordBatchReader> open_ipc(std::vector<int> fields) {
    arrow::ipc::IpcReadOptions options = arrow::ipc::IpcReadOptions::Defaults();
    options.memory_pool = capped_pool();
    options.use_threads = false;
    options.included_fields = std::move(fields);
    const auto mapped =
        value(arrow::io::MemoryMappedFile::Open(file_.path, arrow::io::FileMode::READ));
    if (format_ == ColumnarFormat::kArrowStream) {
      return value(arrow::ipc::RecordBatchStreamReader::Open(mapped, options));
    }
    const auto whole = value(arrow::ipc::RecordBatchFileReader::Open(mapped, options));
    auto each = [whole, next = 0]() mutable -> arrow::Result<std::shared_ptr<arrow::RecordBatch>> {
      if (next == whole->num_record_batches()) return nullptr;
      return whole->ReadRecordBatch(next++);
    };
    return value(arrow::RecordBatchReader::MakeFromIterator(arrow::MakeFunctionIterator(each),
                                                            whole->schema()));
  }

  bool next_batch() {
    batch_.reset();
    index_ = 0;
    require(batches_->ReadNext(&batch_));
    if (!batch_) return false;
    require(batch_->Validate());
    unpacked_bytes_ += std::min(batch_->num_rows(), most_bytes_) * kLeastRowBytes;
    for (const auto& column : batch_->column_data()) {
      // Every batch has all of its dictionary.
      if (!column->dictionary) unpacked_bytes_ += bytes_of(*column);
    }
    require_within_limit(unpacked_bytes_);
    require(batch_->ValidateFull());
    return true;
  }

  static int64_t bytes_of(const arrow::ArrayData& column) {
    return arrow::util::ReferencedBufferSize(column).ValueOr(arrow::util::TotalBufferSize(column));
  }

  std::string cell(size_t column, int64_t& room) const {
    try {
      return value_as_json(*batch_->column(static_cast<int>(column)), index_, room).dump();
    } catch (const std::length_error&) {
      file_.refuse(row_, "the row is over the limit of {}", format_bytes(kMaxRowBytes));
    } catch (const nlohmann::json::type_error&) {
      refuse_type(*schema_->field(fields_[column]),
                  fmt::format(", and in row {} bytes that are not UTF-8", row_));
    }
  }

  const DataFile file_;
  const ColumnarFormat format_;
  const int64_t most_bytes_;
  std::unique_ptr<parquet::arrow::FileReader> parquet_;
  std::shared_ptr<arrow::Schema> schema_;
  std::vector<int> fields_;        // Those that are read, in rising order,
  std::vector<std::string> keys_;  // and their names as JSON.
  std::shared_ptr<arrow::RecordBatchReader> batches_;
  std::shared_ptr<arrow::RecordBatch> batch_;
  int64_t index_ = 0;  // In that batch.
  int64_t row_ = 0;    // In the file, from 1.
  int64_t unpacked_bytes_ = 0;
  int64_t spelt_bytes_ = 0;
  std::string object_;
};

std::unique_ptr<ColumnarFile> open_arrow_rows(const DataFile& file, ColumnarFormat format) {
  return std::make_unique<ArrowRows>(file, format);
}

}  // namespace
}  // namespace berth

const berth::ArrowModule berth_arrow_module{berth::open_arrow_rows};
