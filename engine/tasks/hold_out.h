#pragma once

#include <span>
#include <string>

#include "berth/v1/job.pb.h"
#include "engine/data/row_writer.h"

namespace berth {

// Deals out a token file's rows, in their order, as the job's validation_split says. A text's
// copies go with it, or the model would be scored on what it has trained on. Returns a SHA-256 of
// which of the data file's rows are held out.
std::string hold_out(const v1::JobSpec& job, const TokenFile& whole,
                     std::span<const RowLedger::Placed> rows, RowWriter& train,
                     RowWriter& validation);

}  // namespace berth
