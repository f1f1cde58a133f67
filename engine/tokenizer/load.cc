// Builds a tokenizer from its files as AutoTokenizer does.

#include "engine/tokenizer/load.h"

#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

#include "common/error.h"
#include "common/json_limits.h"
#include "engine/hf/folder.h"
#include "engine/tokenizer/casing.h"
#include "engine/tokenizer/frame.h"

namespace berth {
namespace {

using Json = nlohmann::json;

void require_type(const Json& tokenizer, const char* part, std::string_view type) {
  const auto found = member_or<std::string>(member(tokenizer, part), "type", "none");
  if (found != type) refuse_feature(fmt::format("the {}", part), found);
}

// Refuses what tokenizer.json asks for that the subword model here does not do.
void check_pipeline(const TokenizerFiles& files) {
  const Json& stored = files.stored();
  if (stored.is_null()) return;
  if (!files.class_replaces_steps()) {
    require_type(stored, "normalizer", files.is_byte_level() ? "none" : "BertNormalizer");
    require_type(stored, "pre_tokenizer", files.is_byte_level() ? "ByteLevel" : "BertPreTokenizer");
    if (!member_or(stored.at("pre_tokenizer"), "use_regex", true)) {
      refuse_feature("use_regex", "false");
    }
  }
  if (!files.is_byte_level()) return;
  for (const char* option : {"dropout", "continuing_subword_prefix", "end_of_word_suffix",
                             "fuse_unk", "byte_fallback", "ignore_merges"}) {
    const Json& value = member(stored.at("model"), option);
    if (!value.is_null() && value != false && value != 0 && value != Json("")) {
      refuse_feature(option, value.is_string() ? value.get<std::string>() : value.dump());
    }
  }
}

BytePairMerge parse_merge(std::string_view line) {
  const size_t space = line.find(' ');
  if (space == std::string_view::npos) bad_input("the merge {:.80?} is not two tokens", line);
  return {std::string(line.substr(0, space)), std::string(line.substr(space + 1))};
}

class TokenizerLoader {
 public:
  TokenizerLoader(const TokenizerFiles& files, std::optional<bool> do_lower_case)
      : files_(files), do_lower_case_(do_lower_case) {
    check_pipeline(files_);
    vocabulary_ = files_.read_vocabulary();
    read_added_tokens();
  }

  // Uses up the vocabulary.
  TokenizerParts load() {
    const RoleId id_of_role = [&](const char* role) { return id_of(files_.special_text(role)); };
    TokenizerParts parts;
    parts.post_processor = read_post_processor(files_, id_of_role);
    parts.frame = read_frame(files_, parts.post_processor);
    parts.roles = read_roles();
    for (const auto& entry : added_) parts.added.push_back(entry.second);
    std::ranges::stable_sort(parts.added, {}, &AddedToken::id);
    if (files_.is_byte_level()) {
      read_byte_level(parts);
    } else {
      read_wordpiece(parts);
    }
    parts.follows_class = !files_.is_generic() && has_usual_model(parts) &&
                          class_gives_frame(files_, parts.frame, id_of_role);
    parts.vocabulary = std::move(vocabulary_);
    return parts;
  }

 private:
  // A step of tokenizer.json, or null where the class's own serves.
  const Json& stored_step(const char* name) const {
    static const Json kNone;
    return files_.class_replaces_steps() ? kNone : member(files_.stored(), name);
  }

  void read_wordpiece(TokenizerParts& parts) const {
    WordPieceOptions& options = parts.wordpiece;
    options.normalizer = files_.is_generic() ? stored_normalizer() : configured_normalizer();
    if (const Json& model = stored_step("model"); model.is_null()) {
      parts.unknown_token = files_.special_text("unk_token");
    } else {
      parts.unknown_token = token_text(model.at("unk_token"));
      options.continuation_prefix = model.at("continuing_subword_prefix").get<std::string>();
      options.max_word_characters = json_count(model.at("max_input_chars_per_word"));
    }
    parts.roles.unknown = options.unknown_id = id_of(parts.unknown_token);
  }

