#include "engine/tokenizer/class_steps.h"

#include <algorithm>
#include <limits>

#include "engine/tokenizer/models/model.h"
#include "engine/tokenizer/post_processor.h"
#include "engine/tokenizer/pre_tokenizers/pre_tokenizer.h"

namespace berth {
namespace {

using Json = nlohmann::json;

Json step_of(const char* type) { return {{"type", type}}; }

Json sequence_of(const char* key, Json::array_t steps) {
  std::erase(steps, Json());
  return {{"type", "Sequence"}, {key, std::move(steps)}};
}

Json strip_step(bool left) {
  return {{"type", "Strip"}, {"strip_left", left}, {"strip_right", true}};
}

Json replace_step(const char* regex, const char* content) {
  return {{"type", "Replace"}, {"pattern", {{"Regex", regex}}}, {"content", content}};
}

Json metaspace_step(const std::string& scheme) {
  return {{"type", "Metaspace"}, {"replacement", "▁"}, {"prepend_scheme", scheme}, {"split", true}};
}

Json byte_level_step(bool add_prefix_space, bool trim_offsets) {
  return {{"type", "ByteLevel"},
          {"add_prefix_space", add_prefix_space},
          {"trim_offsets", trim_offsets},
          {"use_regex", true}};
}

Json configured_bert_normalizer(const TokenizerFiles& files) {
  const bool says_accents = !member(files.config(), "strip_accents").is_null();
  return {{"type", "BertNormalizer"},
          {"clean_text", true},
          {"handle_chinese_chars", files.setting("tokenize_chinese_chars", true)},
          {"strip_accents", says_accents ? Json(files.setting("strip_accents", true)) : Json()},
          {"lowercase", files.setting("do_lower_case", true)}};
}

// Unsigned, as it would be if parsed from a file.
Json id_value(int32_t id) { return static_cast<uint32_t>(id); }

// Builds a named class's steps. Those for a folder with no tokenizer.json are version 4's.
class ClassSteps {
 public:
  ClassSteps(const TokenizerFiles& files, const RoleId& id_of, const Json& stored, bool version_5)
      : files_(files), id_of_(id_of), stored_(stored), version_5_(version_5) {}

  // As tokenizer.json, with only the options of the `model`.
  Json build() const {
    switch (files_.kind()) {
      case TokenizerKind::kBert:
      case TokenizerKind::kMpnet:
        return wordpiece();
      case TokenizerKind::kGpt2:
      case TokenizerKind::kRoberta:
        return byte_level_bpe();
      case TokenizerKind::kXlmRoberta:
      case TokenizerKind::kCamembert:
        return fairseq_unigram();
      case TokenizerKind::kDeberta:
        return deberta_unigram();
      case TokenizerKind::kEsm:
        return residues();
      case TokenizerKind::kGeneric:
        break;
    }
    fail(ErrorKind::kInternal, "the generic tokenizer class has no steps of its own");
  }

 private:
  Json wordpiece() const {
    const Json processor =
        files_.kind() == TokenizerKind::kBert ? bert_processor("sep_token")
        : version_5_ ? roberta_processor()
                     : template_processor({"cls_token", "A", "sep_token"},
                                          {"sep_token", "B", "sep_token"}, /*second_type=*/0);
    return {{"normalizer", configured_bert_normalizer(files_)},
            {"pre_tokenizer", step_of("BertPreTokenizer")},
            {"post_processor", processor},
            {"decoder", {{"type", "WordPiece"}, {"prefix", "##"}, {"cleanup", true}}},
            {"model",
             {{"type", "WordPiece"},
              {"unk_token", files_.special_text("unk_token")},
              {"continuing_subword_prefix", "##"},
              {"max_input_chars_per_word", 100U}}}};
  }

