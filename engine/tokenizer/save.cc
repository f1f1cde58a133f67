#include "engine/tokenizer/save.h"

#include <fmt/format.h>

#include <set>

#include "engine/hf/folder.h"
#include "engine/hf/settings_file.h"
#include "engine/tokenizer/casing.h"
#include "engine/tokenizer/files.h"
#include "engine/tokenizer/load.h"

namespace berth {
namespace {

using Json = nlohmann::json;

Json token_properties(const AddedToken& token) {
  return {{"content", token.content}, {"single_word", false},           {"lstrip", token.lstrip},
          {"rstrip", token.rstrip},   {"normalized", token.normalized}, {"special", token.special}};
}

void spell_out_special_tokens(const TokenizerFiles& files, Json& config) {
  for (const char* role : kSpecialRoles) {
    if (const std::string text = files.special_text(role); !text.empty()) {
      config[role] = text;
    } else if (files.names_role(role)) {
      config[role] = nullptr;
    }
  }
  // Version 4 fails on a list under this key, and beside anything under it version 5 overlooks
  // additional_special_tokens. Named tokens keep their names there as keys of their own.
  const Json& named = member(files.config(), "extra_special_tokens");
  if (named.is_object()) config.update(named);
  config.erase("extra_special_tokens");
  config.erase("additional_special_tokens");
  std::set<std::string> listed;
  for (const Json* token : files.extra_special_tokens()) {
    const std::string text = token_text(*token);
    if (listed.insert(text).second) config["additional_special_tokens"].push_back(text);
  }
}

// tokenizer_config.json, with nothing left to a default on which the two versions differ.
Json explicit_config(const TokenizerFiles& files, const TokenizerParts& parts, bool token_types) {
  Json config = files.config();
  config["tokenizer_class"] = (parts.follows_class ? files.tokenizer_class() : kGenericClass).name;
  config["model_input_names"] = token_types ? Json{"input_ids", "token_type_ids", "attention_mask"}
                                            : Json::array({"input_ids", "attention_mask"});
  if (files.is_byte_level()) config["add_prefix_space"] = parts.byte_level.add_prefix_space;
  spell_out_special_tokens(files, config);
  erase_paths(config);
  // With this, both versions ignore special_tokens_map.json and added_tokens.json.
  Json& added = config["added_tokens_decoder"] = Json::object();
  for (const AddedToken& token : parts.added) {
    added[std::to_string(token.id)] = token_properties(token);
  }
  return config;
}

// Keys of tokenizer.json, and of its `model`.
struct StoredKeys {
  Json top = Json::object();
  Json model = Json::object();
};

StoredKeys wordpiece_keys(const TokenizerFiles& files, const TokenizerParts& parts) {
  const BertNormalizer& steps = parts.wordpiece.normalizer;
  const Json strip_accents =
      steps.strip_accents == steps.lowercase ? Json() : Json(steps.strip_accents);
  StoredKeys keys{.top = {{"normalizer",
                           {{"type", "BertNormalizer"},
                            {"clean_text", steps.clean_text},
                            {"handle_chinese_chars", steps.handle_chinese_chars},
                            {"strip_accents", strip_accents},
                            {"lowercase", steps.lowercase}}},
                          {"pre_tokenizer", {{"type", "BertPreTokenizer"}}}},
                  .model = {{"unk_token", parts.unknown_token},
                            {"continuing_subword_prefix", parts.wordpiece.continuation_prefix},
                            {"max_input_chars_per_word", parts.wordpiece.max_word_characters}}};
  if (files.stored().is_null()) {
    keys.top["decoder"] = {{"type", "WordPiece"}, {"prefix", "##"}, {"cleanup", true}};
    keys.model["type"] = "WordPiece";
  }
  return keys;
}

StoredKeys byte_level_keys(const TokenizerFiles& files, const TokenizerParts& parts) {
  Json split = member(files.stored(), "pre_tokenizer");
  if (files.stored().is_null() || files.class_replaces_steps()) {
    split = {{"type", "ByteLevel"}, {"trim_offsets", true}, {"use_regex", true}};
  }
  split["add_prefix_space"] = parts.byte_level.add_prefix_space;
  StoredKeys keys{
      .top = {{"normalizer", nullptr}, {"pre_tokenizer", split}},
      .model = {{"unk_token", parts.unknown_token.empty() ? Json() : Json(parts.unknown_token)}}};
  if (files.stored().is_null()) {
    keys.top["decoder"] = split;
    keys.model["type"] = "BPE";
    Json& merges = keys.model["merges"] = Json::array();
    for (const auto& [left, right] : parts.merges)
      merges.push_back(fmt::format("{} {}", left, right));
  }
  return keys;
}

void drop_unchanged(Json& keys, const Json& stored) {
  std::erase_if(keys.get_ref<Json::object_t&>(), [&](const auto& entry) {
    return entry.second == member(stored, entry.first.c_str());
  });
}

// What tokenizer.json has to gain or change to say what `parts` do: everything, if there is none.
StoredKeys stored_changes(const TokenizerFiles& files, const TokenizerParts& parts) {
  StoredKeys keys = (files.is_byte_level() ? byte_level_keys : wordpiece_keys)(files, parts);
  keys.top["post_processor"] = parts.post_processor;
  Json& added = keys.top["added_tokens"] = Json::array();
  for (const AddedToken& token : parts.added) {
    added.emplace_back(token_properties(token))["id"] = token.id;
  }
  if (files.stored().is_null()) {
    keys.top["version"] = "1.0";
    keys.model["vocab"] = parts.vocabulary;
  }
  drop_unchanged(keys.top, files.stored());
  drop_unchanged(keys.model, member(files.stored(), "model"));
  return keys;
}

void change_stored(const fs::path& folder, const StoredKeys& changes) {
  if (changes.top.empty() && changes.model.empty()) return;
  Json stored = read_settings(folder, kStoredTokenizerFile);
  stored.update(changes.top);
  stored["model"].update(changes.model);
  // A line of vocab.txt that is not UTF-8 matches no text, and must not cost a finished job.
  write_file(folder / kStoredTokenizerFile,
             stored.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace));
}

}  // namespace

std::optional<int32_t> save_tokenizer(const fs::path& model_dir, const fs::path& to,
                                      const TokenizerUse& use) {
  const fs::path from = transformer_folder(model_dir);
  bool has_files = false;
  for (const char* name : kTokenizerFiles) {
    if (!fs::exists(from / name)) continue;
    write_file(to / name, read_file(from / name));
    has_files = true;
  }
  if (!has_files) return std::nullopt;

  std::optional<int32_t> padding;
  StoredKeys changes;
  {  // So that only one parsed tokenizer.json is in memory at a time.
    const TokenizerFiles files(from);
    TokenizerParts parts = read_tokenizer_parts(files, use.do_lower_case);
    if (use.split_words) parts.byte_level.add_prefix_space = true;
    Json config = explicit_config(files, parts, use.token_types && parts.frame.has_types);
    if (use.max_length) config["model_max_length"] = *use.max_length;
    if (use.do_lower_case.has_value()) {
      config["do_lower_case"] = *use.do_lower_case;
      config[kCaseConfirmedKey] = true;
    }
    if (use.padded_batches) padding = parts.roles.batch_padding();
    if (padding) {
      if (!parts.roles.padding) config["pad_token"] = files.special_text("eos_token");
      config["padding_side"] = "right";
    }
    write_settings(to, kTokenizerConfigFile, config);
    changes = stored_changes(files, parts);
  }
  change_stored(to, changes);
  return padding;
}

}  // namespace berth
