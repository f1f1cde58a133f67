#pragma once

// Whatever links NVIDIA's libraries, MPI or Arrow is a module: a shared object that lies beside the
// executable, or in a subfolder for its release of CUDA, and exports one table of functions. C++
// objects and exceptions cross the boundary, so a module belongs to the build that made it.

#include <filesystem>
#include <string>

namespace berth {

// That of the executable.
std::filesystem::path modules_folder();

// Loads lib<name>.so for good, and returns its table, the symbol <name>_module. Throws kSystem,
// saying what is missing. `needs` names the software that the module links.
const void* load_module(const std::string& name, const std::string& needs,
                        const std::filesystem::path& folder = modules_folder());

}  // namespace berth
