#include "worker/progress_relay.h"

namespace berth {
namespace {

constexpr int kMaxBatchEntries = 32;

}  // namespace

void ProgressRelay::add(const v1::Progress& progress) {
  auto& entries = *batch_.mutable_entries();
  if (progress.has_step() && !entries.empty()) {
    const v1::Progress& last = *entries.rbegin();
    if (last.has_step() && !last.step().logged()) entries.RemoveLast();
  }
  *entries.Add() = progress;
}

void ProgressRelay::flush_if_due() {
  if (batch_.entries_size() >= kMaxBatchEntries ||
      std::chrono::steady_clock::now() - last_sent_ >= kInterval) {
    flush();
  }
}

void ProgressRelay::flush() {
  if (batch_.entries().empty()) return;
  batch_.set_number(batch_.number() + 1);
  send_(batch_);
  batch_.clear_entries();
  last_sent_ = std::chrono::steady_clock::now();
}

}  // namespace berth
