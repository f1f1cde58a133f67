#pragma once

#include <optional>
#include <span>
#include <type_traits>
#include <vector>

#include "common/files.h"

namespace berth {

// A list that grows on the disk and is then mapped, as for sorting, so that a process's own memory
// does not follow its length.
template <typename Item>
class ScratchList {
  static_assert(std::is_trivially_copyable_v<Item>);

 public:
  // Once it is long, it has a folder of its own in `parent` for as long as it lives.
  explicit ScratchList(fs::path parent) : parent_(std::move(parent)) {}

  void add(const Item& item) {
    held_.push_back(item);
    if (held_.size() * sizeof(Item) >= kMostBytesHeld) flush();
  }

  // Nothing can be added after this. They may be changed, and last as long as the list does.
  std::span<Item> items() {
    if (!file_) return held_;
    if (!mapping_) {
      flush();
      mapping_.emplace(*file_);
    }
    const std::span<std::byte> bytes = mapping_->writable_bytes();
    return {reinterpret_cast<Item*>(bytes.data()), bytes.size() / sizeof(Item)};
  }

 private:
  static constexpr size_t kMostBytesHeld = 256 << 10;

  void flush() {
    if (!file_) file_ = File::create(folder_.emplace(parent_, ".list-").path() / "items");
    file_->write(held_.data(), std::span(held_).size_bytes());
    held_.clear();
  }

  fs::path parent_;
  std::optional<TempDir> folder_;
  std::optional<File> file_;
  std::vector<Item> held_;
  std::optional<MappedFile> mapping_;
};

}  // namespace berth
