#pragma once

#include <string>
#include <vector>

#include "kernels/cpu/team.h"
#include "kernels/ops.h"

namespace berth::cpu {

using OpRunner = void (*)(const Op& op, const Team& team);

// The bodies of all the ops, as compiled for one instruction set.
struct InstructionSet {
  std::string name;
  OpRunner runner;
};

// Those that this CPU can run, best first. Never empty.
const std::vector<InstructionSet>& instruction_sets();

}  // namespace berth::cpu