  Json byte_level_bpe() const {
    const Json split = byte_level_step(files_.setting("add_prefix_space", false), true);
    Json model = step_of("BPE");
    for (const char* option :
         {"unk_token", "dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
      model[option] = nullptr;
    }
    for (const char* option : {"fuse_unk", "byte_fallback", "ignore_merges"}) model[option] = false;
    const bool is_gpt2 = files_.kind() == TokenizerKind::kGpt2;
    return {{"normalizer", nullptr},
            {"pre_tokenizer", split},
            {"post_processor", is_gpt2 ? gpt2_processor() : roberta_processor()},
            {"decoder", split},
            {"model", model}};
  }

  Json fairseq_unigram() const {
    const Json metaspace = metaspace_step(
        !version_5_ || files_.setting("add_prefix_space", true) ? "always" : "never");
    const bool is_xlm = files_.kind() == TokenizerKind::kXlmRoberta;
    Json steps = unigram(metaspace, is_xlm ? id_value(3) : member(stored_.at("model"), "unk_id"));
    steps["normalizer"] = version_5_ ? precompiled()
                                     : sequence_of("normalizers", {precompiled(), strip_step(false),
                                                                   replace_step(" {2,}", "▁")});
    steps["pre_tokenizer"] =
        version_5_ ? sequence_of("pretokenizers", {step_of("WhitespaceSplit"), metaspace})
                   : metaspace;
    steps["post_processor"] = template_processor(
        {"bos_token", "A", "eos_token"}, {"eos_token", "B", "eos_token"}, /*second_type=*/0);
    return steps;
  }

  Json deberta_unigram() const {
    const Json metaspace = metaspace_step(
        !version_5_ || files_.setting("add_prefix_space", true) ? "always" : "first");
    const Json lower = files_.setting("do_lower_case", false) ? step_of("Lowercase") : Json();
    const Json punctuation = files_.setting("split_by_punct", false)
                                 ? Json{{"type", "Punctuation"}, {"behavior", "Isolated"}}
                                 : Json();
    Json steps = unigram(metaspace, member(stored_.at("model"), "unk_id"));
    steps["normalizer"] =
        version_5_ ? sequence_of("normalizers", {lower, replace_step(R"(\s{2,}|[\n\r\t])", " "),
                                                 step_of("NFC"), strip_step(false)})
                   : sequence_of("normalizers", {lower, strip_step(true), precompiled(),
                                                 replace_step(" {2,}", " ")});
    steps["pre_tokenizer"] = sequence_of("pretokenizers", {punctuation, metaspace});
    steps["post_processor"] =
        template_processor({"cls_token", "A", "sep_token"}, {"B", "sep_token"}, /*second_type=*/1);
    return steps;
  }

  // The class takes every token of its vocabulary for an added one, and what is left between
  // Python's white space for unknown words.
  Json residues() const {
    return {{"pre_tokenizer",
             {{"type", "Split"},
              {"pattern", {{"Regex", R"([\x1C-\x1F\s]+)"}}},
              {"behavior", "Removed"}}},
            {"post_processor", bert_processor("eos_token")},
            {"model", {{"type", "WordLevel"}, {"unk_token", files_.special_text("unk_token")}}}};
  }

  static Json unigram(const Json& decoder, const Json& unknown_id) {
    return {{"decoder", decoder},
            {"model", {{"type", "Unigram"}, {"unk_id", unknown_id}, {"byte_fallback", false}}}};
  }

  Json precompiled() const {
    for (const Json* step : flatten_steps(member(stored_, "normalizer"), "normalizers")) {
      if (step_type(*step) == "Precompiled") return *step;
    }
    return {};
  }

  Json token_in(const char* role) const {
    return Json::array({files_.special_text(role), id_value(id_of_(role))});
  }

  Json bert_processor(const char* separator) const {
    return {
        {"type", "BertProcessing"}, {"cls", token_in("cls_token")}, {"sep", token_in(separator)}};
  }

  Json roberta_processor() const {
    const bool has_options = files_.kind() == TokenizerKind::kRoberta;
    Json processor = bert_processor("sep_token");
    processor["type"] = "RobertaProcessing";
    processor["trim_offsets"] = !has_options || files_.setting("trim_offsets", true);
    processor["add_prefix_space"] = has_options && files_.setting("add_prefix_space", false);
    return processor;
  }

  // Version 5's class has none of its own.
  Json gpt2_processor() const {
    if (version_5_) return member(stored_, "post_processor");
    if (!files_.setting("add_bos_token", false)) return byte_level_step(true, false);
    return template_processor({"bos_token", "A"}, {"B"}, /*second_type=*/1);
  }

  // Each item is a role, "A" or "B". A pair is `single` and then `second`.
  Json template_processor(std::initializer_list<const char*> single,
                          std::initializer_list<const char*> second, uint32_t second_type) const {
    Json processor = step_of("TemplateProcessing");
    const auto piece = [&](const char* item, uint32_t type) -> Json {
      if (!std::string_view(item).ends_with("_token")) {
        return {{"Sequence", {{"id", item}, {"type_id", type}}}};
      }
      const std::string text = files_.special_text(item);
      processor["special_tokens"][text] = {{"id", text},
                                           {"ids", Json::array({id_value(id_of_(item))})},
                                           {"tokens", Json::array({text})}};
      return {{"SpecialToken", {{"id", text}, {"type_id", type}}}};
    };
    Json pieces = Json::array();
    for (const char* item : single) pieces.push_back(piece(item, 0));
    processor["single"] = pieces;
    for (const char* item : second) pieces.push_back(piece(item, second_type));
    processor["pair"] = pieces;
    return processor;
  }

  const TokenizerFiles& files_;
  const RoleId& id_of_;
  const Json& stored_;
  bool version_5_;
};

// The steps of a normalizer or pre-tokenizer, in a form that is equal if they do the same.
Json comparable(const Json& whole, const char* key) {
  Json steps = Json::array();
  for (const Json* each : flatten_steps(whole, key)) {
    Json& step = steps.emplace_back(*each);
    if (step_type(step) == "ByteLevel") {
      step = byte_level_step(member_or(*each, "add_prefix_space", false), true);
      step["use_regex"] = member_or(*each, "use_regex", true);
    } else if (step_type(step) == "Metaspace") {
      step = metaspace_step(prepend_scheme(*each));
      step["replacement"] = each->at("replacement");
      step["split"] = member_or(*each, "split", true);
    }
  }
  return steps;
}

bool is_same_option(const Json& a, const Json& b) { return a == b || (!is_set(a) && !is_set(b)); }

void replace_steps(const TokenizerFiles& files, const Json& steps, Json& stored) {
  Json& model = stored.at("model");
  const std::string type = subword_model_type(model);
  if (type != step_type(steps.at("model"))) {
    bad_input("tokenizer.json holds a {} model, which is not what a {} has", type,
              files.tokenizer_class().name);
  }
  for (const auto& [key, value] : steps.at("model").items()) {
    if (!is_same_option(value, member(model, key.c_str()))) model[key] = value;
  }
  for (const char* key : {"normalizer", "pre_tokenizer", "post_processor"}) {
    stored[key] = member(steps, key);
  }
  if (!files.has_stored()) stored["decoder"] = member(steps, "decoder");
}

// Version 4's classes set these from tokenizer_config.json, or failing that from their own
// defaults.
void override_options(const TokenizerFiles& files, Json& stored) {
  const TokenizerKind kind = files.kind();
  const auto has = [&](const char* key, const char* type) {
    return step_type(member(stored, key)) == type;
  };
  const bool adds_space = files.setting("add_prefix_space", false);
  if (has("pre_tokenizer", "ByteLevel")) stored["pre_tokenizer"]["add_prefix_space"] = adds_space;
  if (kind == TokenizerKind::kRoberta && has("post_processor", "RobertaProcessing")) {
    stored["post_processor"]["add_prefix_space"] = adds_space;
    stored["post_processor"]["trim_offsets"] = files.setting("trim_offsets", true);
  }
  if ((kind == TokenizerKind::kBert || kind == TokenizerKind::kMpnet) &&
      has("normalizer", "BertNormalizer")) {
    const Json usual = configured_bert_normalizer(files);
    Json& normalizer = stored["normalizer"];
    for (const char* key : {"lowercase", "strip_accents"}) normalizer[key] = usual.at(key);
    if (kind == TokenizerKind::kBert) {
      normalizer["handle_chinese_chars"] = usual.at("handle_chinese_chars");
    }
  }
}

}  // namespace

void apply_class(const TokenizerFiles& files, const RoleId& id_of, Json& stored) {
  if (!files.has_stored() || (files.saved_by_version_5() && !files.is_generic())) {
    replace_steps(files, ClassSteps(files, id_of, stored, files.has_stored()).build(), stored);
  } else if (!files.saved_by_version_5()) {
    override_options(files, stored);
  }
  const std::optional<bool> lower_cases = files.chosen_lower_case();
  if (!lower_cases.has_value()) return;
  if (step_type(member(stored, "normalizer")) != "BertNormalizer") {
    bad_input(
        "do_lower_case is for WordPiece with BERT's normalizer, and would have no effect on "
        "this {} tokenizer",
        subword_model_type(stored.at("model")));
  }
  stored["normalizer"]["lowercase"] = *lower_cases;
}

bool follows_class(const TokenizerFiles& files, const RoleId& id_of, const Json& stored) {
  if (files.is_generic()) return false;
  // A role with no token gets an id that no frame has.
  const RoleId id_or_none = [&](const char* role) {
    return files.special_text(role).empty() ? std::numeric_limits<int32_t>::max() : id_of(role);
  };
  const Json usual = ClassSteps(files, id_or_none, stored, /*version_5=*/true).build();
  const Json& model = stored.at("model");
  for (const auto& [key, value] : usual.at("model").items()) {
    const Json actual =
        key == "type" ? Json(subword_model_type(model)) : member(model, key.c_str());
    if (!is_same_option(value, actual)) return false;
  }
  const auto same_steps = [&](const char* key, const char* list) {
    return comparable(member(usual, key), list) == comparable(member(stored, key), list);
  };
  const bool types = gives_types(files);
  const RowFrame frame = read_frame(member(stored, "post_processor"), types);
  const RowFrame usual_frame = read_frame(usual.at("post_processor"), types);
  return same_steps("normalizer", "normalizers") && same_steps("pre_tokenizer", "pretokenizers") &&
         frame.before == usual_frame.before && frame.between == usual_frame.between &&
         frame.after == usual_frame.after && (usual_frame.has_types || !frame.has_types);
}

bool gives_types(const TokenizerFiles& files) {
  const Json& inputs = member(files.config(), "model_input_names");
  if (inputs.is_array()) return std::count(inputs.begin(), inputs.end(), "token_type_ids") > 0;
  return files.tokenizer_class().gives_types || (files.is_generic() && !files.saved_by_version_5());
}

}  // namespace berth
