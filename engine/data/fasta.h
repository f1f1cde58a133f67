#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

#include "engine/data/source.h"

namespace berth {

// A language model's texts may be of any length, so they are read a passage at a time.
struct Passage {
  int64_t line = 0;  // Where its text starts.
  std::string_view text;
  bool starts_text = true;
  bool ends_text = true;
};

using PassageVisitor = std::function<void(const Passage&)>;

// UniProt's width, and so the one that ProtGPT2 learned.
inline constexpr size_t kResiduesPerLine = 60;

// A letter, a stop (*) or a gap (- or .).
bool is_residue(char character);

// Each record's sequence is one text, without its header. However the file is wrapped, each
// passage is kResiduesPerLine residues but a text's last, which has from one to as many.
Findings read_fasta(const DataFile& file, const PassageVisitor& visit);

}  // namespace berth
