#include "engine/job/resolve.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <string>
#include <string_view>
#include <utility>

#include "common/error.h"
#include "common/files.h"
#include "engine/tasks/task.h"
#include "engine/tasks/values.h"

namespace berth {
namespace {

constexpr int32_t kMaxBatchSize = 1 << 20;
constexpr int32_t kMaxRanks = 4096;
constexpr int32_t kMaxCheckpoints = 1000;
constexpr double kMaxEpochs = 1e6;
constexpr double kMaxSteps = 1e12;
constexpr size_t kMaxRunNameBytes = 200;
constexpr size_t kMaxPoolNameBytes = 63;
constexpr int32_t kMaxPriority = 1'000'000;
constexpr size_t kMaxEncodingBytes = 40;
constexpr double kAdamBeta1 = 0.9;
constexpr double kAdamBeta2 = 0.999;
constexpr double kAdamEpsilon = 1e-8;
// Where the polynomial schedule ends.
constexpr double kPolynomialFinalRate = 1e-7;

void require_fraction(std::string_view key, double value) {
  require_number(key, value, value >= 0 && value < 1, "at least 0 and below 1");
}

void require_not_negative(std::string_view key, double value) {
  require_number(key, value, value >= 0, "a finite number, 0 or more");
}

void require_steps_or_share(std::string_view key, double value) {
  require_number(key, value,
                 value > 0 && value <= kMaxSteps && (value < 1 || value == std::floor(value)),
                 "a whole number of steps, or a share of all steps between 0 and 1");
}

void resolve_model(v1::JobSpec& job) {
  if (job.model().empty()) {
    bad_input(
        "model is missing: give a folder or a hub id, such as "
        "sentence-transformers/all-MiniLM-L6-v2");
  }
  job.set_head(choose("head", job.head(), {.supported = {"auto", "keep", "new"}}));
  if (job.model_revision().empty()) job.clear_model_revision();
  if (job.output_dir().empty()) job.clear_output_dir();
}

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
    bad_input("delimiter must be one character such as \",\" or \";\", or tab, not {:?}", value);
  }
  return std::string(value);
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
    bad_input("encoding must be a name such as cp1252 or utf-16, not {:.60?}", value);
  }
  std::string name(value);
  for (char& c : name) c = c == '_' ? '-' : static_cast<char>(std::tolower(c));
  return name;
}

void resolve_validation_split(v1::JobSpec& job) {
  if (job.validation_split() == 0) return job.clear_validation_split();
  require_number("validation_split", job.validation_split(),
                 job.validation_split() > 0 && job.validation_split() < 1,
                 "a share of the rows between 0 and 1, such as 0.1");
  if (job.has_validation_file()) {
    bad_input("validation_split holds out rows in place of a validation_file; give only one");
  }
}

void resolve_data(v1::JobSpec& job) {
  if (job.train_file().empty()) job.clear_train_file();
  if (job.validation_file().empty()) job.clear_validation_file();
  if (job.label_column().empty()) job.clear_label_column();
  job.set_encoding(encoding_name(job.encoding()));
  if (job.encoding().empty()) job.clear_encoding();
  resolve_validation_split(job);
  job.set_format(choose("format", job.format(),
                        {.supported = {"auto", "table", "jsonl", "json", "text", "conll", "fasta"},
                         .aliases = {{"csv", "table"}, {"tsv", "table"}, {"txt", "text"}}}));
  if (job.has_quoting()) {
    job.set_quoting(choose(
        "quoting", job.quoting(),
        {.supported = {"auto", "csv", "none"}, .aliases = {{"true", "csv"}, {"false", "none"}}}));
    if (job.quoting() == "auto") job.clear_quoting();
  }
  job.set_delimiter(delimiter_character(job.delimiter()));
  if (job.delimiter().empty()) job.clear_delimiter();
  if (job.format() != "auto" && job.format() != "table" &&
      (job.has_delimiter() || job.has_quoting() || job.has_header())) {
    bad_input("delimiter, quoting and header describe a table, but format is {}", job.format());
  }
  if ((job.format() == "text" || job.format() == "fasta") &&
      (!job.text_columns().empty() || job.has_label_column())) {
    bad_input("format is {}, which has no columns for text_columns or label_column to name",
              job.format());
  }
  if (job.labels_size() == 1) {
    bad_input("labels must list at least two classes, as in [neg, pos], not only {:?}",
              job.labels(0));
  }
  if (job.has_max_length()) require_count("max_length", job.max_length(), 3, 1 << 20);
}

