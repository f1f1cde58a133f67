#include "tests/kernels/shim/counting.h"

#include <sys/mman.h>

#include <algorithm>
#include <map>
#include <mutex>

namespace berth::test {
namespace {

constinit thread_local int counting_scopes = 0;

std::mutex unbacked_mutex;
std::map<uintptr_t, size_t> unbacked_blocks;  // Their sizes, by address.

}  // namespace

GpuCounts& GpuCounts::operator+=(const GpuCounts& other) {
  for (const NamedCount& named : kGpuCounts) this->*named.count += other.*named.count;
  return *this;
}

GpuCounts GpuCounts::operator-(const GpuCounts& other) const {
  GpuCounts difference = *this;
  for (const NamedCount& named : kGpuCounts) difference.*named.count -= other.*named.count;
  return difference;
}

GpuCounts& gpu_counts() {
  thread_local GpuCounts counts;
  return counts;
}

OnlyCounting::OnlyCounting() { ++counting_scopes; }
OnlyCounting::~OnlyCounting() { --counting_scopes; }

bool is_only_counting() { return counting_scopes > 0; }

void* allocate_unbacked(size_t bytes) {
  void* memory = ::mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  const std::lock_guard lock(unbacked_mutex);
  unbacked_blocks[reinterpret_cast<uintptr_t>(memory)] = bytes;
  return memory;
}

bool free_unbacked(void* memory) {
  const std::lock_guard lock(unbacked_mutex);
  const auto block = unbacked_blocks.extract(reinterpret_cast<uintptr_t>(memory));
  if (block.empty()) return false;
  ::munmap(memory, block.mapped());
  return true;
}

bool is_unbacked(const void* address) {
  const auto place = reinterpret_cast<uintptr_t>(address);
  const std::lock_guard lock(unbacked_mutex);
  return std::ranges::any_of(unbacked_blocks, [&](const auto& block) {
    return place >= block.first && place < block.first + block.second;
  });
}

}  // namespace berth::test
