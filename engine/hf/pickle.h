#pragma once

// Reads Python's pickle format as inert data. Where Python would import a name or call it, this
// only records the name and the arguments: there is nothing here that could run them.

#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace berth {

struct PickleValue {
  enum class Kind {
    kNone,
    kInteger,     // Or a bool.
    kText,        // Or bytes.
    kOther,       // A float, or an integer of more than 64 bits.
    kSequence,    // A tuple or a list.
    kDictionary,  // `items` are keys and values in turn.
    kName,        // The class or function `module`.`text`.
    kCall,        // A kName, then a kSequence of arguments, then keys and values set on the result.
    kReference,   // To something outside the pickle, which the one item describes.
  };

  Kind kind = Kind::kNone;
  int64_t integer = 0;
  std::string_view text;
  std::string_view module;
  std::vector<const PickleValue*> items;  // They may be shared, and may form cycles.
};

// Reads pickles that lie end to end. Its values last as long as it and `bytes` do.
class PickleReader {
 public:
  // Sees each kName as it is read, and throws to refuse it.
  using NameCheck = std::function<void(const PickleValue& name)>;

  // `source` names the file in messages.
  PickleReader(std::string_view bytes, std::string source, NameCheck check_name);

  // Throws kBadInput if the bytes end, or are malformed, or are not plain data.
  const PickleValue& next();

  size_t position() const { return position_; }

 private:
  bool push_scalar(char opcode);
  bool build_container(char opcode);
  bool use_memo(char opcode);
  bool record_object(char opcode);

  [[noreturn]] void refuse_malformed() const;
  std::string_view take(uint64_t count);
  std::string_view take_line();
  uint64_t take_unsigned(int bytes);
  void push(PickleValue value);
  void push_integer(std::string_view little_endian);
  void push_name(std::string_view module, std::string_view name);
  PickleValue& top();
  std::vector<const PickleValue*> pop(size_t count);
  std::vector<const PickleValue*> pop_to_mark();
  void extend_top(const std::vector<const PickleValue*>& items, bool keyed);

  std::string_view bytes_;
  std::string source_;
  NameCheck check_name_;
  size_t position_ = 0;
  int64_t opcodes_ = 0;
  std::deque<PickleValue> values_;
  std::vector<PickleValue*> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<uint64_t, PickleValue*> memo_;
};

}  // namespace berth
