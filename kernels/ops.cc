#include "kernels/ops.h"

#include <cxxabi.h>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <typeinfo>

#include "common/error.h"

namespace berth {

std::string name_of_op(const Op& op) {
  const char* mangled = std::visit([](const auto& one) { return typeid(one).name(); }, op);
  const std::unique_ptr<char, void (*)(void*)> full(
      abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), std::free);
  return std::strrchr(full.get(), ':') + 1;
}

void check_op(const Op& op, DeviceKind kind) {
  try {
    std::visit([&](const auto& one) { one.check(Expect(kind)); }, op);
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", name_of_op(op), error.what());
  }
}

void count_op(const Op& op, Work& work) {
  ++work.ops;
  std::visit([&](const auto& one) { one.count(work); }, op);
}

int64_t scratch_bytes(const Op& op, const DeviceTraits& traits) {
  const Scratch scratch = std::visit([&](const auto& one) { return one.scratch(traits); }, op);
  if (traits.kind == DeviceKind::kCuda) return scratch.cuda_bytes;
  return traits.threads * cpu::part_scratch_bytes(scratch.cpu_floats_per_thread);
}

}  // namespace berth
