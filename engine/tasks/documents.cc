#include "engine/tasks/documents.h"

#include <algorithm>
#include <unordered_set>

#include "engine/data/row_ledger.h"

namespace berth {
namespace {

bool looks_like_id(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; }) &&
         text.find_first_of("0123456789") != text.npos;
}

}  // namespace

bool Documents::for_each_positive(
    const std::function<void(std::span<const Document>)>& visit) const {
  const auto score = [](const Document& each) { return each.about.value; };
  std::vector<Document> list = all;
  auto count = static_cast<int64_t>(positives);
  if (have_scores && positives == all.size()) {
    const float highest = score(*std::ranges::max_element(all, {}, score));
    const auto others =
        std::ranges::stable_partition(list, [&](auto& each) { return score(each) == highest; });
    if (others.empty() && highest <= 0) return false;
    count -= std::ssize(others);
  }
  // Each in turn takes the last place before the negatives.
  const std::vector<Document> best(list.begin(), list.begin() + count);
  for (const Document& positive : best) {
    list[count - 1] = positive;
    visit(std::span(list).subspan(count - 1));
  }
  return true;
}

DocumentReader::DocumentReader(const v1::JobSpec& job, const DataFile& file)
    : file_(file), scores_(job, file, {"write a number, or a list with one for each document"}) {}

std::vector<float> DocumentReader::scores_of(const TextExample& row, const Rules& rules) {
  const size_t documents = row.texts.size() - 1;
  std::vector<float> scores;
  scores.reserve(documents);
  for (const std::string& label : row.labels) scores.push_back(scores_.read(row.line, label));
  if (scores.empty()) {
    scores.assign(row.positives, 1);
    scores.resize(documents, 0);
  }
  const bool may_be_margins = row.positives == 1 && scores.size() + 1 == documents;
  if (may_be_margins && rules.takes_margins) {
    for (float& margin : scores) margin = -margin;
    scores.insert(scores.begin(), 0);
  }
  if (scores.size() != documents) {
    file_.refuse(row.line, "the row has {} documents, and needs a score for each, but has {}{}",
                 documents, scores.size(),
                 may_be_margins ? ". For margins, set `loss: margin-mse`" : "");
  }
  return scores;
}

Documents DocumentReader::read(const TextExample& row, const Rules& rules, const Encode& encode) {
  if (row.texts.size() - 1 > kMostDocuments) {
    file_.refuse(row.line, "the row has {} documents, and the limit is {}", row.texts.size() - 1,
                 kMostDocuments);
  }
  const std::vector<float> scores = scores_of(row, rules);
  Documents found{.positives = static_cast<size_t>(row.positives),
                  .have_scores = !row.labels.empty()};
  std::unordered_set<uint64_t> positives;
  for (size_t i = 0; i < scores.size(); ++i) {
    const std::string& text = row.texts[i + 1];
    are_all_ids_ = are_all_ids_ && row.lists_texts && looks_like_id(text);
    if (an_id_.empty() && are_all_ids_) an_id_ = text;
    Document candidate{encode(text), {key_of_text(text), scores[i]}, text};
    const uint64_t hash = hash_of_tokens(candidate.tokens.ids);
    if (i < found.positives) positives.insert(hash);
    if (i < found.positives || rules.keeps_copies || !positives.contains(hash)) {
      found.all.push_back(std::move(candidate));
    }
  }
  if (found.all.size() < scores.size()) with_copies_.add(row.line);
  return found;
}

void DocumentReader::finish(Findings& findings) const {
  if (are_all_ids_ && !an_id_.empty()) {
    bad_input(
        "{}: every document looks like an id, such as {}. Give the texts, or a folder in BEIR's "
        "layout. If those are the texts, give one on each row, and not in a list",
        file_.name, excerpt(an_id_));
  }
  scores_.finish();
  findings.note(file_, "passed over a negative in", with_copies_,
                "where it has the tokens of a positive");
}

}  // namespace berth
