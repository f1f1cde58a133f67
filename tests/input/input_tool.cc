// Runs one of the input libraries and prints its result as JSON. It exits as `berth` does.
//
//   input_tool train|evaluate|predict MODEL FILE [KEY VALUE]...
//                                             the PreparedJob, then each row of its token file
//   input_tool table FILE                     the cells of each row, the header's included
//   input_tool column FILE NAME               that column of Parquet or Arrow, an object a row
//   input_tool encode MODEL MAX_LENGTH        for each line of input, [text] or [text, text], its
//                                             [ids, second_segment]
//   input_tool offsets MODEL MAX_LENGTH       the same, but [ids, each token's begin and end]
//   input_tool words MODEL MAX_LENGTH         for each line, a list of words, [ids, first_tokens]
//   input_tool roles MODEL                    the tokenizer's size and special ids
//   input_tool save MODEL FOLDER              writes the tokenizer as a result has it
//   input_tool locate MODEL REVISION PARTS    the folder, files and commit; PARTS is 0, 1 or 2.
//                                             Pauses are printed on stderr, and not made

#include <fmt/format.h>

#include <iostream>
#include <string>
#include <vector>

#include "common/error.h"
#include "engine/data/columnar.h"
#include "engine/data/guesses.h"
#include "engine/data/token_file.h"
#include "engine/hf/hub/hub.h"
#include "engine/job/job_file.h"
#include "engine/job/json.h"
#include "engine/job/prepare.h"
#include "engine/tasks/tokenize.h"
#include "engine/tokenizer/save.h"
#include "engine/tokenizer/tokenizer.h"

