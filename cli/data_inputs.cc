#include "cli/data_inputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "cli/terminal.h"
#include "common/glob.h"
#include "common/job_data.h"
#include "common/text.h"
#include "common/units.h"
#include "engine/data/class_folders.h"
#include "engine/data/collection_files.h"
#include "engine/data/text.h"
#include "engine/hf/hub/dataset.h"
#include "engine/job/job_file.h"
#include "engine/job/keys.h"
#include "engine/tokenizer/characters.h"

namespace berth {
namespace {

// The training rows, or the others.
struct DataRole {
  std::string name;
  std::string key;  // For messages.
  CollectionUse use;
  fs::path& file;
  std::vector<DataPart>& parts;
};

class DataLocator {
 public:
  DataLocator(LocalJob& job, v1::Purpose purpose)
      : job_(job),
        spec_(job.spec),
        trains_(purpose == v1::PURPOSE_TRAIN),
        train_{"train", "train_file", CollectionUse::kTrain, job.files.train_file,
               job.files.train_parts},
        validation_{"validation", trains_ ? "validation_file" : "the file",
                    trains_                       ? CollectionUse::kValidate
                    : purpose == v1::PURPOSE_MINE ? CollectionUse::kTrain
                                                  : CollectionUse::kTest,
                    job.files.validation_file, job.files.validation_parts} {}

  void locate() {
    if (spec_.has_train_file()) spec_.set_train_file(take_paths(train_, spec_.train_file()));
    if (spec_.has_validation_file()) {
      spec_.set_validation_file(take_paths(validation_, spec_.validation_file()));
    }
    if (spec_.has_dataset_name()) take_dataset();
    // What has been gathered is text already.
    if (gathered_ == files_) spec_.clear_encoding();
  }

 private:
  fs::path new_file(const std::string& name) {
    return job_.temporary.emplace_back(std::make_shared<TempDir>())->path() / name;
  }

  // Returns one name for them all.
  std::string take_parts(const DataRole& role, std::vector<DataPart> parts) {
    require_few_enough(role, parts.size());
    std::set<fs::path> seen;
    for (const DataPart& part : parts) {
      if (!is_utf8(part.name)) {
        bad_input("the name of {} is not UTF-8", printable(part.name));
      }
      if (!seen.insert(fs::absolute(part.path).lexically_normal()).second) {
        bad_input("{} has {} twice", role.key, part.name);
      }
    }
    files_ += parts.size();
    role.file = parts.front().path;
    if (parts.size() == 1) return parts.front().name;
    role.parts = std::move(parts);
    std::string name = fmt::format("{} {} {}", role.parts.front().name,
                                   role.parts.size() == 2 ? "and" : "to", role.parts.back().name);
    print_message(fmt::format("Reading {} files as one: {}.", role.parts.size(), printable(name)));
    return name;
  }

  static void require_few_enough(const DataRole& role, size_t files) {
    if (files <= kMostDataParts) return;
    bad_input("{} is {} files, and the limit is {}; join them into fewer", role.key,
              format_count(static_cast<int64_t>(files)), kMostDataParts);
  }

  std::string take_paths(const DataRole& role, const std::string& written) {
    const std::vector<std::string_view> paths = split_list(written, kPathSeparator);
    std::vector<DataPart> parts;
    for (const std::string_view path : paths) {
      std::ranges::move(expand(role, std::string(path)), std::back_inserter(parts));
    }
    if (parts.size() == 1)
      job_.files.companion_files.merge(collection_files(parts[0].path, role.name));
    return take_parts(role, std::move(parts));
  }

  std::vector<DataPart> expand(const DataRole& role, const std::string& path) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (error && has_wildcard(path)) return files_matching(role, path);
    if (error) bad_input("cannot read {} {}: {}", role.key, path, error.message());
    if (fs::is_directory(status)) return files_in_folder(role, path);
    if (path != kStandardInput && fs::is_regular_file(status)) return {{path, path}};
    // It is read more than once, which a pipe does not allow; and to resume, later again.
    if (trains_) bad_input("{} {} is not a regular file", role.key, path);
    const fs::path copy = new_file("rows");
    copy_stream(path, copy);
    return {{copy, path == kStandardInput ? "standard input" : path}};
  }

