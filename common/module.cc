#include "common/module.h"

#include <dlfcn.h>

#include "common/error.h"

namespace berth {

std::filesystem::path modules_folder() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path();
}

const void* load_module(const std::string& name, const std::string& needs,
                        const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / ("lib" + name + ".so");
  if (!std::filesystem::exists(path)) {
    fail(ErrorKind::kSystem, "{} is missing: build berth where {} is installed", path.string(),
         needs);
  }
  void* module = dlopen(path.c_str(), RTLD_NOW);
  if (module == nullptr) {
    fail(ErrorKind::kSystem, "cannot load {} ({}): put the libraries of {} on LD_LIBRARY_PATH",
         path.string(), dlerror(), needs);
  }
  const void* table = dlsym(module, (name + "_module").c_str());
  if (table == nullptr) fail(ErrorKind::kSystem, "{} is not a module of berth's", path.string());
  return table;
}

}  // namespace berth
