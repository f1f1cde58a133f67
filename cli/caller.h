#pragma once

// The Python package runs this command as `berth __caller`, with a socket for standard input. It
// sends one request, and gets as data what a person would see. So it copies none of berth's logic.

#include <exception>
#include <string>

#include "berth/v1/caller.pb.h"
#include "common/files.h"

namespace berth {

inline constexpr const char* kCallerSubcommand = "__caller";

// Call it before any thread starts. Once the caller hangs up or dies, this process gets SIGTERM.
v1::CallerRequest attach_to_caller();
// Call it last.
void clean_up_after_dead_caller();
bool has_caller();
bool caller_shows_bars();
bool is_in_callers_scratch(const fs::path& file);

// Each does nothing if there is no caller. Any thread may call.
void tell_caller(const v1::Plan& plan, const std::string& description);
void tell_caller(const v1::Job& job, const std::string& description);
void tell_caller(const v1::JobEvent& event);
void tell_caller(const v1::LogLine& line);
void tell_caller_message(const std::string& text);
void tell_caller_bar(double fraction, const std::string& text);
void tell_caller_output(const fs::path& folder, const std::string& description);
void tell_caller_failure(const std::exception& error);
// Of the JSON on standard output.
void tell_caller_description(const std::string& description);

}  // namespace berth
