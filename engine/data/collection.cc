#include "engine/data/collection.h"

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <optional>

#include "engine/data/format.h"
#include "engine/data/guesses.h"
#include "engine/data/json_lines.h"
#include "engine/data/scores.h"
#include "engine/data/table_screen.h"

namespace berth {
namespace {

DataFile beside_qrels(const DataFile& judgements, const fs::path& path, const char* name) {
  return {path, fs::path(judgements.name).parent_path().parent_path() / name, judgements.encoding};
}

// A record's cells are an id, a text and a title.
JsonLinesReader open_texts(const DataFile& file) {
  const std::vector<std::string> keys = json_lines_keys(file);
  const auto spelling_of = [&](const std::string& name) {
    auto found = std::ranges::find(keys, name);
    if (found == keys.end())
      found = std::ranges::find(keys, name, [](auto& key) { return fold_case(key); });
    return found == keys.end() ? std::nullopt : std::optional(*found);
  };
  const auto id = spelling_of("_id") ? spelling_of("_id") : spelling_of("id");
  const auto text = spelling_of("text");
  if (!id || !text) {
    bad_input("{} must have the keys _id and text, but it has {}", file.name, excerpts(keys));
  }
  return {file, {*id, *text, spelling_of("title").value_or("title")}, {}};
}

// A record's cells are a query's id, a document's and a score.
std::unique_ptr<RecordReader> open_judgements(const v1::JobSpec& job, const DataFile& file) {
  if (data_extension(file.name) == ".jsonl") {
    return std::make_unique<JsonLinesReader>(
        file, std::vector<std::string>{"query-id", "corpus-id", "score"},
        std::vector<std::string>());
  }
  std::vector<std::string> notes;
  return std::make_unique<TableReader>(file,
                                       find_dialect(job, file, /*may_be_one_column=*/false, notes));
}

using JudgementColumns = std::array<size_t, 3>;  // Of the query's id, the document's and the score.

// If the row is a header, as with "query-id", "corpus-id" and "score", or "qid", "docid" and "rel".
std::optional<JudgementColumns> columns_named_by(const Record& row) {
  const std::vector<std::string> names = trimmed(row.cells);
  const auto find = [&](std::initializer_list<std::string_view> beginnings) -> size_t {
    const auto is_it = [&](const std::string& name) {
      return std::ranges::any_of(beginnings,
                                 [&](auto each) { return fold_case(name).starts_with(each); });
    };
    return std::ranges::find_if(names, is_it) - names.begin();
  };
  const JudgementColumns columns = {find({"q"}), find({"corpus", "doc", "did", "pid", "passage"}),
                                    find({"score", "rel", "label", "grade"})};
  if (std::ranges::max(columns) == names.size()) return std::nullopt;
  return columns;
}

}  // namespace

Collection::Collection(const v1::JobSpec& job, const ColumnNeeds& needs, const DataFile& file)
    : ExampleSource(job, file),
      reads_grades_(needs.reads_texts_together),
      corpus_file_(beside_qrels(file, file.corpus, "corpus.jsonl")),
      queries_file_(beside_qrels(file, file.queries, "queries.jsonl")) {
  if (needs.texts != ColumnNeeds::Texts::kPairOrMore ||
      needs.label == ColumnNeeds::Label::kIgnored ||
      (needs.label == ColumnNeeds::Label::kRequired && !reads_grades_)) {
    bad_input(
        "{} is the judgements of a folder in BEIR's layout. They serve to train, evaluate or mine, "
        "with `task: reranking`, or with `task: embedding` and a loss that needs no label",
        file.name);
  }
  read_judgements(job);
  read_queries();
  check_corpus();
}

void Collection::read_judgements(const v1::JobSpec& job) {
  const std::unique_ptr<RecordReader> rows = open_judgements(job, file_);
  std::vector<Query> judged;
  std::map<std::pair<size_t, std::string>, float> grades;
  std::optional<JudgementColumns> named;
  size_t width = 3;
  bool is_first = true;
  for (Record row; rows->next(row); is_first = false) {
    if (is_first) named = columns_named_by(row);
    if (is_first && named) {
      width = row.cells.size();
      continue;
    }
    std::vector<std::string> cells;
    for (const size_t column : named.value_or(JudgementColumns{0, 1, 2})) {
      cells.emplace_back(column < row.cells.size() ? trim_space(row.cells[column]) : "");
    }
    const std::optional<double> grade =
        filled_width(row) <= width ? parse_score(cells[2]) : std::nullopt;
    if (!grade || std::abs(*grade) > 1e6 || cells[0].empty() || cells[1].empty()) {
      file_.refuse(row.line, "a judgement is a query-id, a corpus-id and a score, but this is {}",
                   excerpts(trimmed(row.cells)));
    }
    const auto [place, is_new] = places_.emplace(cells[0], judged.size());
    if (is_new) judged.push_back({.id = cells[0], .line = row.line});
    const Judgement judgement{cells[1], static_cast<float>(*grade)};
    const auto [known, is_only] = grades.emplace(std::pair(place->second, cells[1]), *grade);
    if (is_only) judged[place->second].judgements.push_back(judgement);
    if (known->second != judgement.grade) {
      file_.refuse(row.line, "the document {} has the scores {} and {} for the query {}",
                   excerpt(cells[1]), known->second, judgement.grade, excerpt(cells[0]));
    }
  }

  places_.clear();
  LineTally unanswered;
  for (Query& query : judged) {
    if (std::ranges::max(query.judgements, {}, &Judgement::grade).grade <= 0) {
      unanswered.add(query.line);
      continue;
    }
    places_[query.id] = queries_.size();
    queries_.push_back(std::move(query));
  }
  if (queries_.empty()) bad_input("{} has no judgement with a score above 0", file_.name);
  findings_.skip(file_, unanswered, "for a query with no relevant document");
}

void Collection::read_queries() {
  JsonLinesReader rows = open_texts(queries_file_);
  for (Record row; rows.next(row);) {
    const auto place = places_.find(std::string(trim_space(row.cells[0])));
    if (place == places_.end()) continue;
    std::string& text = queries_[place->second].text;
    if (!text.empty() && text != row.cells[1]) {
      queries_file_.refuse(row.line, "another query has the id {}", excerpt(place->first));
    }
    text = std::move(row.cells[1]);
  }
  for (const Query& query : queries_) {
    if (!is_blank(query.text)) continue;
    file_.refuse(query.line, "{} has no text for the query {}", queries_file_.name,
                 excerpt(query.id));
  }
}

void Collection::check_corpus() {
  std::unordered_map<std::string, std::optional<size_t>> hashes;  // Of the judged ones' texts.
  for (const Query& query : queries_) {
    for (const Judgement& each : query.judgements) hashes[each.document];
  }
  read_corpus([&](const Document& document) {
    if (const auto place = places_.find(document.id); place != places_.end()) {
      Query& query = queries_[place->second];
      query.is_in_corpus = trim_space(query.text) == trim_space(document.body);
    }
    const auto judged = hashes.find(document.id);
    if (judged == hashes.end()) return;
    const size_t hash = std::hash<std::string>()(document.text);
    if (std::exchange(judged->second, hash).value_or(hash) != hash) {
      corpus_file_.refuse(document.line, "another document has the id {}", excerpt(document.id));
    }
  });

  LineTally lacking;
  std::string example;
  for (const Query& query : queries_) {
    const auto missing = std::ranges::find_if(query.judgements, [&](const Judgement& each) {
      return each.grade > 0 && !hashes.at(each.document);
    });
    if (missing == query.judgements.end()) continue;
    lacking.add(query.line);
    example = excerpt(missing->document);
  }
  // Published sets lack a few. Many is a sign of another corpus, or of ids written another way.
  if (lacking.count() > std::max<int64_t>(1, std::ssize(queries_) / 10) ||
      lacking.count() == std::ssize(queries_)) {
    bad_input("{} lacks a relevant document, such as {}, for {} of the {} queries of {}",
              corpus_file_.name, example, lacking.count(), queries_.size(), file_.name);
  }
  findings_.note(
      file_, "kept", lacking,
      "for a query with a relevant document that the corpus lacks, which no search finds");
}

void Collection::read_corpus(const std::function<void(const Document&)>& visit) const {
  JsonLinesReader rows = open_texts(corpus_file_);
  for (Record row; rows.next(row);) {
    const std::string_view body = trim_space(row.cells[1]), title = trim_space(row.cells[2]);
    Document document{
        .line = row.line,
        .id = std::string(trim_space(row.cells[0])),
        .text = fmt::format("{}{}{}", title, title.empty() || body.empty() ? "" : " ", body)};
    if (document.id.empty()) corpus_file_.refuse(row.line, "the document has no id");
    document.body = std::string_view(document.text).substr(document.text.size() - body.size());
    visit(document);
  }
}

Findings Collection::read_rows(const Visitor& visit) const {
  const auto is_wanted = [&](const Judgement& each) { return reads_grades_ || each.grade > 0; };
  std::unordered_map<std::string, std::string> texts;
  for (const Query& query : queries_) {
    for (const Judgement& each : query.judgements) {
      if (is_wanted(each)) texts[each.document];
    }
  }
  read_corpus([&](const Document& document) {
    if (const auto text = texts.find(document.id); text != texts.end())
      text->second = document.text;
  });
  int64_t row = 0;
  for (const Query& query : queries_) {
    TextExample example{
        .line = query.line, .row = row++, .texts = {query.text}, .lists_texts = true};
    for (const Judgement& each : query.judgements) {
      if (!is_wanted(each) || texts.at(each.document).empty()) continue;
      example.texts.push_back(texts.at(each.document));
      if (reads_grades_) example.labels.push_back(fmt::format("{}", std::max(0.0F, each.grade)));
    }
    example.positives = std::ssize(example.texts) - 1;
    if (example.positives > 0) visit(example);
  }
  return findings_;
}

}  // namespace berth
