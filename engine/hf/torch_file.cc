// Both forms have a pickle that describes each tensor as a view of a storage, and keep the bytes of
// the storages outside it:
//
//   zip     NAME/data.pkl, and NAME/data/KEY for each storage
//   older   five pickles (a magic number, a version, the machine, the tensors, the storages' keys),
//           and then for each of those keys a count of elements and the elements

#include "engine/hf/torch_file.h"

#include <algorithm>

#include "common/error.h"
#include "common/units.h"
#include "engine/hf/pickle.h"

namespace berth {
namespace {

constexpr int64_t kMostPickleBytes = 4 * kMiB;
constexpr size_t kLongestName = 512;
constexpr size_t kMostDimensions = 8;
constexpr std::string_view kZipMagic = "PK\x03\x04";
constexpr std::string_view kOlderMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

struct StorageType {
  std::string_view torch_name;
  const char* dtype;
  int64_t element_bytes;
};

// Buffers such as position_ids and GPT-2's masks are of the integer types.
constexpr StorageType kStorageTypes[] = {
    {"FloatStorage", "F32", 4},  {"HalfStorage", "F16", 2}, {"BFloat16Storage", "BF16", 2},
    {"DoubleStorage", "F64", 8}, {"LongStorage", "I64", 8}, {"IntStorage", "I32", 4},
    {"ShortStorage", "I16", 2},  {"CharStorage", "I8", 1},  {"ByteStorage", "U8", 1},
    {"BoolStorage", "BOOL", 1}};

const StorageType* storage_type(const PickleValue& name) {
  const auto* found = std::ranges::find(kStorageTypes, name.text, &StorageType::torch_name);
  const bool in_torch = name.module == "torch" || name.module == "torch.cuda";
  return in_torch && found != std::end(kStorageTypes) ? found : nullptr;
}

bool is_ordered_dict(const PickleValue& name) {
  return name.module == "collections" && name.text == "OrderedDict";
}
bool rebuilds_tensor(const PickleValue& name) {
  return name.module == "torch._utils" &&
         (name.text == "_rebuild_tensor_v2" || name.text == "_rebuild_tensor");
}
bool rebuilds_parameter(const PickleValue& name) {
  return name.module == "torch._utils" && name.text == "_rebuild_parameter";
}

// A tensor whose offset is still from the start of its storage.
struct StorageView {
  TensorFile::Entry entry;
  std::string storage_key;
  int64_t element_bytes = 0;
};

class TorchParser {
 public:
  TorchParser(const File& file, const std::string& name) : file_(file), name_(name) {}

  std::vector<TensorFile::Entry> entries() {
    const std::string start = read({0, std::min<int64_t>(file_.size(), 32)});
    if (start.starts_with(kZipMagic)) {
      parse_zip();
    } else if (start.find(kOlderMagic) != std::string::npos) {
      parse_older();
    } else {
      bad_input(
          "{} was not written by torch.save, or is cut short (was it fetched without Git LFS?)",
          name_);
    }
    std::vector<TensorFile::Entry> entries;
    for (StorageView& view : views_) {
      const auto storage = storages_.find(view.storage_key);
      if (storage == storages_.end() ||
          view.entry.bytes > storage->second.bytes - view.entry.offset) {
        refuse_oversized(view.entry.name);
      }
      view.entry.offset += storage->second.offset;
      entries.push_back(std::move(view.entry));
    }
    return entries;
  }

  // After entries().
  const ZipMembers& members() const { return members_; }

 private:
  using Kind = PickleValue::Kind;

  std::string read(const FileExtent& extent) const {
    if (extent.bytes > kMostPickleBytes) {
      bad_input("{} has a pickle over the limit of {}", name_, format_bytes(kMostPickleBytes));
    }
    std::string bytes(extent.bytes, '\0');
    file_.read_at(extent.offset, bytes.data(), bytes.size());
    return bytes;
  }

  PickleReader pickles_in(std::string_view bytes) const {
    return {bytes, name_, [this](const PickleValue& name) {
              if (is_ordered_dict(name) || rebuilds_tensor(name) || rebuilds_parameter(name) ||
                  storage_type(name) != nullptr) {
                return;
              }
              bad_input("{} holds more than tensors: it asks for {:?}, and berth runs no code",
                        name_, fmt::format("{:.100}.{:.100}", name.module, name.text));
            }};
  }

  void parse_zip() {
    members_ = locate_zip_members(file_, name_);
    const FileExtent* pickle = nullptr;
    for (const auto& [path, extent] : members_) {
      const std::string inner = path.substr(path.find('/') + 1);
      if (inner == "data.pkl") pickle = &extent;
      if (inner.starts_with("data/")) storages_[inner.substr(inner.find('/') + 1)] = extent;
      if (inner == "byteorder" && read(extent) != "little") {
        bad_input("{} is big-endian, which berth does not read", name_);
      }
    }
    if (pickle == nullptr) bad_input("{} was not written by torch.save: it has no data.pkl", name_);
    const std::string bytes = read(*pickle);
    add_views(pickles_in(bytes).next());
  }