void resolve_schedule(v1::JobSpec& job) {
  if (!job.has_batch_size()) job.set_batch_size(32);
  require_count("batch_size", job.batch_size(), 1, kMaxBatchSize);
  if (!job.has_num_train_epochs()) job.set_num_train_epochs(3);
  require_number("num_train_epochs", job.num_train_epochs(),
                 job.num_train_epochs() > 0 && job.num_train_epochs() <= kMaxEpochs,
                 "above 0 and at most 1000000");
  // Trainer writes -1 for "no limit", and reads 0 likewise.
  require_count("max_steps", job.max_steps(), -1, static_cast<int64_t>(kMaxSteps));
  if (job.max_steps() <= 0) job.clear_max_steps();

  if (!job.has_learning_rate()) job.set_learning_rate(5e-5);
  require_not_negative("learning_rate", job.learning_rate());
  job.set_lr_scheduler_type(
      choose("lr_scheduler_type", job.lr_scheduler_type(),
             {.supported = {"linear", "cosine", "cosine_with_restarts", "polynomial",
                            "inverse_sqrt", "constant", "constant_with_warmup"},
              .planned = {"reduce_lr_on_plateau", "cosine_with_min_lr", "warmup_stable_decay"}}));
  if (job.lr_scheduler_type() == "polynomial") {
    require_number("learning_rate", job.learning_rate(), job.learning_rate() > kPolynomialFinalRate,
                   "above 1e-07, where the polynomial schedule ends");
  }

  if (!job.has_warmup_steps()) job.set_warmup_steps(0);
  if (job.warmup_steps() != 0) require_steps_or_share("warmup_steps", job.warmup_steps());
  if (!job.has_warmup_ratio()) job.set_warmup_ratio(0);
  require_number("warmup_ratio", job.warmup_ratio(),
                 job.warmup_ratio() >= 0 && job.warmup_ratio() <= 1, "from 0 to 1");
}

void resolve_cadence(v1::JobSpec& job) {
  if (!job.has_logging_steps()) job.set_logging_steps(10);
  require_steps_or_share("logging_steps", job.logging_steps());
  if (job.has_eval_steps()) require_steps_or_share("eval_steps", job.eval_steps());
  if (job.has_save_steps()) require_steps_or_share("save_steps", job.save_steps());
  if (job.has_save_minutes()) {
    require_number("save_minutes", job.save_minutes(), job.save_minutes() > 0,
                   "a finite number above 0");
  }
  if (job.has_save_total_limit()) {
    require_count("save_total_limit", job.save_total_limit(), 1, kMaxCheckpoints);
  }
}

