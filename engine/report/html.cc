#include "engine/report/html.h"

#include "common/text.h"
#include "engine/report/style.h"

namespace berth {
namespace {

constexpr std::string_view kPageOpening = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="generator" content="berth">
)";

}  // namespace

std::string html_argument(std::string_view text) {
  constexpr std::string_view kSpecial = "&<>\"'";
  std::string escaped;
  for (const char character : printable(text)) {
    if (kSpecial.find(character) == std::string_view::npos) {
      escaped += character;
    } else {
      escaped += fmt::format("&#{:d};", character);
    }
  }
  return escaped;
}

std::string html_page(std::string_view title, std::string_view subtitle, const Html& body,
                      std::string_view footer) {
  return html(
             R"({0}<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{1} · berth</title>
<style>{2}</style>
</head>
<body>
<header><h1>{1}</h1><p>{3}</p></header>
<main>
{4}</main>
<footer>{5}</footer>
</body>
</html>
)",
             Html{std::string(kPageOpening)}, title, Html{kReportStyle}, subtitle, body, footer)
      .source;
}

bool is_free_for_page(const fs::path& file) {
  std::error_code absent;
  if (!fs::exists(file, absent)) return true;
  std::string opening(kPageOpening.size(), '\0');
  if (!fs::is_regular_file(file) || fs::file_size(file) < opening.size()) return false;
  File::open(file).read_at(0, opening.data(), opening.size());
  return opening == kPageOpening;
}

}  // namespace berth
