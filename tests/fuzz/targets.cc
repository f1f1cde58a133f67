#include "tests/fuzz/targets.h"

#include <algorithm>
#include <sstream>
#include <string>
#include <vector>

#include "common/error.h"
#include "common/sha256.h"
#include "common/units.h"
#include "engine/data/token_file.h"
#include "engine/devices/devices.h"
#include "engine/hf/adapter_folder.h"
#include "engine/hf/folder.h"
#include "engine/hf/safetensors.h"
#include "engine/hf/sentence_folder.h"
#include "engine/hf/torch_file.h"
#include "engine/job/job_file.h"
#include "engine/job/record.h"
#include "engine/job/resolve.h"
#include "engine/models/config.h"
#include "engine/tasks/tokenize.h"
#include "engine/tokenizer/tokenizer.h"
#include "engine/train/checkpoint/manifest.h"

namespace berth {
namespace {

void require(bool holds, std::string_view what) {
  if (!holds) fail(ErrorKind::kInternal, "it does not hold that {}", what);
}

// An input that stands for several files has "==> NAME <==" on a line before each, as `tail -v`
// prints them. This writes those of `names` that it has.
void unpack(std::string_view input, std::span<const char* const> names, const fs::path& folder) {
  for (const char* name : names) {
    const std::string heading = fmt::format("==> {} <==\n", name);
    const size_t at = input.find(heading);
    if (at == std::string_view::npos) continue;
    const std::string_view rest = input.substr(at + heading.size());
    fs::create_directories((folder / name).parent_path());
    write_file(folder / name, rest.substr(0, rest.find("\n==> ")));
  }
}

// The first line has job keys, as in "task=regression header=false". The rest is the file.
void fuzz_data(std::string_view input, const fs::path& folder) {
  const std::string_view keys = input.substr(0, input.find('\n'));
  JobFlags flags = {{"model", "owner/name"}, {"train_file", "train"}};
  std::istringstream words{std::string(keys)};
  for (std::string word; words >> word;) {
    flags.emplace_back(word.substr(0, word.find('=')), word.substr(word.find('=') + 1));
  }
  flags.emplace_back("max_length", "16");
  const v1::JobSpec job = read_job({}, flags);

  JobFiles files{.model_dir = folder, .train_file = folder / "rows"};
  if (job.has_validation_file()) files.validation_file = files.train_file;
  write_file(files.train_file, input.substr(std::min(keys.size() + 1, input.size())));
  write_file(folder / "vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nb\n##a\n");
  const v1::DataSummary summary =
      tokenize_data(job, files, {.vocab_size = 8, .type_vocab_size = 2}, folder);

  const TokenFile tokens(folder / kTrainTokens);
  require(tokens.rows() == summary.train_rows(), "the summary counts the rows");
  for (int64_t i = 0; i < tokens.rows(); ++i) {
    const Example row = tokens.row(i);
    require(row.class_id >= 0 && row.class_id < std::max(1, summary.labels_size()),
            "a row's class is one of the labels");
  }
}

// With the model folder's other settings, which share their files with the tokenizer.
void fuzz_tokenizer(std::string_view input, const fs::path& folder) {
  unpack(input, kTokenizerFiles, folder);
  unpack(input, kSentenceFiles, folder);
  unpack(input, std::array{kConfigFile, kWeightsEntries[1]}, folder);
  if (fs::exists(folder / kConfigFile)) parse_model_config(read_file(folder / kConfigFile));
  read_sentence_settings(folder);
  weight_files(folder);

  const Tokenizer tokenizer = Tokenizer::load(folder, "owner/name");
  // The end of the input is likely to hold some of its own tokens.
  const std::string text(input.substr(input.size() - std::min<size_t>(input.size(), 200)));
  const std::string usual = "Unable  aab\tCafé 中 ﬁe\u0301 12 [MASK] <mask>!";
  const int32_t room = tokenizer.frame_length(/*pair=*/true) + 9;
  const Encoding row = tokenizer.encode_with_offsets(text, usual, room);
  require(std::ssize(row.ids) <= room, "a pair is cut to fit");
  require(row.ids == tokenizer.encode(text, usual, room).ids, "offsets do not change the ids");
  require(row.offsets.size() == row.ids.size(), "each token has offsets");
  for (const auto& [begin, end] : row.offsets) {
    require(0 <= begin && begin <= end && end <= std::max(std::ssize(text), std::ssize(usual)),
            "offsets lie within the text");
  }
  require(std::ssize(tokenizer.encode_words(std::vector{usual, text}, room).ids) <= room,
          "words are cut to fit");
}

void fuzz_adapter(std::string_view input, const fs::path& folder) {
  unpack(input, std::array{kAdapterFile, kAdapterJobFile}, folder);
  for (const auto& [name, digest] : base_digests(folder)) {
    require(is_plain_name(name) && is_sha256(digest),
            "a base's file and digest are safe in a path");
  }
  const AdapterConfig config = read_adapter_config(folder);
  v1::JobSpec job;
  job.set_model("owner/name");
  job.set_lora_r(config.rank);
  job.set_lora_alpha(config.plain_alpha());
  job.set_lora_dropout(config.dropout);
  try {
    resolve_job(job);
  } catch (const Error& error) {
    require(false, fmt::format("a job can take an adapter's settings: {}", error.what()));
  }
}

// Reads each tensor whose shape a small model could ask for.
template <typename Reader>
void fuzz_weights(std::string_view input, const fs::path& folder) {
  write_file(folder / "weights", input);
  const Reader reader(folder / "weights");
  for (const auto& [name, entry] : reader.entries()) {
    const std::vector<int64_t>& shape = entry.shape;
    require(
        entry.offset >= 0 && entry.bytes >= 0 && entry.offset + entry.bytes <= std::ssize(input),
        "a tensor lies within the file");
    const auto small = [](int64_t size) { return size > 0 && size <= 256; };
    if (shape.empty() || shape.size() > 2 || !std::ranges::all_of(shape, small)) continue;
    reader.expect(entry, shape);
    std::vector<float> values(shape[0] * (shape.size() == 2 ? shape[1] : 1));
    const size_t cut = values.size() / 3;
    reader.read(entry, static_cast<int64_t>(cut), std::span(values).subspan(cut));
  }
  reader.verify();
}

// The manifest gets the right hash, which no mutation would hit on.
void fuzz_checkpoint(std::string_view input, const fs::path& folder) {
  write_file(folder / kManifestFile, input);
  write_file(folder / kManifestHashFile,
             fmt::format("{}  {}\n", Sha256().update(input).finish(), kManifestFile));
  write_file(folder / kConfigFile, "");
  const Checkpoint checkpoint = read_manifest(folder, /*step=*/4);
  find_damage(checkpoint);
  if (checkpoint.damage.empty()) record_differences(checkpoint.job, job_record({}, {}));
}

void fuzz_devices(std::string_view input, const fs::path& /*folder*/) {
  const auto two_gpus = [] {
    return FoundGpus{.gpus = {{.index = 0, .name = "T4", .free_bytes = 15 * kGiB},
                              {.index = 1, .name = "T4", .free_bytes = kMiB}}};
  };
  const Machine machine{.host = {.memory_bytes = 8 * kGiB, .cores = 4},
                        .find_gpus = two_gpus,
                        .rates = [](const v1::Device&) { return v1::Rates(); },
                        .prove = nullptr};
  for (const DeviceUse use : {DeviceUse::kPlan, DeviceUse::kRun}) {
    const DeviceList list = parse_devices(input, use, machine);
    require(!list.devices.empty() && std::ssize(list.devices) <= kMaxDevices,
            "the devices are within the limit");
    for (const v1::Device& device : list.devices) {
      require(device.limit_bytes() >= 0, "no arena is negative");
    }
  }
}

void fuzz_job(std::string_view input, const fs::path& folder) {
  write_file(folder / "job.yaml", input);
  const v1::JobSpec job = read_job(folder / "job.yaml", {});
  require(resolve_job(job).SerializeAsString() == job.SerializeAsString(),
          "resolving a job again changes nothing");
}

}  // namespace

const std::map<std::string_view, FuzzTarget>& fuzz_targets() {
  static const std::map<std::string_view, FuzzTarget> kTargets = {
      {"adapter", fuzz_adapter},
      {"bin", fuzz_weights<TorchReader>},
      {"checkpoint", fuzz_checkpoint},
      {"data", fuzz_data},
      {"devices", fuzz_devices},
      {"job", fuzz_job},
      {"safetensors", fuzz_weights<SafetensorsReader>},
      {"tokenizer", fuzz_tokenizer}};
  return kTargets;
}

}  // namespace berth
