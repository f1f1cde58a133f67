#pragma once

#include <string>

#include "berth/v1/job.pb.h"

namespace berth {

// The lines of a plan that summarise its data: rows, columns, classes and lengths.
std::string describe_data(const v1::DataSummary& data);

}  // namespace berth