  static void copy_stream(const fs::path& from, const fs::path& to) {
    File copy = File::create(to);
    if (from != kStandardInput) return read_in_pieces(from, [&](auto piece) { copy.write(piece); });
    // Opening its path afresh would fail for a socket, and rewind a file.
    std::string piece(64 * kKiB, '\0');
    while (const size_t count = std::fread(piece.data(), 1, piece.size(), stdin)) {
      copy.write(piece.data(), count);
    }
    if (std::ferror(stdin) != 0) fail(ErrorKind::kSystem, "cannot read standard input");
  }

  static std::vector<DataPart> files_matching(const DataRole& role, const std::string& pattern) {
    std::vector<DataPart> parts;
    for (const fs::path& file : expand_glob(pattern)) parts.push_back({file, file});
    if (parts.empty()) bad_input("no file matches {} {}", role.key, pattern);
    return parts;
  }

  std::vector<DataPart> files_in_folder(const DataRole& role, const fs::path& folder) {
    if (const fs::path judgements = judgements_in(folder, role.use); judgements != folder) {
      print_message(fmt::format("Reading the judgements in {}.", printable(judgements.string())));
      return {{judgements, judgements}};
    }
    const std::vector<std::string> files = files_in_data_folder(folder);
    const bool has_classes = has_class_folders(folder) && !is_of_running_text();
    const SplitPatterns splits = infer_splits(files);
    // A class's texts may be named anything.
    const auto is_of_folders = [](const auto& split) { return split.second[0].ends_with("/**/*"); };
    if (splits.size() > 1 && (!has_classes || std::ranges::all_of(splits, is_of_folders))) {
      bad_input(
          "{0} {1} has several splits, such as {2} and {3}, which would be read as one. Give one's "
          "files or folder, or set `dataset_name: {1}` in its place",
          role.key, folder.string(), splits.rbegin()->first, splits.begin()->first);
    }
    if (has_classes) return {gather(folder)};
    std::vector<DataPart> parts;
    for (const std::string& file : files_of_split(files, {"**"})) {
      if (is_about_data(file)) continue;
      parts.push_back({folder / file, folder / file});
    }
    if (parts.empty())
      bad_input("{} {} is a folder with no data file in it", role.key, folder.string());
    const auto is_other_data = [&](const std::string& file) {
      const std::string kind = kind_of_data_file(file);
      return !kind.empty() && !is_about_data(file) && kind != kind_of_data_file(parts[0].name) &&
             !files_of_split({file}, {"**"}).empty();
    };
    if (const auto other = std::ranges::find_if(files, is_other_data); other != files.end()) {
      bad_input(
          "{} {} has files of several kinds, such as {} and {}. Give those to read as a glob, "
          "such as *{}, or as a list",
          role.key, folder.string(), parts[0].path.filename().string(), *other,
          parts[0].path.extension().string());
    }
    refuse_copies(parts);
    if (const fs::path first = parts[0].path.lexically_relative(folder).parent_path();
        first.string().find('=') != std::string::npos) {
      print_message(fmt::format("A folder's name, such as {}, is not read as a column.",
                                printable(first.string())));
    }
    return parts;
  }

  static bool is_about_data(const fs::path& file) {
    const std::string name = fold_case(file.stem().string());
    return name.starts_with("readme") || name.starts_with("licen") || name == "copying";
  }

  // Such as rows.csv.bak or rows.csv.gz beside rows.csv, which nobody has asked for by name.
  static void refuse_copies(const std::vector<DataPart>& parts) {
    std::set<fs::path> paths;
    for (const DataPart& part : parts) paths.insert(part.path);
    for (const DataPart& part : parts) {
      if (!paths.contains(fs::path(part.path).replace_extension())) continue;
      bad_input(
          "{} may be a copy of the file beside it. Move it, or give the files as a glob or a list",
          part.name);
    }
  }

  bool is_of_running_text() const {
    return spec_.task().ends_with("-lm") || spec_.task() == "token-classification";
  }

  DataPart gather(const fs::path& folder) {
    const fs::path rows = new_file("rows.jsonl");
    gather_class_folders(folder, spec_.encoding(), rows);
    ++gathered_;
    print_message(
        fmt::format("Reading each file in the folders of {} as a row, labelled by its folder.",
                    printable(folder.string())));
    return {rows, folder.has_filename() ? folder.string() + "/" : folder.string()};
  }