void resolve_optimizer(v1::JobSpec& job) {
  job.set_optim(choose("optim", job.optim(),
                       {.supported = {"adamw", "adafactor"},
                        .aliases = {{"adamw_torch", "adamw"}, {"adamw_torch_fused", "adamw"}}}));
  if (!job.has_weight_decay()) job.set_weight_decay(0);
  require_not_negative("weight_decay", job.weight_decay());
  if (!job.has_max_grad_norm()) job.set_max_grad_norm(1);
  require_not_negative("max_grad_norm", job.max_grad_norm());
  if (!job.has_adam_beta1()) job.set_adam_beta1(kAdamBeta1);
  require_fraction("adam_beta1", job.adam_beta1());
  if (!job.has_adam_beta2()) job.set_adam_beta2(kAdamBeta2);
  require_fraction("adam_beta2", job.adam_beta2());
  // A weight with no gradient would be updated by 0/0 if epsilon were 0 in fp32.
  if (!job.has_adam_epsilon()) job.set_adam_epsilon(kAdamEpsilon);
  require_number("adam_epsilon", job.adam_epsilon(), job.adam_epsilon() >= 1e-30,
                 "a finite number, at least 1e-30");
  if (job.optim() != "adafactor") return;

  const char* changed = job.adam_beta1() != kAdamBeta1       ? "adam_beta1"
                        : job.adam_beta2() != kAdamBeta2     ? "adam_beta2"
                        : job.adam_epsilon() != kAdamEpsilon ? "adam_epsilon"
                                                             : nullptr;
  if (changed != nullptr) bad_input("{} is for adamw, but optim is adafactor", changed);
  if (job.shard_optimizer()) {
    bad_input(
        "shard_optimizer cannot be true with adafactor, which needs each gradient whole and has "
        "next to no state to divide");
  }
}

void resolve_numerics(v1::JobSpec& job) {
  if (!job.has_seed()) job.set_seed(42);
  if (job.seed() < 0) bad_input("seed must be 0 or more, not {}", job.seed());
  if (!job.has_shuffle()) job.set_shuffle(true);
  if (job.has_dropout()) {
    require_fraction("dropout", job.dropout());
    // Devices take the rate in fp32, where a number just below 1 is 1.
    require_fraction("dropout", static_cast<float>(job.dropout()));
  }
  job.set_precision(
      choose("precision", job.precision(), {.supported = {"auto", "fp32", "bf16", "fp16"}}));
}

void resolve_placement(v1::JobSpec& job) {
  if (job.run_name().size() > kMaxRunNameBytes) {
    bad_input("run_name has {} bytes, and the limit is {}", job.run_name().size(),
              kMaxRunNameBytes);
  }
  require_count("priority", job.priority(), -kMaxPriority, kMaxPriority);
  if (job.pool().empty()) job.clear_pool();
  if (job.has_pool()) require_pool_name(job.pool());
  if (job.has_max_devices()) require_count("max_devices", job.max_devices(), 1, kMaxRanks);
  if (job.has_data_parallel()) require_count("data_parallel", job.data_parallel(), 1, kMaxRanks);
  if (job.has_max_devices() && job.data_parallel() > job.max_devices()) {
    bad_input("data_parallel is {}, but max_devices is only {}", job.data_parallel(),
              job.max_devices());
  }
  if (job.has_micro_batch_tokens()) {
    require_count("micro_batch_tokens", job.micro_batch_tokens(), 1, 1 << 30);
  }
  if (job.has_tensor_parallel()) {
    require_count("tensor_parallel", job.tensor_parallel(), 1, kMaxRanks);
  }
}

}  // namespace

void require_pool_name(const std::string& name) {
  if (!is_plain_name(name) || name.size() > kMaxPoolNameBytes) {
    bad_input(
        "pool must be up to {} letters, digits, '_', '-' and '.', with no '.' first, not "
        "\"{:.80}\"",
        kMaxPoolNameBytes, name);
  }
}

v1::JobSpec resolve_job(v1::JobSpec job) {
  // A newer client's keys arrive as unknown fields, and ignoring one could change the result.
  if (!v1::JobSpec::GetReflection()->GetUnknownFields(job).empty()) {
    bad_input("the job has a key that berth {} does not know: upgrade it", BERTH_VERSION);
  }
  resolve_model(job);
  resolve_data(job);
  resolve_task_keys(job);
  resolve_schedule(job);
  resolve_cadence(job);
  resolve_optimizer(job);
  resolve_numerics(job);
  resolve_placement(job);
  return job;
}

}  // namespace berth