  void read_byte_level(TokenizerParts& parts) const {
    // Only version 5's generic class heeds what tokenizer.json says of this.
    const Json& source = files_.is_generic() && files_.saved_by_version_5()
                             ? stored_step("pre_tokenizer")
                             : files_.config();
    parts.byte_level.add_prefix_space = member_or(source, "add_prefix_space", false);
    const Json& unknown = member(stored_step("model"), "unk_token");
    if (!unknown.is_null() && vocabulary_.contains(token_text(unknown))) {
      parts.unknown_token = token_text(unknown);
      parts.byte_level.unknown_id = vocabulary_.at(parts.unknown_token);
    }
    parts.merges = read_merges();
  }

  // Whether the subword model has the settings that version 5's named classes give theirs.
  bool has_usual_model(const TokenizerParts& parts) const {
    if (files_.is_byte_level()) return parts.unknown_token.empty();
    const WordPieceOptions usual;
    return parts.unknown_token == files_.special_text("unk_token") &&
           parts.wordpiece.normalizer.clean_text &&
           parts.wordpiece.continuation_prefix == usual.continuation_prefix &&
           parts.wordpiece.max_word_characters == usual.max_word_characters;
  }

  std::vector<BytePairMerge> read_merges() const {
    std::vector<BytePairMerge> merges;
    if (!files_.stored().is_null()) {
      for (const Json& merge : files_.stored().at("model").at("merges")) {
        merges.push_back(merge.is_string() ? parse_merge(merge.get<std::string>())
                                           : merge.get<BytePairMerge>());
      }
      return merges;
    }
    // transformers 4 takes the first line for a comment and the last for empty, whatever they hold,
    // and of a repeated merge keeps the first.
    const std::vector<std::string> lines = files_.read_lines("merges.txt");
    if (lines.size() == 1) bad_input("merges.txt is empty or cut short");
    std::unordered_set<std::string_view> seen;
    for (size_t i = 1; i + 1 < lines.size(); ++i) {
      const std::string_view line =
          std::string_view(lines[i]).substr(0, lines[i].find_last_not_of(" \t") + 1);
      if (!line.empty() && seen.insert(line).second) merges.push_back(parse_merge(line));
    }
    return merges;
  }

  BertNormalizer stored_normalizer() const {
    const Json& stored = stored_step("normalizer");
    const bool lowercase = do_lower_case_.value_or(member_or(stored, "lowercase", true));
    return {.clean_text = member_or(stored, "clean_text", true),
            .handle_chinese_chars = member_or(stored, "handle_chinese_chars", true),
            .strip_accents = member_or(stored, "strip_accents", lowercase),
            .lowercase = lowercase};
  }

  // BertTokenizerFast sets three of the steps from tokenizer_config.json, or failing that from its
  // own defaults, whatever tokenizer.json says.
  BertNormalizer configured_normalizer() const {
    const Json& config = files_.config();
    const bool lowercase = do_lower_case_.value_or(member_or(config, "do_lower_case", true));
    return {.clean_text = stored_normalizer().clean_text,
            .handle_chinese_chars = member_or(config, "tokenize_chinese_chars", true),
            .strip_accents = member_or(config, "strip_accents", lowercase),
            .lowercase = lowercase};
  }

  int32_t id_of(const std::string& text) const {
    if (added_.contains(text)) return added_.at(text).id;
    if (!vocabulary_.contains(text)) bad_input("the token {:.80?} is not in the vocabulary", text);
    return vocabulary_.at(text);
  }

  void add_token(const std::string& text, int32_t id, const Json& properties, bool normalized) {
    if (member_or(properties, "single_word", false)) refuse_feature("the single_word token", text);
    added_[text] = {.content = text,
                    .id = vocabulary_.contains(text) ? vocabulary_.at(text) : id,
                    .normalized = member_or(properties, "normalized", normalized),
                    .lstrip = member_or(properties, "lstrip", false),
                    .rstrip = member_or(properties, "rstrip", false),
                    .special = member_or(properties, "special", false)};
  }

