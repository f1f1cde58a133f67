#pragma once

#include <CLI/CLI.hpp>
#include <span>
#include <string>

#include "cli/grammar.h"

namespace berth {

// The scripts in cli/completion/ know no command and no flag. They call `berth __complete WORD...`.
inline constexpr const char* kCompleteSubcommand = "__complete";

// `words` follow the program's name, and end with the one under the cursor. Prints each command or
// flag that it may become on a line, with a tab and a summary. With none, the shell offers files.
void print_completions(const CLI::App& app, const Grammar& grammar,
                       std::span<const std::string> words);

}  // namespace berth
