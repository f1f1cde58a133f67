#pragma once

// Names that people bring from elsewhere: transformers' TrainingArguments, the arguments of its
// example scripts and of sentence-transformers, and berth's own flags.

#include <map>
#include <string>
#include <string_view>

namespace berth {

// Those that mean just what one of a job's keys does, each with that key.
const std::map<std::string_view, std::string_view>& key_synonyms();
// The key that a synonym stands for. Any other name is returned as it is.
std::string own_name_of(const std::string& key);

// The others, each with what to do instead.
const std::map<std::string_view, std::string_view>& foreign_key_advice();

// Says that `name` is no key of a job, and what its author may have meant or should do instead.
std::string describe_unknown_key(std::string_view name);

}  // namespace berth