  // Each source overrides those before it.
  void read_added_tokens() {
    const std::map<std::string, const Json*> specials = files_.special_tokens();
    const Json& declared = member(files_.config(), "added_tokens_decoder");
    const Json legacy = declared.is_null() ? files_.read_json("added_tokens.json") : Json();
    for (const auto& entry : legacy.items()) {
      add_token(entry.key(), token_id(entry.value()), {}, !specials.contains(entry.key()));
    }
    for (const Json& token : member(files_.stored(), "added_tokens")) {
      add_token(token_text(token), token_id(token.at("id")), token, false);
    }
    for (const auto& entry : declared.items()) {
      const int32_t id =
          token_id(json_excess(entry.key()).empty() ? Json::parse(entry.key()) : Json());
      add_token(token_text(entry.value()), id, entry.value(),
                !member_or(entry.value(), "special", false));
    }
    // To version 4, such a class's mask takes the space before it, unless the
    // files both give it the role and describe it, as version 5's always do.
    const std::string mask = files_.special_text("mask_token");
    const bool mask_takes_space = files_.tokenizer_class().mask_takes_space && !mask.empty() &&
                                  !(files_.names_role("mask_token") &&
                                    (specials.at(mask)->is_object() || added_.contains(mask)));
    for (const auto& [text, properties] : specials) {
      if (!added_.contains(text)) add_token(text, id_of(text), *properties, false);
      added_.at(text).special = true;
    }
    if (mask_takes_space) added_.at(mask).lstrip = true;
  }

  TokenRoles read_roles() const {
    const auto in_role = [&](const char* role) -> std::optional<int32_t> {
      const std::string text = files_.special_text(role);
      if (text.empty()) return std::nullopt;
      return id_of(text);
    };
    TokenRoles roles{.mask = in_role("mask_token"),
                     .end_of_text = in_role("eos_token"),
                     .padding = in_role("pad_token"),
                     .size = static_cast<int32_t>(vocabulary_.size())};
    for (const auto& entry : added_) roles.size += vocabulary_.contains(entry.first) ? 0 : 1;
    for (const auto& entry : files_.special_tokens()) roles.special.push_back(id_of(entry.first));
    std::ranges::sort(roles.special);
    return roles;
  }

  const TokenizerFiles& files_;
  const std::optional<bool> do_lower_case_;
  Vocabulary vocabulary_;
  std::map<std::string, AddedToken> added_;
};

Tokenizer assemble(TokenizerParts parts, bool byte_level, bool lower_case) {
  std::unique_ptr<const SubwordModel> model;
  if (byte_level) {
    model = std::make_unique<ByteLevelBpe>(parts.vocabulary, parts.merges, parts.byte_level);
  } else {
    model = std::make_unique<WordPiece>(std::move(parts.vocabulary), parts.wordpiece);
  }
  return {std::move(model), std::move(parts.added), std::move(parts.frame), std::move(parts.roles),
          lower_case};
}

}  // namespace

TokenizerParts read_tokenizer_parts(const TokenizerFiles& files,
                                    std::optional<bool> do_lower_case) {
  return TokenizerLoader(files, do_lower_case).load();
}

Tokenizer Tokenizer::load(const fs::path& folder, std::string_view model,
                          const TokenizerOptions& options) {
  try {
    const TokenizerFiles files(transformer_folder(folder));
    if (files.is_byte_level() && options.do_lower_case.has_value()) {
      bad_input("do_lower_case is for WordPiece, and would have no effect on its byte-level BPE");
    }
    TokenizerParts parts = read_tokenizer_parts(files, options.do_lower_case);
    // sentence-transformers' own lower-casing is never a default, so the model was trained with it.
    const bool is_settled = options.do_lower_case.has_value() || options.lower_case_first ||
                            member_or(files.config(), kCaseConfirmedKey, false);
    if (options.check_case && !is_settled && !files.is_byte_level()) check_case(parts);
    const std::optional<int32_t> own = parts.roles.batch_padding();
    parts.frame.final_padding = options.prefer_batch_padding && own ? own : options.final_padding;
    return assemble(std::move(parts), files.is_byte_level(), options.lower_case_first);
  } catch (const Json::exception& error) {
    bad_input("the tokenizer of {} is damaged: {:.300}", model, error.what());
  } catch (const Error& error) {
    fail(error.kind(), "cannot use the tokenizer of {}: {}", model, error.what());
  }
}

}  // namespace berth