namespace berth {
namespace {

using Arguments = std::vector<std::string>;
using Json = nlohmann::ordered_json;

std::string id_list(std::span<const int32_t> ids) {
  std::string list;
  for (const int32_t id : ids) list += std::to_string(id) + ',';
  if (!list.empty()) list.pop_back();
  return list;
}

void print_rows(const Arguments& arguments) {
  const bool trains = arguments.at(0) == "train";
  const v1::Purpose purpose = trains                       ? v1::PURPOSE_TRAIN
                              : arguments[0] == "evaluate" ? v1::PURPOSE_EVALUATE
                                                           : v1::PURPOSE_PREDICT;
  JobFlags flags = {{"model", arguments.at(1)},
                    {trains ? "train_file" : "validation_file", arguments.at(2)}};
  for (size_t i = 3; i < arguments.size(); i += 2)
    flags.emplace_back(arguments[i], arguments.at(i + 1));
  const v1::JobSpec job = read_job({}, flags);
  const TempDir out;
  const JobFiles files{job.model(), job.train_file(), job.validation_file()};
  fmt::print("{}\n", to_json(prepare_job(job, files, out.path(), purpose)).dump());

  const TokenFile tokens(out.path() / (trains ? kTrainTokens : kValidationTokens));
  for (int64_t i = 0; i < tokens.rows(); ++i) {
    const Example row = tokens.row(i);
    Json words = Json::array();
    for (const Word& word : row.words) words.push_back({row.text_of(word), word.token, word.tag});
    fmt::print(
        R"({{"row":{},"ids":[{}],"second_segment":{},"class":{},"score":{},"annotations":[{}],"words":{}}})"
        "\n",
        row.input_row, fmt::join(row.ids, ","), row.second_segment, row.class_id, row.score,
        fmt::join(row.annotations, ","), words.dump());
  }
}

void print_table(const Arguments& arguments) {
  const DataFile file{.path = arguments.at(1), .name = arguments.at(1)};
  std::vector<std::string> notes;
  TableReader reader(file, find_dialect({}, file, /*may_be_one_column=*/false, notes));
  for (Record record; reader.next(record);) std::cout << Json(record.cells) << '\n';
}

void print_column(const Arguments& arguments) {
  const auto rows = open_columnar({.path = arguments.at(1), .name = arguments.at(1)});
  rows->select({.needed = {arguments.at(2)}});
  for (std::string_view row; rows->next(row);) std::cout << row << '\n';
}

void print_encodings(const Arguments& arguments) {
  const Tokenizer tokenizer = Tokenizer::load(arguments.at(1), arguments.at(1));
  const int32_t max_length = std::stoi(arguments.at(2));
  for (std::string line; std::getline(std::cin, line);) {
    const auto texts = Json::parse(line).get<std::vector<std::string>>();
    std::optional<std::string_view> second;
    if (texts.size() > 1) second = texts[1];
    if (arguments[0] == "encode") {
      const Encoding row = tokenizer.encode(texts.at(0), second, max_length);
      fmt::print("[[{}],{}]\n", id_list(row.ids), row.second_segment);
      continue;
    }
    const Encoding row = tokenizer.encode_with_offsets(texts.at(0), second, max_length);
    std::vector<int32_t> bounds;
    for (const Offsets& each : row.offsets) bounds.insert(bounds.end(), {each.begin, each.end});
    fmt::print("[[{}],[{}]]\n", id_list(row.ids), id_list(bounds));
  }
}

void print_word_encodings(const Arguments& arguments) {
  const Tokenizer tokenizer = Tokenizer::load(arguments.at(1), arguments.at(1));
  for (std::string line; std::getline(std::cin, line);) {
    const auto words = Json::parse(line).get<std::vector<std::string>>();
    const WordEncoding row = tokenizer.encode_words(words, std::stoi(arguments.at(2)));
    fmt::print("[[{}],[{}]]\n", id_list(row.ids), id_list(row.first_tokens));
  }
}

void print_roles(const Arguments& arguments) {
  const TokenRoles roles = Tokenizer::load(arguments.at(1), arguments.at(1)).roles();
  const auto or_null = [](std::optional<int32_t> id) { return id ? Json(*id) : Json(); };
  std::cout << Json{{"size", roles.size},
                    {"mask", or_null(roles.mask)},
                    {"end_of_text", or_null(roles.end_of_text)},
                    {"padding", or_null(roles.padding)},
                    {"special", roles.special}}
            << '\n';
}

void print_location(const Arguments& arguments) {
  Json downloads = Json::object();
  constexpr std::array kParts = {ModelParts::kConfig, ModelParts::kTokenizer, ModelParts::kWeights};
  const LocalModel model = locate_model(
      arguments.at(1), arguments.at(2), kParts.at(std::stoi(arguments.at(3))),
      [&](const std::string& file, int64_t done, int64_t total) {
        downloads[file] = {done, total};
      },
      [](const std::string&, std::chrono::seconds time) {
        std::cerr << "pause " << time.count() << '\n';
      });
  std::cout << Json{{"dir", model.dir.string()},
                    {"files", model.files},
                    {"commit", model.commit},
                    {"downloads", downloads}}
            << '\n';
}

void run_tool(const Arguments& arguments) {
  const std::string& command = arguments.at(0);
  if (command == "train" || command == "evaluate" || command == "predict") {
    print_rows(arguments);
  } else if (command == "table") {
    print_table(arguments);
  } else if (command == "column") {
    print_column(arguments);
  } else if (command == "encode" || command == "offsets") {
    print_encodings(arguments);
  } else if (command == "words") {
    print_word_encodings(arguments);
  } else if (command == "roles") {
    print_roles(arguments);
  } else if (command == "save") {
    save_tokenizer(arguments.at(1), arguments.at(2), {});
  } else if (command == "locate") {
    print_location(arguments);
  } else {
    bad_input("unknown command {}", command);
  }
}

}  // namespace
}  // namespace berth

int main(int count, char** words) {
  try {
    berth::run_tool({words + 1, words + count});
    return 0;
  } catch (const berth::Error& error) {
    std::cerr << error.what() << '\n';
    return error.kind() == berth::ErrorKind::kBadInput ? 2 : 1;
  } catch (const std::exception& error) {
    std::cerr << "unexpected: " << error.what() << '\n';
    return 1;
  }
}
