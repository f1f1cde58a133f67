// `berth doctor`.

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "common/text.h"
#include "common/units.h"
#include "engine/devices/doctor/diagnosis.h"

namespace berth {
namespace {

const char* word_for(Verdict verdict) {
  constexpr const char* kWords[] = {"ok", "skipped", "warning", "failed"};
  return kWords[static_cast<int>(verdict)];
}

// The text's words after `head`, on as many lines as they need, each indented as far as that.
std::string hang_from(const std::string& head, const std::string& text) {
  constexpr size_t kLineWidth = 100;
  std::string lines = head;
  size_t column = head.size();
  std::istringstream words(printable(text));
  for (std::string word; words >> word; column += 1 + word.size()) {
    if (column > head.size() && column + 1 + word.size() > kLineWidth) {
      lines += "\n" + std::string(column = head.size(), ' ');
    }
    lines += " " + word;
  }
  return lines;
}

void print_findings(const std::vector<Finding>& findings) {
  for (const Finding& finding : findings) {
    const std::string subject =
        finding.device + (finding.device.empty() ? "" : " ") + finding.check;
    const std::string head = fmt::format("{:<8} {:<18}", word_for(finding.verdict), subject);
    print_result(hang_from(head, finding.detail));
    if (finding.remedy.empty()) continue;
    print_result(hang_from(std::string(head.size(), ' '), "To mend it: " + finding.remedy));
  }
}

void print_findings_as_json(const std::vector<Finding>& findings, bool healthy) {
  nlohmann::ordered_json report = {{"healthy", healthy}};
  for (const Finding& finding : findings) {
    report["findings"].push_back({{"check", finding.check},
                                  {"device", finding.device},
                                  {"verdict", word_for(finding.verdict)},
                                  {"detail", finding.detail},
                                  {"remedy", finding.remedy}});
  }
  print_json(report);
}

}  // namespace

void doctor_command(const Arguments& arguments) {
  const std::vector<Finding> findings = diagnose(gather_facts());
  const int64_t failures = std::ranges::count(findings, Verdict::kFailed, &Finding::verdict);
  if (arguments.json) {
    print_findings_as_json(findings, /*healthy=*/failures == 0);
  } else {
    print_findings(findings);
  }
  if (failures > 0) fail(ErrorKind::kSystem, "{} failed", format_count(failures, "check"));
}

}  // namespace berth
