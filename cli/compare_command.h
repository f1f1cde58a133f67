#pragma once

// What `berth compare` and `berth sweep` share.

#include "cli/commands.h"
#include "client/client.h"
#include "engine/report/comparison.h"

namespace berth {

inline constexpr const char* kComparisonPage = "compare.html";

// These give the run its report and logs. A job's are downloaded into a new folder of `scratch`.
void read_run_folder(const fs::path& folder, ComparedRun& run);
void read_run_of_job(const Client& client, const v1::Job& job, const fs::path& scratch,
                     ComparedRun& run);

// Throws kBadInput if a page there would replace a file that is not one of berth's.
void require_place_for_page(const fs::path& page);

// Writes the page, and prints the table or its JSON.
void show_comparison(const Comparison& comparison, const fs::path& page, bool as_json);

}  // namespace berth
