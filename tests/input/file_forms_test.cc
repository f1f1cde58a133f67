// The same rows, however their file is written, encoded and packed.

#include <zlib.h>

#include <random>

#include "engine/tokenizer/characters.h"
#include "tests/input/data_fixture.h"

namespace berth {
namespace {

using testing::ElementsAre;

std::string gzipped(std::string text) {
  z_stream stream{};
  deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(text.data());
  stream.avail_in = text.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

std::string as_utf16(std::string_view text) {
  std::u16string units = u"\uFEFF";
  while (!text.empty()) {
    const char32_t character = take_character(text);
    if (character > 0xFFFF) units += static_cast<char16_t>(0xD7C0 + (character >> 10));
    units += static_cast<char16_t>(character > 0xFFFF ? 0xDC00 + (character & 0x3FF) : character);
  }
  return {reinterpret_cast<const char*>(units.data()), 2 * units.size()};
}

std::string replaced(std::string_view text, char from, std::string_view to) {
  std::string result;
  for (const char byte : text) result += byte == from ? to : std::string_view(&byte, 1);
  return result;
}

// Writes random rows in a random form, and says what should be read from it.
class RandomFile {
 public:
  explicit RandomFile(uint32_t seed) : random_(seed) {}

  void write_table() {
    const std::string delimiter(1, ",;\t"[random_() % 3]);
    const bool quotes_all = chance();
    const bool label_first = chance();
    const bool indexed = chance();
    const std::string end = chance() ? delimiter + "\n" : "\n";
    const auto add = [&](const std::string& index, std::string cell, const std::string& label) {
      if (quotes_all || cell.find_first_of("\"\n\t" + delimiter) != std::string::npos) {
        cell = '"' + replaced(cell, '"', "\"\"") + '"';
      }
      if (indexed) text += index + delimiter;
      text += (label_first ? label + delimiter + cell : cell + delimiter + label) + end;
    };
    if (chance()) text += "A title" + end + end;
    add("", chance() ? "text" : "Text ", chance() ? "label" : "LABEL");
    for (int row = 0; row < kRows; ++row) {
      if (chance()) text += end;
      const auto [cell, label] = draw_row();
      add(std::to_string(row), cell, label);
    }
  }

  void write_json(bool as_array) {
    const auto gap = [&] { return as_array && chance() ? "\n " : ""; };
    text = as_array ? "[" : "";
    for (int row = 0; row < kRows; ++row) {
      if (row > 0) text += as_array ? "," : "\n";
      text += gap();
      auto [cell, label] = draw_row();
      for (const char special : {'\\', '"'})
        cell = replaced(cell, special, std::string{'\\', special});
      cell = replaced(replaced(cell, '\n', "\\n"), '\t', "\\t");
      text += fmt::format(R"({{"n":[{{"}}":1}}],{0}"text":"{1}",{0}"label":"{2}"}})", gap(), cell,
                          label);
    }
    text += as_array ? "]\n" : "\n";
  }

  void save() {
    if (chance()) text.pop_back();
    if (chance()) text = replaced(text, '\n', "\r\n");
    if (chance()) {
      text = as_utf16(text);
      flags = {{"encoding", "UTF_16"}};
    } else if (chance()) {
      text.insert(0, "\uFEFF");
    }
    const size_t cut = random_() % text.size();
    if (chance()) text = gzipped(text.substr(0, cut)) + gzipped(text.substr(cut));
  }

  std::string text;
  JobFlags flags;
  std::vector<std::string> rows;

 private:
  static constexpr int kRows = 12;

  bool chance() { return random_() % 3 == 0; }

  // The row starts on the line where `text` now ends.
  std::pair<std::string, std::string> draw_row() {
    constexpr std::string_view kParts[] = {"a",  "é",  "𝄞",  " ",  ",", ";",
                                           "\t", "\"", "\n", "\\", "}", "]"};
    std::string cell;
    for (size_t count = random_() % 8; count > 0; --count)
      cell += kParts[random_() % std::size(kParts)];
    cell.insert(chance() ? 0 : cell.size(), "b");
    const std::string label = chance() ? "x" : "-1";
    rows.push_back(fmt::format("{}|{}|{}", std::ranges::count(text, '\n') + 1, cell, label));
    return {cell, label};
  }

