#include "engine/job/resolve.h"

#include <algorithm>
#include <cctype>
#include <string>
#include <string_view>
#include <utility>

#include "common/error.h"
#include "common/files.h"
#include "engine/data/row_filter.h"
#include "engine/job/keys.h"
#include "engine/tasks/task.h"
#include "engine/tasks/values.h"

namespace berth {
namespace {

constexpr size_t kMaxRunNameBytes = 200;
constexpr size_t kMaxPoolNameBytes = 63;
constexpr size_t kMaxEncodingBytes = 40;
// Where the polynomial schedule ends.
constexpr double kPolynomialFinalRate = 1e-7;

// The character itself, or nothing if it is to be found from the file.
std::string delimiter_character(std::string_view value) {
  static constexpr std::pair<std::string_view, std::string_view> kNames[] = {
      {"", ""},       {"auto", ""},       {"tab", "\t"}, {"\\t", "\t"},
      {"comma", ","}, {"semicolon", ";"}, {"pipe", "|"}};
  for (const auto& [name, character] : kNames) {
    if (same_word(value, name)) return std::string(character);
  }
  const auto character = static_cast<unsigned char>(value.front());
  if (value.size() > 1 || character >= 0x80 || std::isalnum(character) != 0 ||
      value.find_first_of(std::string_view("\"\r\n\0", 4)) == 0) {
    bad_key("delimiter", "must be one character such as \",\" or \";\", or tab, not {:?}", value);
  }
  return std::string(value);
}

void resolve_quote_char(v1::JobSpec& job) {
  if (!job.has_quote_char()) return;
  const std::string& quote = job.quote_char();
  if (quote.size() != 1 || std::ispunct(static_cast<unsigned char>(quote[0])) == 0 ||
      quote == job.delimiter() || (!job.has_delimiter() && quote.find_first_of(",;|") == 0)) {
    bad_key("quote_char", "must be one mark other than the delimiter, such as \"'\", not {:.20?}",
            quote);
  }
  if (job.quoting() == "none") bad_key("quote_char", "has no effect with `quoting: none`");
}

// As iconv spells it, or nothing for UTF-8. Python's and R's usual names are taken too.
std::string encoding_name(std::string_view value) {
  static constexpr std::pair<std::string_view, std::string_view> kNames[] = {
      {"utf-8", ""},
      {"utf8", ""},
      {"utf-8-sig", ""},
      {"utf-8-bom", ""},
      {"latin-1", "latin1"},
      // glibc's own Shift JIS reads a backslash as a yen sign, which undoes JSON's escapes.
      {"shift-jis", "cp932"},
      {"sjis", "cp932"},
      {"mac-roman", "macintosh"},
      {"utf-16-le", "utf-16le"},
      {"utf-16-be", "utf-16be"}};
  for (const auto& [name, known] : kNames) {
    if (same_word(value, name)) return std::string(known);
  }
  // After a slash, iconv takes orders such as IGNORE.
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_';
  };
  if (value.size() > kMaxEncodingBytes || !std::ranges::all_of(value, is_plain)) {
    bad_key("encoding", "must be a name such as cp1252 or utf-16, not {:.60?}", value);
  }
  std::string name(value);
  for (char& c : name) c = c == '_' ? '-' : static_cast<char>(std::tolower(c));
  return name;
}

void resolve_data(v1::JobSpec& job) {
  job.set_encoding(encoding_name(job.encoding()));
  if (job.encoding().empty()) job.clear_encoding();
  if (job.has_validation_split() && job.has_validation_file()) {
    bad_key("validation_split", "holds out rows in place of a validation_file; give only one");
  }
  job.set_delimiter(delimiter_character(job.delimiter()));
  if (job.delimiter().empty()) job.clear_delimiter();
  resolve_quote_char(job);
  for (const auto& [key, items] : {std::pair("filter", &job.filter()),
                                   std::pair("validation_filter", &job.validation_filter())}) {
    try {
      parse_filter(*items);
    } catch (const Error& error) {
      throw BadKey(key, error.what());
    }
  }
  // A flag may turn these off in a file that has them.
  if (!job.stratify()) job.clear_stratify();
  if (!job.save_predictions()) job.clear_save_predictions();
  if (job.format() != "auto" && job.format() != "table" &&
      (job.has_delimiter() || job.has_quoting() || job.has_quote_char() ||
       (job.has_header() && job.format() != "conll"))) {
    bad_input("delimiter, quoting and header describe a table, but format is {}", job.format());
  }
  if ((job.format() == "text" || job.format() == "fasta") &&
      (!job.text_columns().empty() || job.has_label_column())) {
    bad_key("format", "is {}, which has no columns for text_columns or label_column to name",
            job.format());
  }
  if (job.labels_size() == 1) {
    bad_key("labels", "must list at least two classes, as in [neg, pos], not only {:?}",
            job.labels(0));
  }
}

void resolve_training(v1::JobSpec& job) {
  // Trainer writes -1 for "no limit", and reads 0 likewise.
  if (job.max_steps() <= 0) job.clear_max_steps();
  if (job.lr_scheduler_type() == "polynomial") {
    require_number("learning_rate", job.learning_rate(), job.learning_rate() > kPolynomialFinalRate,
                   "above 1e-07, where the polynomial schedule ends");
  }
  if (job.lr_scheduler_type() == "cosine_with_restarts" && !job.has_num_cycles()) {
    bad_key("lr_scheduler_type",
            "is cosine_with_restarts, which needs num_cycles: 2 restarts once, and 1 never does");
  }
  // Devices take the rate in fp32, where a number just below 1 is 1.
  const auto dropout = static_cast<float>(job.dropout());
  require_number("dropout", dropout, dropout < 1, "at least 0 and below 1");
  const auto lora_dropout = static_cast<float>(job.lora_dropout());
  require_number("lora_dropout", lora_dropout, lora_dropout < 1, "at least 0 and below 1");
  if (job.freeze_layers() == 0) job.clear_freeze_layers();
  if (job.optim() != "adafactor") return;

  const v1::JobSpec& usual = default_job();
  const char* changed = job.adam_beta1() != usual.adam_beta1()       ? "adam_beta1"
                        : job.adam_beta2() != usual.adam_beta2()     ? "adam_beta2"
                        : job.adam_epsilon() != usual.adam_epsilon() ? "adam_epsilon"
                                                                     : nullptr;
  if (changed != nullptr) bad_key(changed, "is for adamw, but optim is adafactor");
  if (job.shard_optimizer()) {
    bad_key("shard_optimizer",
            "cannot be true with adafactor, which needs each gradient whole and has next to no "
            "state to divide");
  }
  if (job.offload_optimizer()) {
    bad_key("offload_optimizer",
            "cannot be true with adafactor, which updates whole tensors and has next to no state "
            "to move");
  }
}

void check_placement(const v1::JobSpec& job) {
  if (job.run_name().size() > kMaxRunNameBytes) {
    bad_key("run_name", "has {} bytes, and the limit is {}", job.run_name().size(),
            kMaxRunNameBytes);
  }
  if (job.has_pool()) require_pool_name(job.pool());
  if (job.has_max_devices() && job.data_parallel() > job.max_devices()) {
    bad_key("data_parallel", "is {}, but max_devices is only {}", job.data_parallel(),
            job.max_devices());
  }
}

}  // namespace

void require_pool_name(const std::string& name) {
  if (!is_plain_name(name) || name.size() > kMaxPoolNameBytes) {
    bad_key("pool",
            "must be up to {} letters, digits, '_', '-' and '.', with no '.' first, not \"{:.80}\"",
            kMaxPoolNameBytes, name);
  }
}

v1::JobSpec resolve_job(v1::JobSpec job) {
  // A newer client's keys arrive as unknown fields, and ignoring one could change the result.
  if (!v1::JobSpec::GetReflection()->GetUnknownFields(job).empty()) {
    bad_input("the job has a key that berth {} does not know: upgrade it", BERTH_VERSION);
  }
  if (job.model().empty()) {
    bad_key(
        "model",
        "is missing: give a folder or a hub id, such as sentence-transformers/all-MiniLM-L6-v2");
  }
  if (job.validation_split() == 0) job.clear_validation_split();
  apply_key_options(job);
  resolve_data(job);
  resolve_task_keys(job);
  resolve_training(job);
  check_placement(job);
  return job;
}

}  // namespace berth
