#include "engine/job/job_file.h"

#include <fmt/format.h>
#include <strings.h>
#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <map>
#include <string_view>

#include "common/error.h"
#include "engine/data/text.h"
#include "engine/job/foreign_keys.h"
#include "engine/job/idle_keys.h"
#include "engine/job/resolve.h"
#include "engine/tasks/values.h"

namespace berth {
namespace {

using Field = google::protobuf::FieldDescriptor;

constexpr const char* kPerDeviceBatch = "per_device_train_batch_size";
constexpr const char* kAccumulation = "gradient_accumulation_steps";

const Field* field_of(const std::string& key) {
  return v1::JobSpec::descriptor()->FindFieldByName(key);
}

[[noreturn]] void refuse_value(const JobSetting& setting, std::string_view wanted) {
  bad_input("{}{} must be {}, not {:?}", setting.origin, setting.key, wanted, setting.values[0]);
}

// Reads all of the setting's value, which may have a plus sign and `_` between digits.
template <typename Number>
bool read_number(const JobSetting& setting, Number& number) {
  std::string digits = setting.values[0];
  std::erase(digits, '_');
  const std::string_view text = std::string_view(digits).substr(digits.starts_with('+') ? 1 : 0);
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end();
}

double real_value(const JobSetting& setting, std::string_view wanted = "a finite number") {
  double number = 0;
  if (!read_number(setting, number) || !std::isfinite(number)) refuse_value(setting, wanted);
  return number;
}

template <typename Integer>
Integer integer_value(const JobSetting& setting) {
  Integer integer = 0;
  if (read_number(setting, integer)) return integer;
  double number = 0;  // 1e4 and 32.0 are whole too.
  if (!read_number(setting, number) || number != std::floor(number)) {
    refuse_value(setting, "a whole number");
  }
  if (std::abs(number) >
      std::min(static_cast<double>(std::numeric_limits<Integer>::max()), 0x1p53)) {
    refuse_value(setting, "a smaller number");
  }
  return static_cast<Integer>(number);
}

bool boolean_value(const JobSetting& setting) {
  static constexpr std::pair<const char*, const char*> kSpellings[] = {
      {"true", "false"}, {"yes", "no"}, {"on", "off"}, {"1", "0"}};
  for (const auto& [yes, no] : kSpellings) {
    if (strcasecmp(setting.values[0].c_str(), yes) == 0) return true;
    if (strcasecmp(setting.values[0].c_str(), no) == 0) return false;
  }
  refuse_value(setting, "true or false");
}

void require_text(const JobSetting& setting, std::string_view value) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(value.data());
  if (value.find('\0') != std::string_view::npos ||
      utf8proc_decompose(bytes, std::ssize(value), nullptr, 0, UTF8PROC_STABLE) < 0) {
    bad_input("{}{} is not UTF-8 text: {:?}", setting.origin, setting.key, value);
  }
}

// A string's value, made absolute if it is a path. A model or a data set is a hub id unless it is a
// folder that exists or has a shape that no id has.
std::string string_value(const JobSetting& setting, const fs::path& base) {
  const std::string& value = setting.values[0];
  const bool is_path = setting.key.ends_with("_file") || setting.key.ends_with("_dir");
  const bool is_model =
      setting.key == "model" || setting.key == "base_model" || setting.key == "dataset_name";
  if (value.empty() || (!is_path && !is_model)) return value;

  const char* home = std::getenv("HOME");
  fs::path path =
      home != nullptr && value.starts_with("~/") ? fs::path(home) / value.substr(2) : base / value;
  std::error_code ignored;
  const bool shaped_like_path =
      value.find_first_of("/.~") == 0 || value.ends_with('/') || std::ranges::count(value, '/') > 1;
  if (!is_path && !shaped_like_path && !is_folder(path)) return value;

  // `..` after a symbolic link does not lead back, so only the file system can remove it.
  const bool climbs = std::find(path.begin(), path.end(), "..") != path.end();
  const fs::path real = climbs ? fs::weakly_canonical(path, ignored) : path.lexically_normal();
  if (!real.empty()) path = real;
  std::string absolute = path.has_filename() ? path : path.parent_path();
  require_text(setting, absolute);
  return absolute;
}

// For someone who gave a key several values, where there is a way to have them all.
std::string_view way_to_have_several(std::string_view key) {
  if (key == "label_column") {
    return ". For a column of 0 and 1 for each label, use label_columns with `task: multi-label`";
  }
  return "";
}

bool names_data_files(std::string_view key) {
  return key == "train_file" || key == "validation_file";
}

std::string data_paths_value(const JobSetting& setting, const fs::path& base) {
  std::vector<std::string> paths;
  for (const std::string& value : setting.values) {
    if (value.find(kPathSeparator) != std::string::npos ||
        (value.empty() && setting.values.size() > 1)) {
      bad_input("{}{} has a path that is empty or has a NUL", setting.origin, setting.key);
    }
    paths.push_back(
        string_value({.key = setting.key, .values = {value}, .origin = setting.origin}, base));
  }
  return fmt::format("{}", fmt::join(paths, std::string(1, kPathSeparator)));
}

// In one flag, numbers are parted by commas. No other list is, since a name may have one.
std::vector<std::string> listed_values(const JobSetting& setting, const Field& field) {
  if (setting.is_list || field.cpp_type() == Field::CPPTYPE_STRING) return setting.values;
  std::vector<std::string> values;
  for (const std::string& value : setting.values) {
    std::ranges::move(split_at(value, ","), std::back_inserter(values));
  }
  return values;
}

void apply_setting(const JobSetting& setting, const fs::path& base, v1::JobSpec& job) {
  const Field* field = field_of(setting.key);
  for (const std::string& value : setting.values) require_text(setting, value);

  const google::protobuf::Reflection& fields = *v1::JobSpec::GetReflection();
  fields.ClearField(&job, field);
  if (field->is_repeated()) {
    if (!setting.is_list && setting.values == std::vector<std::string>{""}) return;
    for (const std::string& value : listed_values(setting, *field)) {
      if (field->cpp_type() == Field::CPPTYPE_DOUBLE) {
        fields.AddDouble(
            &job, field,
            real_value({.key = setting.key, .values = {value}, .origin = setting.origin},
                       "numbers, as in [0, 5] in a job file, or 0,5 in a flag"));
      } else if (field->cpp_type() == Field::CPPTYPE_INT32) {
        fields.AddInt32(&job, field,
                        integer_value<int32_t>(
                            {.key = setting.key, .values = {value}, .origin = setting.origin}));
      } else {
        fields.AddString(&job, field, value);
      }
    }
    return;
  }
  if (names_data_files(setting.key) && !setting.values.empty()) {
    return fields.SetString(&job, field, data_paths_value(setting, base));
  }
  if (setting.is_list) {
    bad_input("{}{} takes one value, not a list{}", setting.origin, setting.key,
              way_to_have_several(setting.key));
  }
  if (setting.values.empty()) return;
  switch (field->cpp_type()) {
    case Field::CPPTYPE_STRING:
      return fields.SetString(&job, field, string_value(setting, base));
    case Field::CPPTYPE_BOOL:
      return fields.SetBool(&job, field, boolean_value(setting));
    case Field::CPPTYPE_INT32:
      return fields.SetInt32(&job, field, integer_value<int32_t>(setting));
    case Field::CPPTYPE_INT64:
      return fields.SetInt64(&job, field, integer_value<int64_t>(setting));
    case Field::CPPTYPE_DOUBLE:
      return fields.SetDouble(&job, field, real_value(setting));
    default:
      fail(ErrorKind::kInternal, "the job key {} has a type that cannot be read", setting.key);
  }
}

// Gives the setting the name that JobSpec has for it.
JobSetting respelled(JobSetting setting) {
  std::ranges::replace(setting.key, '-', '_');
  if (const auto synonym = key_synonyms().find(setting.key); synonym != key_synonyms().end()) {
    setting.origin += setting.key + ": ";
    setting.key = synonym->second;
  }
  return setting;
}

std::vector<JobSetting> file_settings(const fs::path& file) {
  std::vector<JobSetting> settings = read_job_settings(file);
  std::map<std::string, int> counts;
  for (JobSetting& setting : settings) {
    setting = respelled(std::move(setting));
    if (++counts[setting.key] > 1) {
      bad_input("{}{:.100?} is given twice", setting.origin, setting.key);
    }
  }
  return settings;
}

// However they spell it: 1e-3 is 0.001, and ./a.csv is a.csv.
bool have_same_value(const JobSetting& one, const JobSetting& other) {
  const auto value_of = [](const JobSetting& setting) {
    v1::JobSpec job;
    apply_setting(setting, fs::current_path(), job);
    return job.SerializeAsString();
  };
  return value_of(one) == value_of(other);
}

// A list's flags gather into one setting. Any other may be repeated only with the same value.
std::vector<JobSetting> flag_settings(const JobFlags& flags) {
  std::vector<JobSetting> settings;
  for (const auto& [name, value] : flags) {
    JobSetting setting = respelled({.key = name, .values = {value}});
    const Field* field = field_of(setting.key);
    const auto earlier = std::ranges::find(settings, setting.key, &JobSetting::key);
    if (earlier == settings.end() || field == nullptr) {
      settings.push_back(std::move(setting));
    } else if (!field->is_repeated() && have_same_value(*earlier, setting)) {
      continue;
    } else if (field->is_repeated() || names_data_files(setting.key)) {
      earlier->values.push_back(value);
    } else {
      bad_input("{}--{} takes one value, but is given both {:.200?} and {:.200?}{}", setting.origin,
                setting.key, earlier->values[0], value, way_to_have_several(setting.key));
    }
  }
  return settings;
}

// Trainer's two batch keys would make the result depend on the number of devices.
std::string batch_size_advice(const std::vector<JobSetting>& settings) {
  std::map<std::string, int64_t> factors = {{kPerDeviceBatch, 8}, {kAccumulation, 1}};
  // With no per-device size, batch_size is evidently what is being accumulated.
  const bool per_device = std::ranges::count(settings, kPerDeviceBatch, &JobSetting::key) > 0;
  for (const JobSetting& setting : settings) {
    const std::string key =
        setting.key == "batch_size" && !per_device ? kPerDeviceBatch : setting.key;
    if (!setting.values.empty() && factors.contains(key)) {
      factors[key] = integer_value<int32_t>(setting);
    }
  }
  return fmt::format(
      "is not a key, since berth splits each batch to fit the devices. Write `batch_size: {}` "
      "({} per device x {} accumulated), times the number of devices if you used several",
      factors[kPerDeviceBatch] * factors[kAccumulation], factors[kPerDeviceBatch],
      factors[kAccumulation]);
}

// A job brought from Trainer has many, so they are all reported at once.
void refuse_unknown_keys(const std::vector<JobSetting>& settings) {
  constexpr size_t kMostListed = 40;
  std::vector<std::string> lines;
  size_t count = 0;
  for (const JobSetting& setting : settings) {
    if (field_of(setting.key) != nullptr || ++count > kMostListed) continue;
    const bool sizes_batches = setting.key == kPerDeviceBatch || setting.key == kAccumulation;
    lines.push_back(setting.origin + (sizes_batches
                                          ? setting.key + " " + batch_size_advice(settings)
                                          : describe_unknown_key(setting.key)));
  }
  if (count == 0) return;
  if (count == 1) bad_input("{}", lines.front());
  if (count > kMostListed) lines.push_back(fmt::format("and {} more", count - kMostListed));
  bad_input("the job has {} keys to change:\n{}", count, fmt::join(lines, "\n"));
}

}  // namespace

