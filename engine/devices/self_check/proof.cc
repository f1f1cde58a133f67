#include "engine/devices/self_check/proof.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <set>
#include <span>
#include <sstream>

#include "common/files.h"
#include "common/host.h"
#include "common/sha256.h"
#include "kernels/cuda/libraries.h"

namespace berth {
namespace {

std::string text_if_any(const fs::path& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}

// The note that a GPU has passed: a line for the digest of all that the verdict depended on, one
// for each path that failed, and one that ends it. One that is stale or half written is simply no
// note.
class PassNote {
 public:
  PassNote(const Gpu& gpu, FastPaths wanted) : digest_(digest_of_software()) {
    Sha256 name;
    name.update(gpu.uuid);
    for (const NamedFastPath& path : kFastPaths) name.update(wanted.*path.on ? path.name : "");
    const fs::path cache = default_cache_dir();
    if (!cache.empty()) file_ = cache / "self-checks-2" / name.finish();
  }

  // The paths that failed, if there is a note.
  std::optional<std::vector<FailedPath>> read() const {
    std::ifstream text(file_);
    std::string line;
    if (!std::getline(text, line) || line != digest_) return std::nullopt;
    std::vector<FailedPath> failed;
    while (std::getline(text, line) && line != kEnd) {
      const size_t space = line.find(' ');
      const auto* path = std::ranges::find(kFastPaths, line.substr(0, space), &NamedFastPath::name);
      if (path == kFastPaths.end()) return std::nullopt;
      failed.push_back({path->name, line.substr(space + 1)});
    }
    return line == kEnd ? std::optional(failed) : std::nullopt;
  }

  // A cache that cannot be written costs only the time to check again.
  void write(const GpuProof& proof) const {
    std::error_code ignored;
    fs::remove(file_, ignored);
    if (!proof.result.passed) return;
    fs::create_directories(file_.parent_path(), ignored);
    std::ofstream text(file_);
    text << digest_ << '\n';
    for (FailedPath path : proof.failed) {
      std::ranges::replace(path.why, '\n', ' ');
      text << path.name << ' ' << path.why << '\n';
    }
    text << kEnd;
  }

 private:
  static constexpr std::string_view kEnd = "passed";

  static std::string digest_of_software() {
    Sha256 digest;
    digest.update(text_if_any("/proc/sys/kernel/random/boot_id"));
    digest.update(text_if_any("/proc/driver/nvidia/version"));
    const CudaLibraries libraries = find_cuda_libraries();
    for (const CudaLibrary& library : {libraries.cublas_lt, libraries.cudnn}) {
      digest.update(fmt::format("{} {}\n", library.path, library.version));
    }
    std::error_code ignored;
    const fs::path program = fs::read_symlink("/proc/self/exe");
    std::set<fs::path> parts = {program};
    for (const fs::path& file : fs::directory_iterator(program.parent_path(), ignored)) {
      if (file.filename().string().starts_with("libberth_")) parts.insert(file);
    }
    for (const fs::path& part : parts) {
      digest.update(fmt::format("{} {}\n", fs::file_size(part, ignored),
                                fs::last_write_time(part, ignored).time_since_epoch().count()));
    }
    return digest.finish();
  }

  fs::path file_;
  std::string digest_;
};

FastPaths without(std::span<const FailedPath> failed, FastPaths paths) {
  for (const FailedPath& path : failed) {
    paths.*std::ranges::find(kFastPaths, path.name, &NamedFastPath::name)->on = false;
  }
  return paths;
}

GpuProof prove_without(std::span<const FailedPath> failed, const Gpu& gpu, FastPaths wanted) {
  GpuProof proof = find_sound_paths(without(failed, wanted),
                                    [&](FastPaths paths) { return try_ops(gpu.index, paths); });
  proof.failed.insert(proof.failed.begin(), failed.begin(), failed.end());
  PassNote(gpu, wanted).write(proof);
  return proof;
}

}  // namespace

GpuProof find_sound_paths(FastPaths wanted, const std::function<TrialResult(FastPaths)>& trial) {
  const TrialResult with_all = trial(wanted);
  if (with_all.passed) return {.paths = wanted, .result = with_all};

  // A set that has failed is not tried again: a fault that comes and goes is still a fault. But a
  // slow start or a GPU that was full for a moment is none.
  const auto result_with = [&](FastPaths paths) {
    return paths == wanted && !with_all.inconclusive ? with_all : trial(paths);
  };
  GpuProof proof;
  for (const NamedFastPath& path : kFastPaths) proof.paths.*path.on = false;
  proof.result = result_with(proof.paths);
  if (!proof.result.passed) return proof;

  for (const NamedFastPath& path : kFastPaths) {
    if (!(wanted.*path.on)) continue;
    FastPaths more = proof.paths;
    more.*path.on = true;
    TrialResult result = result_with(more);
    if (result.passed) {
      proof.paths = more;
      proof.result = std::move(result);
    } else {
      proof.failed.push_back({path.name, result.account});
    }
  }
  return proof;
}

GpuProof prove_gpu_afresh(const Gpu& gpu, FastPaths wanted) {
  return prove_without({}, gpu, wanted);
}

GpuProof prove_gpu(const Gpu& gpu, FastPaths wanted) {
  return prove_without(PassNote(gpu, wanted).read().value_or(std::vector<FailedPath>()), gpu,
                       wanted);
}

GpuProof prove_gpu_once(const Gpu& gpu, FastPaths wanted) {
  const std::optional<std::vector<FailedPath>> failed = PassNote(gpu, wanted).read();
  if (!failed) return prove_gpu_afresh(gpu, wanted);
  return {without(*failed, wanted), *failed, {.passed = true, .account = "it has passed before"}};
}

}  // namespace berth
