#pragma once

// A family of models is one file of this folder, which defines a Family, and its entry in
// families.cc. Nothing else in berth knows one family from another.

#include <array>
#include <span>
#include <string_view>

#include "engine/nn/spec.h"

namespace berth {

class ConfigReader;

inline constexpr std::array kSpecialRoles = {"unk_token",  "cls_token", "sep_token", "pad_token",
                                             "mask_token", "bos_token", "eos_token"};

// What transformers' class for a family's tokenizer supplies where the files are silent.
struct TokenizerClass {
  std::string_view name;  // With "Fast" at its end or without, it means the same.
  std::array<std::string_view, kSpecialRoles.size()> usual_tokens;
  bool byte_level = false;        // BPE, or else WordPiece.
  bool frames_rows = true;        // With its cls_token and sep_token.
  bool gives_types = false;       // The model is told each token's segment.
  bool mask_takes_space = false;  // Its mask stands for a word, and so for the space before it.
};

// The sizes that every transformer has.
template <typename T>
struct Sizes {
  T vocabulary, positions, hidden, intermediate, layers, heads;
};

struct SizeKey {
  const char* name;
  int32_t otherwise;  // For `intermediate`, 0 means four times the hidden size.
};

struct Family {
  std::string_view model_type;
  std::string_view class_prefix;  // Of transformers' classes, before "ForMaskedLM" and the like.
  bool causal = false;
  Sizes<SizeKey> size_keys;
  TokenizerClass tokenizer;
  // Need not set the spec's vocab_size, max_positions or width, or what is the job's choice.
  ModelSpec (*describe)(ConfigReader& config, const Sizes<int32_t>& sizes);
};

std::span<const Family* const> model_families();

}  // namespace berth
