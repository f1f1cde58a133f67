#include "engine/train/checkpoint/manifest.h"

#include <google/protobuf/util/json_util.h>

#include <climits>

#include "common/error.h"
#include "common/json_limits.h"
#include "common/sha256.h"
#include "common/units.h"
#include "engine/job/json.h"

namespace berth {
namespace {

using nlohmann::ordered_json;

// Adding a key or a file that an older berth may ignore does not change it.
constexpr int kCheckpointFormatVersion = 1;
// A plan for 4,096 devices takes about 5 MiB.
constexpr uintmax_t kMaxManifestBytes = 64 * kMiB;

// As `sha256sum --check` reads it.
std::string manifest_hash_line(std::string_view manifest) {
  return fmt::format("{}  {}\n", Sha256().update(manifest).finish(), kManifestFile);
}

// Damage is thrown as kSystem, as are the disk's own read errors. A file that may not be opened is
// kBadInput instead: it could be sound, so it is not to be passed over.
template <typename Check>
std::string damage_found_by(const Check& check) {
  try {
    check();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kSystem) throw;
    return error.what();
  } catch (const ordered_json::exception&) {
    return fmt::format("{} is malformed", kManifestFile);
  }
  return "";
}

uintmax_t size_of_member(const fs::path& folder, const std::string& name) {
  if (!fs::is_regular_file(folder / name)) fail(ErrorKind::kSystem, "{} is missing", name);
  return fs::file_size(folder / name);
}

std::string read_member(const fs::path& folder, const std::string& name) {
  if (size_of_member(folder, name) > kMaxManifestBytes) {
    fail(ErrorKind::kSystem, "{} is over {}", name, format_bytes(kMaxManifestBytes));
  }
  return read_file(folder / name);
}

int64_t count_at(const ordered_json& object, const char* key) {
  return static_cast<int64_t>(json_count(object.at(key)));
}

Checkpoint parse_manifest(const fs::path& folder, int64_t step) {
  const std::string text = read_member(folder, kManifestFile);
  if (const std::string excess = json_excess(text); !excess.empty()) {
    fail(ErrorKind::kSystem, "{} {}", kManifestFile, excess);
  }
  const ordered_json manifest = ordered_json::parse(text);
  // This comes before the hash, which a later format may keep in another way.
  const int64_t version = count_at(manifest, "format_version");
  if (version > kCheckpointFormatVersion) {
    bad_input(
        "{} is a checkpoint of format {}, and berth {} reads only up to format {}; upgrade "
        "berth, or move that folder away",
        folder.string(), version, BERTH_VERSION, kCheckpointFormatVersion);
  }
  if (read_member(folder, kManifestHashFile) != manifest_hash_line(text)) {
    fail(ErrorKind::kSystem, "{} does not match {}", kManifestFile, kManifestHashFile);
  }

  Checkpoint checkpoint{.folder = folder,
                        .step = count_at(manifest, "step"),
                        .total_steps = count_at(manifest, "total_steps"),
                        .job = manifest.at("job").dump(),
                        .totals = manifest.at("totals").dump()};
  checkpoint.berth_version = manifest.value("berth_version", "");
  if (checkpoint.step != step) fail(ErrorKind::kSystem, "it holds step {}", checkpoint.step);
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  if (!JsonStringToMessage(manifest.at("plan").dump(), &checkpoint.plan, options).ok()) {
    fail(ErrorKind::kSystem, "the plan in {} is malformed", kManifestFile);
  }
  if (const auto scale = manifest.find("loss_scale"); scale != manifest.end()) {
    checkpoint.loss_scale = {scale->at("value").get<float>(),
                             static_cast<int32_t>(count_at(*scale, "steps_held"))};
  }
  for (const auto& file : manifest.at("files").items()) {
    if (file.key().size() > NAME_MAX) fail(ErrorKind::kSystem, "{} is malformed", kManifestFile);
    checkpoint.files.push_back({.name = fs::path(file.key()).filename(),
                                .bytes = count_at(file.value(), "bytes"),
                                .sha256 = file.value().at("sha256").get<std::string>()});
  }
  return checkpoint;
}

}  // namespace

void write_manifest(const Checkpoint& checkpoint) {
  ordered_json files = ordered_json::object();
  for (const CheckpointFile& file : checkpoint.files) {
    files[file.name] = {{"bytes", file.bytes}, {"sha256", file.sha256}};
  }
  ordered_json manifest = {{"format_version", kCheckpointFormatVersion},
                           {"berth_version", BERTH_VERSION},
                           {"step", checkpoint.step},
                           {"total_steps", checkpoint.total_steps},
                           {"files", files},
                           {"totals", ordered_json::parse(checkpoint.totals)},
                           {"job", ordered_json::parse(checkpoint.job)},
                           {"plan", to_json(checkpoint.plan)}};
  if (const auto& scale = checkpoint.loss_scale) {
    manifest["loss_scale"] = {{"value", scale->value}, {"steps_held", scale->steps_held}};
  }
  const std::string text = manifest.dump(2) + "\n";
  write_and_sync(checkpoint.folder / kManifestFile, text);
  write_and_sync(checkpoint.folder / kManifestHashFile, manifest_hash_line(text));
}

Checkpoint read_manifest(const fs::path& folder, int64_t step) {
  Checkpoint checkpoint{.folder = folder, .step = step};
  const std::string damage = damage_found_by([&] { checkpoint = parse_manifest(folder, step); });
  checkpoint.damage = damage;
  return checkpoint;
}

std::string find_damage(const Checkpoint& checkpoint) {
  if (!checkpoint.damage.empty()) return checkpoint.damage;
  return damage_found_by([&] {
    for (const CheckpointFile& file : checkpoint.files) {
      const auto bytes = static_cast<int64_t>(size_of_member(checkpoint.folder, file.name));
      if (bytes != file.bytes) {
        fail(ErrorKind::kSystem, "{} has {} bytes instead of {}", file.name, bytes, file.bytes);
      }
      if (sha256_of_file(checkpoint.folder / file.name) != file.sha256) {
        fail(ErrorKind::kSystem, "{} does not match its SHA-256", file.name);
      }
    }
  });
}

}  // namespace berth
