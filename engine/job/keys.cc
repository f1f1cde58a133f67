#include "engine/job/keys.h"

#include <google/protobuf/text_format.h>

#include <cmath>
#include <ranges>

#include "engine/tasks/values.h"

namespace berth {
namespace {

using google::protobuf::TextFormat;
using Field = google::protobuf::FieldDescriptor;

void set_default(const JobKey& key, v1::JobSpec& job) {
  if (!TextFormat::ParseFieldValueFromString(key.options->default_(), key.field, &job)) {
    fail(ErrorKind::kInternal, "the default of {} is not of its type", key.name);
  }
}

Choices choices_of(const v1::KeyOptions& key) {
  Choices choices{.planned = split_list(key.unsupported())};
  for (const std::string_view choice : split_list(key.choices())) {
    const std::vector<std::string_view> spellings = split_list(choice, '|');
    choices.supported.push_back(spellings[0]);
    for (const std::string_view word : spellings) choices.aliases.emplace_back(word, spellings[0]);
  }
  return choices;
}

bool is_in_range(const v1::KeyOptions& key, double x) {
  constexpr double kMaxSteps = 1e12;
  if (key.steps() && x == 0) return key.default_() == "0";
  if (key.steps()) return x > 0 && x <= kMaxSteps && (x < 1 || x == std::floor(x));
  return std::isfinite(x) && (!key.has_min() || x >= key.min()) &&
         (!key.has_max() || x <= key.max()) && (!key.has_above() || x > key.above()) &&
         (!key.has_below() || x < key.below());
}

std::string describe_range(const v1::KeyOptions& key, bool is_real) {
  if (!key.must_be().empty()) return key.must_be();
  if (key.steps()) return "a whole number of steps, or a share of all steps between 0 and 1";
  if (key.has_min() && key.has_max()) return fmt::format("from {} to {}", key.min(), key.max());
  const std::string lower =
      key.has_min() ? fmt::format("at least {}", key.min()) : fmt::format("above {}", key.above());
  if (key.has_max()) return fmt::format("{} and at most {}", lower, key.max());
  if (key.has_below()) return fmt::format("{} and below {}", lower, key.below());
  if (key.has_above()) return "a finite number " + lower;
  return fmt::format("{}{} or more", is_real ? "a finite number, " : "", key.min());
}

// Every range has a lower end. A number without one is for a task to check.
template <typename Number>
void require_range(const JobKey& key, Number value) {
  const v1::KeyOptions& options = *key.options;
  const bool has_range = options.has_min() || options.has_above() || options.steps();
  if (!has_range || is_in_range(options, static_cast<double>(value))) return;
  bad_key(key.name, "must be {}, not {}", describe_range(options, std::floating_point<Number>),
          value);
}

}  // namespace

std::vector<JobKey> job_keys() {
  std::vector<JobKey> keys;
  for (int i = 0; i < v1::JobSpec::descriptor()->field_count(); ++i) {
    const Field& field = *v1::JobSpec::descriptor()->field(i);
    keys.push_back({field.name(), field.cpp_type() == Field::CPPTYPE_BOOL, &field,
                    &field.options().GetExtension(v1::key)});
  }
  return keys;
}

const v1::JobSpec& default_job() {
  static const v1::JobSpec kDefaults = [] {
    v1::JobSpec job;
    for (const JobKey& key : job_keys()) {
      if (key.options->has_default_()) set_default(key, job);
    }
    return job;
  }();
  return kDefaults;
}

void apply_key_options(v1::JobSpec& job) {
  const google::protobuf::Reflection& fields = *v1::JobSpec::GetReflection();
  for (const JobKey& key : job_keys()) {
    const Field* field = key.field;
    if (field->is_repeated()) continue;
    if (field->cpp_type() == Field::CPPTYPE_STRING) {
      const std::string value = fields.GetString(job, field);
      if (value.empty()) fields.ClearField(&job, field);
      if (key.options->choices().empty()) continue;
      const Choices choices = choices_of(*key.options);
      const std::string chosen = choose(key.name, value, choices);
      fields.SetString(&job, field, chosen);
      if (key.options->stays_unset() && chosen == choices.supported[0]) {
        fields.ClearField(&job, field);
      }
    } else if (!fields.HasField(job, field)) {
      if (key.options->has_default_() && !key.options->stays_unset()) set_default(key, job);
    } else if (field->cpp_type() == Field::CPPTYPE_DOUBLE) {
      require_range(key, fields.GetDouble(job, field));
    } else if (field->cpp_type() == Field::CPPTYPE_INT32) {
      require_range(key, fields.GetInt32(job, field));
    } else if (field->cpp_type() == Field::CPPTYPE_INT64) {
      require_range(key, fields.GetInt64(job, field));
    }
  }
}

std::vector<std::string_view> split_list(std::string_view list, char separator) {
  std::vector<std::string_view> words;
  for (const auto word : std::views::split(list, separator)) {
    words.emplace_back(word.begin(), word.end());
  }
  return words;
}

}  // namespace berth