  std::mt19937 random_;
};

TEST_F(DataTest, GivesBackRandomRowsFromEveryForm) {
  int ambiguous = 0;
  for (uint32_t seed = 0; seed < 600; ++seed) {
    RandomFile file(seed);
    if (seed % 4 < 2) {
      file.write_table();
    } else {
      file.write_json(/*as_array=*/seed % 4 == 2);
    }
    SCOPED_TRACE(fmt::format("seed {}:\n{}", seed, file.text));
    file.save();
    if (refused(file.text, {"`quoting: csv`"}, file.flags)) {
      ++ambiguous;
      file.flags.push_back({"quoting", "csv"});
    }
    ASSERT_EQ(rows(file.text, file.flags), file.rows);
  }
  EXPECT_LE(ambiguous, 3);
}

TEST_F(DataTest, AsksAboutQuotesThatMayEncloseRows) {
  const char* table = "text\tlabel\n\"a\tx\nb\tb\"\ty\nc\tx\n";
  EXPECT_TRUE(refused(table, {"line 2", "`quoting: csv`", "`quoting: none`"}));
  EXPECT_THAT(rows(table, {{"quoting", "csv"}}), ElementsAre("2|a\tx\nb\tb|y", "4|c|x"));
}

TEST_F(DataTest, ConvertsTheEncodingThatIsNamed) {
  const std::string windows =
      "text,label\na,x\n\x93"
      "caf\xE9\x94,y\n";
  EXPECT_THAT(rows(windows, {{"encoding", "cp1252"}}), ElementsAre("2|a|x", "3|“café”|y"));
  EXPECT_THAT(rows("text,label\n\x95\x5C,x", {{"encoding", "shift_jis"}}), ElementsAre("2|表|x"));
  EXPECT_THAT(rows(R"({"text":"a\n~","label":1})", {{"encoding", "shift_jis"}}),
              ElementsAre("1|a\n~|1"));
  // This converter holds each letter back until it has seen the next.
  EXPECT_THAT(rows("label,text\nx,ba", {{"encoding", "cp1258"}}), ElementsAre("2|ba|x"));
  EXPECT_TRUE(refused(windows + "\x81,x\n", {"line 4", "not cp1252"}, {{"encoding", "cp1252"}}));
  EXPECT_TRUE(
      refused(as_utf16("text,label\na,x\nb,y") + "z", {"line 3"}, {{"encoding", "utf-16"}}));
  EXPECT_TRUE(refused("\uFEFFtext,label\n", {"marked as UTF-8"}, {{"encoding", "latin-1"}}));
  EXPECT_TRUE(refused(windows, {"encoding", "klingon"}, {{"encoding", "klingon"}}));
  EXPECT_TRUE(refused(windows, {"encoding must be"}, {{"encoding", "ascii//IGNORE"}}));
}

TEST_F(DataTest, ReadsCharactersAndObjectsThatCrossItsBuffers) {
  std::string cell = "a";
  while (cell.size() < kLinePartBytes + 9) cell += "𝄞";
  const std::string array =
      fmt::format(R"([{{"text":"{0}","label":1}},{{"text":"{0}","label":2}}])", cell);
  EXPECT_TRUE(rows(gzipped(as_utf16(array)), {{"encoding", "utf-16"}}) ==
              (Rows{"1|" + cell + "|1", "1|" + cell + "|2"}));
}

TEST_F(DataTest, RefusesGzipThatWouldLoseRows) {
  const std::string packed = gzipped("text,label\na,x\nb,y\n");
  for (size_t size = 2; size < packed.size(); ++size) {
    EXPECT_TRUE(refused(packed.substr(0, size), {"damaged gzip"})) << size;
  }
  EXPECT_TRUE(refused(packed + "a,y\n", {"damaged gzip"}));
  std::string flipped = packed;
  flipped[packed.size() - 5] ^= 1;
  EXPECT_TRUE(refused(flipped, {"damaged gzip"}));
  EXPECT_TRUE(refused(gzipped("PAR1\x15"), {"Parquet"}));
}

TEST(FileBytes, RefusesAGzipBombEarly) {
  const TempDir dir;
  const std::string member = gzipped(std::string(kMiB, '\n'));
  std::string bomb;
  for (int mebibytes = 0; mebibytes < 1024; ++mebibytes) bomb += member;
  write_file(dir.path() / "bomb", bomb);
  FileBytes bytes({dir.path() / "bomb", "bomb"});
  std::string unpacked;
  EXPECT_TRUE(refuses(
      [&] {
        while (bytes.append_to(unpacked)) {
        }
      },
      {"bomb", "200 times"}));
  EXPECT_LT(unpacked.size(), kGzipBytesOfAnyRatio + kMiB);
}

TEST_F(DataTest, NamesACommentOrAFenceBeforeJson) {
  train_name_ = "train.json";
  for (const std::string before : {"// Rows.", "/* Rows. */", "```json"}) {
    EXPECT_TRUE(refused(before + "\n[{\"text\": \"a\", \"label\": 1}]", {"train.json", "comment"}));
  }
}

TEST_F(DataTest, RefusesAnArrayThatIsNotWhole) {
  const std::string opening = "[\n{\"text\": \"a\", \"label\": 1}";
  for (const char* rest :
       {"", ",", ",]", "{}]", ", 7]", "] []", ", {\"text\": \"b}]", ", {\"text\": [}]"}) {
    EXPECT_TRUE(refused(opening + rest, {"train.txt, line 2"})) << rest;
  }
  EXPECT_TRUE(refused("[ ]", {"no rows"}, {{"format", "json"}}));
  EXPECT_TRUE(refused("[{\"text\":\"" + std::string(kMaxRowBytes, 'a'), {"line 1", "4.0 MiB"}));
  EXPECT_TRUE(refused("[{\"text\":" + std::string(65, '[') + "}]", {"line 1", "64 deep"}));
}

}  // namespace
}  // namespace berth
