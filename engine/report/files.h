#pragma once

// The files in which an output folder records its run. docs/output.md describes them.

#include "engine/hf/folder.h"  // For kReportName.

namespace berth {

inline constexpr const char* kMetricsLog = "metrics.jsonl";
inline constexpr const char* kEvaluationsLog = "evaluations.jsonl";
inline constexpr const char* kReportPage = "report.html";
inline constexpr const char* kModelCard = "README.md";
// All that a job that evaluates leaves.
inline constexpr const char* kEvaluationFile = "evaluation.json";

}  // namespace berth
