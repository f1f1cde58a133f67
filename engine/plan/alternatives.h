#pragma once

// Saying why the layouts that were not chosen lost.

#include <span>

#include "berth/v1/plan.pb.h"
#include "engine/plan/layout.h"
#include "engine/plan/pool.h"

namespace berth {

// A layout that fits.
struct Candidate {
  Layout layout;
  double step_seconds = 0;
};

// The one of the family that overloads the pool least.
Layout nearest_layout(const Pool& pool, const LayoutFamily& family);

// Both take an accepted plan, whose layout is among the candidates.
void add_runners_up(const Pool& pool, std::span<const Candidate> candidates, v1::Plan& plan);
// `listed` counts the devices outside the pool too.
void note_idle_devices(const Pool& pool, std::span<const Candidate> candidates, int listed,
                       v1::Plan& plan);

}  // namespace berth