  void parse_older() {
    const int64_t size = file_.size();
    const std::string bytes = read({0, std::min(size, kMostPickleBytes)});
    PickleReader pickles = pickles_in(bytes);
    for (int preamble = 0; preamble < 3; ++preamble) pickles.next();
    add_views(pickles.next());
    const PickleValue& keys = pickles.next();

    std::map<std::string_view, int64_t> element_bytes;
    for (const StorageView& view : views_) element_bytes[view.storage_key] = view.element_bytes;
    auto at = static_cast<int64_t>(pickles.position());
    for (const PickleValue* key : keys.items) {
      const auto each = element_bytes.find(text_of(*key));
      if (each == element_bytes.end()) refuse_malformed();
      uint64_t count = 0;
      at += sizeof count;
      if (at <= size) file_.read_at(at - int64_t{sizeof count}, &count, sizeof count);
      if (at > size || count > static_cast<uint64_t>((size - at) / each->second)) {
        bad_input("{} is cut short: it has {} bytes, and its tensors lie beyond them", name_, size);
      }
      const FileExtent storage{at, static_cast<int64_t>(count) * each->second};
      storages_[std::string(key->text)] = storage;
      at += storage.bytes;
    }
    if (at < size) {
      bad_input("{} is damaged: it has {} bytes, but its tensors end at {}", name_, size, at);
    }
  }

  void add_views(const PickleValue& root) {
    const bool ordered = root.kind == Kind::kCall && is_ordered_dict(*root.items[0]);
    if (!ordered && root.kind != Kind::kDictionary) {
      bad_input("{} is not a dictionary of tensors; save the model's state_dict()", name_);
    }
    // Python 2 passes an OrderedDict its items as an argument.
    if (ordered && !root.items[1]->items.empty()) {
      for (const PickleValue* pair : root.items[1]->items[0]->items) {
        add_view(text_of(item(*pair, 0)), item(*pair, 1));
      }
    }
    for (size_t i = ordered ? 2 : 0; i < root.items.size(); i += 2) {
      add_view(text_of(*root.items[i]), *root.items[i + 1]);
    }
  }

  void add_view(std::string_view tensor, const PickleValue& value) {
    const bool wrapped = value.kind == Kind::kCall && rebuilds_parameter(*value.items[0]);
    const PickleValue& call = wrapped ? item(*value.items[1], 0) : value;
    if (call.kind != Kind::kCall || !rebuilds_tensor(*call.items[0])) {
      bad_input("{} holds {:?}, which is not a tensor; save the model's state_dict() alone", name_,
                tensor);
    }
    // (storage, offset, shape, strides, requires_grad, hooks), and then flags such as a pending
    // negation. A storage is ("storage", type, key, device, elements), and then any part of it.
    const PickleValue& arguments = *call.items[1];
    const PickleValue& storage = item(item(arguments, 0), 0);
    const StorageType* type = storage_type(item(storage, 1));
    if (type == nullptr) refuse_malformed();
    if ((arguments.items.size() > 6 && !item(arguments, 6).items.empty()) ||
        (storage.items.size() > 5 && item(storage, 5).kind != Kind::kNone)) {
      bad_input("{} holds {:?} as a kind of view that berth does not read", name_, tensor);
    }
    TensorFile::Entry entry{.name = std::string(tensor),
                            .dtype = type->dtype,
                            .shape = counts_of(item(arguments, 2)),
                            .strides = counts_of(item(arguments, 3))};
    measure(entry, count_of(item(arguments, 1)), type->element_bytes);
    views_.push_back(
        {std::move(entry), std::string(text_of(item(storage, 2))), type->element_bytes});
  }

  // Sets the entry's offset and bytes, and drops strides that say nothing.
  void measure(TensorFile::Entry& entry, int64_t first, int64_t element_bytes) const {
    if (entry.shape.size() != entry.strides.size()) refuse_malformed();
    const int64_t most = file_.size();
    if (first > most) refuse_oversized(entry.name);
    const bool empty = std::ranges::count(entry.shape, 0) > 0;
    int64_t reach = empty ? 0 : 1;
    bool adjacent = true;
    for (size_t axis = entry.shape.size(); !empty && axis-- > 0;) {
      const int64_t steps = entry.shape[axis] - 1;
      int64_t& stride = entry.strides[axis];
      if (steps == 0) stride = reach;
      if (steps > 0 && stride > (most - reach) / steps) refuse_oversized(entry.name);
      adjacent = adjacent && stride == reach;
      reach += steps * stride;
    }
    if (adjacent) entry.strides.clear();
    entry.offset = first * element_bytes;
    entry.bytes = reach * element_bytes;
  }

  const PickleValue& item(const PickleValue& container, size_t index) const {
    if (index >= container.items.size()) refuse_malformed();
    return *container.items[index];
  }

  std::string_view text_of(const PickleValue& value) const {
    if (value.kind != Kind::kText || value.text.size() > kLongestName) refuse_malformed();
    return value.text;
  }

  int64_t count_of(const PickleValue& value) const {
    if (value.kind != Kind::kInteger || value.integer < 0) refuse_malformed();
    return value.integer;
  }

  std::vector<int64_t> counts_of(const PickleValue& tuple) const {
    if (tuple.kind != Kind::kSequence || tuple.items.size() > kMostDimensions) refuse_malformed();
    std::vector<int64_t> counts;
    counts.reserve(tuple.items.size());
    for (const PickleValue* value : tuple.items) counts.push_back(count_of(*value));
    return counts;
  }

  [[noreturn]] void refuse_malformed() const {
    bad_input("{} is damaged: its pickle does not describe named tensors", name_);
  }

  [[noreturn]] void refuse_oversized(const std::string& tensor) const {
    bad_input("{} is cut short or damaged: {:?} is larger than what is stored for it", name_,
              tensor);
  }

  const File& file_;
  const std::string& name_;
  ZipMembers members_;
  std::vector<StorageView> views_;
  std::map<std::string, FileExtent> storages_;
};

}  // namespace

TorchReader::TorchReader(const fs::path& path) : TensorFile(path) {
  TorchParser parser(file(), name());
  for (Entry& entry : parser.entries()) add(std::move(entry));
  members_ = parser.members();
}

}  // namespace berth
