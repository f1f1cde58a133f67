#pragma once

// Calls into NVIDIA's driver and NVML, for code that builds without their headers.

#include <dlfcn.h>

namespace berth {

// These libraries' functions return 0 for success. The types of the arguments must be those of the
// function's declaration.
template <typename... Arguments>
int call_driver(void* library, const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(::dlsym(library, name));
  return function == nullptr ? -1 : function(arguments...);
}

// Null if the library is absent or does not start. One that starts stays so.
template <typename... Arguments>
void* start_driver_library(const char* file, const char* start, Arguments... arguments) {
  void* library = ::dlopen(file, RTLD_LAZY);
  return library != nullptr && call_driver(library, start, arguments...) == 0 ? library : nullptr;
}

}  // namespace berth