JobDraft::JobDraft(const fs::path& file, const JobFlags& flags) {
  if (!file.empty()) from_file_ = file_settings(file);
  from_flags_ = flag_settings(flags);
  std::vector<JobSetting> all = from_file_;
  all.insert(all.end(), from_flags_.begin(), from_flags_.end());
  refuse_unknown_keys(all);
  for (const JobSetting& setting : from_file_) {
    apply_setting(setting, fs::absolute(file).parent_path(), written_);
  }
  for (const JobSetting& setting : from_flags_) {
    apply_setting(setting, fs::current_path(), written_);
  }
}

v1::JobSpec JobDraft::resolve() const {
  if (!written_.dataset_name().empty() && !written_.train_file().empty()) {
    bad_input("{}dataset_name takes the place of train_file; give only one",
              origin_of("dataset_name"));
  }
  v1::JobSpec job = written_;
  for (const IdleKey& idle : idle_keys(resolve_naming_lines(written_))) {
    const bool is_overridden =
        !is_flag(idle.key) &&
        std::ranges::any_of(idle.causes, [&](std::string_view cause) { return is_flag(cause); });
    if (!is_overridden) bad_input("{}{}", origin_of(idle.key), idle.message);
    v1::JobSpec::GetReflection()->ClearField(&job, field_of(idle.key));
  }
  return resolve_naming_lines(job);
}

v1::JobSpec JobDraft::resolve(const Migration& migration) const {
  v1::JobSpec job = written_;
  job.MergeFrom(migration.keys);
  return resolve_naming_lines(job);
}

v1::JobSpec JobDraft::resolve_naming_lines(const v1::JobSpec& job) const {
  try {
    return resolve_job(job);
  } catch (const BadKey& error) {
    const std::string origin = origin_of(error.key());
    if (origin.empty()) throw;
    bad_input("{}{}", origin, error.what());
  }
}

std::string JobDraft::origin_of(std::string_view key) const {
  const std::vector<JobSetting>& settings = is_flag(key) ? from_flags_ : from_file_;
  const auto setting = std::ranges::find(settings, key, &JobSetting::key);
  return setting == settings.end() ? "" : setting->origin;
}

bool JobDraft::is_flag(std::string_view key) const {
  return std::ranges::count(from_flags_, key, &JobSetting::key) > 0;
}

}  // namespace berth
