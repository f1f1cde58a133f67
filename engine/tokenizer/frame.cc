#include "engine/tokenizer/frame.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "common/error.h"
#include "common/json_limits.h"

namespace berth {
namespace {

using Json = nlohmann::json;

// RoBERTa's pairs have 4.
constexpr size_t kMostFrameTokens = 1024;

RowFrame bert_frame(int32_t cls, int32_t sep) {
  return {.before = {cls}, .between = {sep}, .after = {sep}, .has_types = true};
}

RowFrame roberta_frame(int32_t cls, int32_t sep) {
  return {.before = {cls}, .between = {sep, sep}, .after = {sep}};
}

// One form of a TemplateProcessing.
struct RowTemplate {
  std::string texts;                          // "A", or "AB".
  std::vector<std::vector<int32_t>> runs{1};  // The special ids round them.
  std::array<std::set<uint64_t>, 2> types;    // Those found before B, and from B on.
  std::string description;
};

RowTemplate read_template(const Json& processor, const char* form) {
  RowTemplate row{.description = form};
  size_t special_ids = 0;
  for (const Json& item : processor.at(form)) {
    const bool special = item.contains("SpecialToken");
    const Json& piece = item.at(special ? "SpecialToken" : "Sequence");
    const auto name = piece.at("id").get<std::string>();
    const uint64_t type = json_count(piece.at("type_id"));
    row.description += fmt::format(" {}:{}", name, type);
    if (special) {
      for (const Json& id : processor.at("special_tokens").at(name).at("ids")) {
        if (++special_ids > kMostFrameTokens) {
          bad_input("its post_processor adds more than {} tokens to a row", kMostFrameTokens);
        }
        row.runs.back().push_back(token_id(id));
      }
    } else {
      row.texts += name;
      row.runs.emplace_back();
    }
    row.types[row.runs.size() > 2 ? 1 : 0].insert(type);
  }
  return row;
}

// The types matter only if they reach the model. Those of GPT-2's templates do not, and change
// before B.
RowFrame template_frame(const Json& processor, bool gives_types) {
  const RowTemplate single = read_template(processor, "single");
  const RowTemplate pair = read_template(processor, "pair");
  const std::set<uint64_t> zero = {0};
  const bool has_types = pair.types[1] == std::set<uint64_t>{1};
  const bool usual_types =
      single.types[0] == zero && pair.types[0] == zero && (has_types || pair.types[1] == zero);
  if (single.texts != "A" || pair.texts != "AB" || single.runs.size() != 2 ||
      pair.runs.size() != 3 || single.runs[0] != pair.runs[0] || single.runs[1] != pair.runs[2] ||
      (gives_types && !usual_types)) {
    refuse_feature("the post_processor template", single.description + ", " + pair.description);
  }
  return {pair.runs[0], pair.runs[1], pair.runs[2], has_types};
}

RowFrame processor_frame(const Json& processor, bool gives_types) {
  const auto type = member_or<std::string>(processor, "type", "none");
  if (processor.is_null() || type == "ByteLevel") return {.has_types = true};
  if (type == "TemplateProcessing") return template_frame(processor, gives_types);
  if (type != "BertProcessing" && type != "RobertaProcessing") {
    refuse_feature("the post_processor", type);
  }
  return (type == "BertProcessing" ? bert_frame : roberta_frame)(
      token_id(processor.at("cls").at(1)), token_id(processor.at("sep").at(1)));
}

// Unsigned, as it would be if parsed from a file.
Json id_value(int32_t id) { return static_cast<uint32_t>(id); }

Json decoder_processor(const TokenizerFiles& files, const RoleId& id_of) {
  if (!member_or(files.config(), "add_bos_token", false)) {
    return {{"type", "ByteLevel"}, {"add_prefix_space", true}, {"trim_offsets", false}};
  }
  const auto piece = [](const char* kind, const std::string& name, uint32_t type) {
    return Json{{kind, {{"id", name}, {"type_id", type}}}};
  };
  const std::string text = files.special_text("bos_token");
  const Json start = piece("SpecialToken", text, 0);
  const Json token = {{"id", text},
                      {"ids", Json::array({id_value(id_of("bos_token"))})},
                      {"tokens", Json::array({text})}};
  return {{"type", "TemplateProcessing"},
          {"single", Json::array({start, piece("Sequence", "A", 0)})},
          {"pair", Json::array({start, piece("Sequence", "A", 0), piece("Sequence", "B", 1)})},
          {"special_tokens", {{text, token}}}};
}

Json encoder_processor(const TokenizerFiles& files, const RoleId& id_of) {
  const auto token = [&](const char* role) {
    return Json::array({files.special_text(role), id_value(id_of(role))});
  };
  Json processor = {
      {"type", "BertProcessing"}, {"cls", token("cls_token")}, {"sep", token("sep_token")}};
  if (files.is_byte_level()) {
    processor["type"] = "RobertaProcessing";
    processor["trim_offsets"] = member_or(files.config(), "trim_offsets", true);
    processor["add_prefix_space"] = member_or(files.config(), "add_prefix_space", false);
  }
  return processor;
}

// Whether transformers passes the types on to the model.
bool gives_types(const TokenizerFiles& files) {
  const Json& inputs = member(files.config(), "model_input_names");
  if (inputs.is_array()) return std::count(inputs.begin(), inputs.end(), "token_type_ids") > 0;
  return files.tokenizer_class().gives_types || (files.is_generic() && !files.saved_by_version_5());
}

}  // namespace

Json read_post_processor(const TokenizerFiles& files, const RoleId& id_of) {
  const bool frames = files.tokenizer_class().frames_rows;
  if (files.stored().is_null())
    return (frames ? encoder_processor : decoder_processor)(files, id_of);
  // A class that frames nothing has no post-processor of its own.
  if (files.class_replaces_steps() && frames) return encoder_processor(files, id_of);
  return member(files.stored(), "post_processor");
}

bool class_gives_frame(const TokenizerFiles& files, const RowFrame& frame, const RoleId& id_of) {
  if (!files.tokenizer_class().frames_rows) return true;
  if (files.special_text("cls_token").empty() || files.special_text("sep_token").empty()) {
    return false;
  }
  const RowFrame usual = processor_frame(encoder_processor(files, id_of), /*gives_types=*/true);
  return frame.before == usual.before && frame.between == usual.between &&
         frame.after == usual.after && (usual.has_types || !frame.has_types);
}

RowFrame read_frame(const TokenizerFiles& files, const Json& post_processor) {
  RowFrame frame = processor_frame(post_processor, gives_types(files));
  frame.has_types = frame.has_types && gives_types(files);
  const auto stored_side =
      member_or<std::string>(member(files.stored(), "truncation"), "direction", "Right");
  const auto side = member_or(files.config(), "truncation_side", stored_side);
  frame.truncate_left = side == "left" || side == "Left";
  return frame;
}

}  // namespace berth
