#pragma once

#include <string>

#include "berth/v1/job.pb.h"

namespace berth {

// The lines of a plan that summarise its data: rows, columns with any sample, classes and lengths.
std::string describe_data(const v1::DataSummary& data);

// The same with the notes on the data and the model, for a command that shows no plan.
std::string describe_inputs(const v1::PreparedJob& job);

std::string describe_note(const std::string& note);

}  // namespace berth
