#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernels/backend.h"
#include "tests/kernels/op_cases.h"

namespace berth::test {

struct CheckOptions {
  bool full_size = false;  // Whether to run the kFullSize cases too.
  // Whether AddressSanitizer, if it is built in, is to stop an op that so much as reads between its
  // operands. The back end's memory must be the host's.
  bool poison_guards = false;
  // Called between the two runs of a case, to change whatever should not matter.
  std::function<void()> between_runs = [] {};
};

// Runs a family's cases on a back end that has allocated nothing yet: in each precision that it
// has, aligned and misaligned. Returns a line for each that disagrees with the reference, writes
// outside its results and scratch, or gives other bits when run again on other scratch.
std::vector<std::string> check_family(Backend& backend, const OpFamily& family,
                                      const CheckOptions& options = {});

}  // namespace berth::test