  void take_dataset() {
    TransferView view("Downloading");
    const DownloadProgress progress = std::bind_front(&TransferView::show, &view);
    const RetryPause pause = std::bind_front(&TransferView::pause, &view);
    Dataset dataset({spec_.dataset_name(), spec_.dataset_config_name(), spec_.dataset_revision()},
                    progress, pause);
    if (!dataset.outage().empty()) {
      view.say(fmt::format("Using the cache's copy of {}, of commit {}, since {}.",
                           spec_.dataset_name(), dataset.commit(), dataset.outage()));
    }
    if (!dataset.commit().empty()) spec_.set_dataset_revision(dataset.commit());
    settle_splits(dataset.splits());
    // Before a long download.
    if (spec_.has_validation_split_name()) dataset.files_of(spec_.validation_split_name());
    if (trains_) spec_.set_train_file(take_split(train_, dataset, spec_.train_split_name()));
    if (spec_.has_validation_split_name()) {
      spec_.set_validation_file(take_split(validation_, dataset, spec_.validation_split_name()));
    }
  }

  void settle_splits(const std::vector<std::string>& splits) {
    const auto has = [&](const char* name) { return std::ranges::count(splits, name) > 0; };
    if (trains_ && !spec_.has_train_split_name()) spec_.set_train_split_name("train");
    const bool has_other_rows = spec_.has_validation_file() || spec_.has_validation_split();
    if (has_other_rows && (spec_.has_validation_split_name() || !trains_)) {
      bad_input(
          "{}; give only one",
          trains_ ? "validation_split_name takes the place of validation_file and validation_split"
                  : "--dataset_name takes the place of FILE");
    }
    if (has_other_rows || spec_.has_validation_split_name()) return;
    if (!trains_) {
      spec_.set_validation_split_name(splits.size() == 1                  ? splits[0]
                                      : has("test") || !has("validation") ? "test"
                                                                          : "validation");
    } else if (has("validation") && spec_.train_split_name() != "validation") {
      spec_.set_validation_split_name("validation");
    } else {
      print_message(
          fmt::format("{} has no validation split, so nothing is scored. Set validation_split to "
                      "hold rows out, or validation_split_name to one of {}.",
                      printable(spec_.dataset_name()), excerpts(splits)));
    }
  }

  // The one folder of a local data set's split, if that has a folder for each class.
  std::optional<fs::path> class_folders_of(Dataset& dataset, const std::string& split) const {
    if (!dataset.commit().empty() || is_of_running_text()) return std::nullopt;
    std::set<fs::path> folders;
    for (const fs::path file : dataset.files_of(split)) folders.insert(*file.begin());
    if (folders.size() > 1 && dataset.splits().size() > 1) return std::nullopt;
    fs::path folder = dataset.folder();
    if (folders.size() == 1) folder /= *folders.begin();
    if (!fs::is_directory(folder) || !has_class_folders(folder)) return std::nullopt;
    return folder;
  }

  std::string take_split(const DataRole& role, Dataset& dataset, const std::string& split) {
    if (const std::optional<fs::path> folder = class_folders_of(dataset, split)) {
      return take_parts(role, {gather(*folder)});
    }
    require_few_enough(role, dataset.files_of(split).size());
    std::vector<DataPart> parts;
    for (const std::string& file : dataset.files_of(split)) {
      dataset.fetch(file);
      parts.push_back({dataset.folder() / file, fs::path(spec_.dataset_name()) / file});
    }
    refuse_copies(parts);
    if (!dataset.features().empty()) {
      const fs::path features = new_file("features.json");
      write_file(features, dataset.features());
      job_.files.companion_files[role.name + "_features"] = features;
    }
    if (parts.size() == 1) print_message(fmt::format("Reading {}.", printable(parts[0].name)));
    return take_parts(role, std::move(parts));
  }

  LocalJob& job_;
  v1::JobSpec& spec_;
  const bool trains_;
  const DataRole train_;
  const DataRole validation_;
  size_t files_ = 0;
  size_t gathered_ = 0;  // Of those.
};

}  // namespace

void locate_data(LocalJob& job, v1::Purpose purpose) { DataLocator(job, purpose).locate(); }

}  // namespace berth
