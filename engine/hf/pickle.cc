#include "engine/hf/pickle.h"

#include <utility>

#include "common/error.h"

namespace berth {
namespace {

using PickleKind = PickleValue::Kind;

// A tensor takes about 35. Each opcode makes at most one value, so this bounds memory too.
constexpr int64_t kMostOpcodes = 250'000;

}  // namespace

PickleReader::PickleReader(std::string_view bytes, std::string source, NameCheck check_name)
    : bytes_(bytes), source_(std::move(source)), check_name_(std::move(check_name)) {}

// The comments give the opcodes' names in Python's pickletools.
const PickleValue& PickleReader::next() {
  stack_.clear();
  marks_.clear();
  memo_.clear();
  for (char opcode = take(1)[0]; opcode != '.'; opcode = take(1)[0]) {  // STOP
    if (++opcodes_ > kMostOpcodes) {
      bad_input("{} lists more than berth reads: over {} pickle opcodes", source_, kMostOpcodes);
    }
    if (opcode == '\x80' || opcode == '\x95') {  // PROTO, FRAME
      take(opcode == '\x80' ? 1 : 8);
    } else if (!push_scalar(opcode) && !build_container(opcode) && !use_memo(opcode) &&
               !record_object(opcode)) {
      bad_input("{} is damaged, or holds more than tensors: it has the pickle opcode {:#04x}",
                source_, static_cast<uint8_t>(opcode));
    }
  }
  return top();
}

bool PickleReader::push_scalar(char opcode) {
  switch (opcode) {
    case 'N':  // NONE
      push({});
      return true;
    case '\x88':  // NEWTRUE
    case '\x89':  // NEWFALSE
      push({.kind = PickleKind::kInteger, .integer = opcode == '\x88' ? 1 : 0});
      return true;
    case 'K':  // BININT1
    case 'M':  // BININT2
      push({.kind = PickleKind::kInteger,
            .integer = static_cast<int64_t>(take_unsigned(opcode == 'K' ? 1 : 2))});
      return true;
    case 'J':  // BININT
      push_integer(take(4));
      return true;
    case '\x8a':  // LONG1
      push_integer(take(take_unsigned(1)));
      return true;
    case 'G':  // BINFLOAT
      push({.kind = PickleKind::kOther, .text = take(8)});
      return true;
    case 'U':     // SHORT_BINSTRING
    case '\x8c':  // SHORT_BINUNICODE
      push({.kind = PickleKind::kText, .text = take(take_unsigned(1))});
      return true;
    case 'T':  // BINSTRING
    case 'X':  // BINUNICODE
      push({.kind = PickleKind::kText, .text = take(take_unsigned(4))});
      return true;
    default:
      return false;
  }
}

bool PickleReader::build_container(char opcode) {
  switch (opcode) {
    case '(':  // MARK
      marks_.push_back(stack_.size());
      return true;
    case ')':  // EMPTY_TUPLE
    case ']':  // EMPTY_LIST
      push({.kind = PickleKind::kSequence});
      return true;
    case '}':  // EMPTY_DICT
      push({.kind = PickleKind::kDictionary});
      return true;
    case '\x85':  // TUPLE1
    case '\x86':  // TUPLE2
    case '\x87':  // TUPLE3
      push({.kind = PickleKind::kSequence, .items = pop(opcode - '\x84')});
      return true;
    case 't':  // TUPLE
      push({.kind = PickleKind::kSequence, .items = pop_to_mark()});
      return true;
    case 'a':  // APPEND
    case 'e':  // APPENDS
      extend_top(opcode == 'a' ? pop(1) : pop_to_mark(), /*keyed=*/false);
      return true;
    case 's':  // SETITEM
    case 'u':  // SETITEMS
      extend_top(opcode == 's' ? pop(2) : pop_to_mark(), /*keyed=*/true);
      return true;
    default:
      return false;
  }
}

bool PickleReader::use_memo(char opcode) {
  switch (opcode) {
    case 'q':  // BINPUT
    case 'r':  // LONG_BINPUT
      memo_.insert_or_assign(take_unsigned(opcode == 'q' ? 1 : 4), &top());
      return true;
    case '\x94':  // MEMOIZE
      memo_.insert_or_assign(memo_.size(), &top());
      return true;
    case 'h':    // BINGET
    case 'j': {  // LONG_BINGET
      const auto found = memo_.find(take_unsigned(opcode == 'h' ? 1 : 4));
      if (found == memo_.end()) refuse_malformed();
      stack_.push_back(found->second);
      return true;
    }
    default:
      return false;
  }
}

bool PickleReader::record_object(char opcode) {
  switch (opcode) {
    case 'c': {  // GLOBAL
      const std::string_view module = take_line();
      push_name(module, take_line());
      return true;
    }
    case '\x93': {  // STACK_GLOBAL
      const std::vector<const PickleValue*> parts = pop(2);
      push_name(parts[0]->text, parts[1]->text);
      return true;
    }
    case 'R':  // REDUCE
      push({.kind = PickleKind::kCall, .items = pop(2)});
      if (top().items[0]->kind != PickleKind::kName ||
          top().items[1]->kind != PickleKind::kSequence) {
        refuse_malformed();
      }
      return true;
    case 'Q':  // BINPERSID
      push({.kind = PickleKind::kReference, .items = pop(1)});
      return true;
    case 'b':  // BUILD sets attributes, such as a state dict's _metadata, which are dropped.
      pop(1);
      return true;
    default:
      return false;
  }
}

void PickleReader::refuse_malformed() const {
  bad_input("{} is damaged: its pickle is malformed at byte {}", source_, position_);
}

std::string_view PickleReader::take(uint64_t count) {
  if (count > bytes_.size() - position_) {
    bad_input("{} is cut short or damaged: its pickle does not end within {} bytes", source_,
              bytes_.size());
  }
  return bytes_.substr(std::exchange(position_, position_ + count), count);
}

std::string_view PickleReader::take_line() {
  const std::string_view line = take(bytes_.find('\n', position_) - position_);
  take(1);
  return line;
}

uint64_t PickleReader::take_unsigned(int bytes) {
  uint64_t value = 0;
  for (int i = 0; i < bytes; ++i) value |= uint64_t{static_cast<uint8_t>(take(1)[0])} << 8 * i;
  return value;
}

void PickleReader::push(PickleValue value) {
  stack_.push_back(&values_.emplace_back(std::move(value)));
}

void PickleReader::push_integer(std::string_view little_endian) {
  if (little_endian.size() > sizeof(int64_t)) {
    return push({.kind = PickleKind::kOther, .text = little_endian});
  }
  const bool negative = !little_endian.empty() && (little_endian.back() & 0x80) != 0;
  uint64_t value = negative ? ~uint64_t{0} : 0;
  for (size_t i = little_endian.size(); i > 0; --i) {
    value = value << 8 | static_cast<uint8_t>(little_endian[i - 1]);
  }
  push({.kind = PickleKind::kInteger, .integer = static_cast<int64_t>(value)});
}

void PickleReader::push_name(std::string_view module, std::string_view name) {
  push({.kind = PickleKind::kName, .text = name, .module = module});
  check_name_(top());
}

PickleValue& PickleReader::top() {
  if (stack_.empty()) refuse_malformed();
  return *stack_.back();
}

std::vector<const PickleValue*> PickleReader::pop(size_t count) {
  if (count > stack_.size() - (marks_.empty() ? 0 : marks_.back())) refuse_malformed();
  std::vector<const PickleValue*> items(stack_.end() - static_cast<int64_t>(count), stack_.end());
  stack_.resize(stack_.size() - count);
  return items;
}

std::vector<const PickleValue*> PickleReader::pop_to_mark() {
  if (marks_.empty()) refuse_malformed();
  std::vector<const PickleValue*> items = pop(stack_.size() - marks_.back());
  marks_.pop_back();
  return items;
}

void PickleReader::extend_top(const std::vector<const PickleValue*>& items, bool keyed) {
  PickleValue& container = top();
  const bool has_keys =
      container.kind == PickleKind::kDictionary || container.kind == PickleKind::kCall;
  if (keyed ? !has_keys || items.size() % 2 != 0 : container.kind != PickleKind::kSequence) {
    refuse_malformed();
  }
  container.items.insert(container.items.end(), items.begin(), items.end());
}

}  // namespace berth
