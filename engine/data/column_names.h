#pragma once

// The names that data sets give to their columns, and what a name says of its column.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace berth {

inline constexpr std::string_view kTextNames[] = {"text", "sentence"};
inline constexpr std::string_view kLabelNames[] = {"label", "labels"};
inline constexpr std::string_view kLikelyLabelNames[] = {
    "class",  "category", "target",  "sentiment",    "score",
    "rating", "stars",    "quality", "is_duplicate", "gold_label"};
// These say whether a pair matches.
inline constexpr std::string_view kVerdictNames[] = {"label",  "labels",       "score",
                                                     "scores", "is_duplicate", "gold_label"};
inline constexpr std::string_view kDocumentIdNames[] = {
    "doc_id", "document_id", "docid", "doc", "document", "file", "file_name", "filename"};
inline constexpr std::string_view kWordsNames[] = {"tokens", "words", "token", "word", "form"};
inline constexpr std::string_view kTagsNames[] = {"ner_tags", "tags", "labels",
                                                  "ner",      "tag",  "label"};
inline constexpr std::string_view kSpansNames[] = {"entities", "spans", "ents", "annotations"};
inline constexpr std::string_view kAnchorNames[] = {"anchor", "query", "question"};
inline constexpr std::string_view kPositiveNames[] = {"positive", "pos", "answer", "passage"};
// These count only where there is none of those.
inline constexpr std::string_view kDocumentListNames[] = {"positives", "passages", "documents",
                                                          "docs", "candidates"};
inline constexpr std::string_view kDocumentNames[] = {"document", "doc", "context", "paragraph"};
inline constexpr std::string_view kRelevanceNames[] = {"score", "scores", "relevance", "relevant",
                                                       "grade", "rating", "margin",    "target"};
inline constexpr std::string_view kQuestionNames[] = {"question", "query"};
inline constexpr std::string_view kContextNames[] = {"context", "passage", "paragraph", "document",
                                                     "text"};
inline constexpr std::string_view kAnswerNames[] = {"answers", "answer", "answer_text"};

// In any case. `names` are in lower case.
bool is_one_of(std::string_view name, std::span<const std::string_view> names);

// "sentence1" and "sentence2", "text_a" and "text_b", "#1 String" and "#2 String".
bool is_pair(const std::string& first_name, const std::string& second_name);

bool is_scores_name(std::string_view name);
// Whether the column has negatives or their scores.
bool is_of_negatives(std::string_view name);
// Whether it has the negatives themselves.
bool is_negative_name(std::string_view name);

// The value of a column's key if it is written as a position.
std::optional<size_t> column_position(std::string_view key);

// Whether a cell is a name that data sets give to their text or label column.
bool is_usual_column_name(std::string_view cell);
bool is_usual_text_name(std::string_view cell);
bool is_likely_label_name(std::string_view cell);
bool is_words_name(std::string_view cell);
bool is_tags_name(std::string_view cell);
// "pair_ID", "#1 ID", "qid2", "reviewId" and "Unnamed: 0" are ids, and so is a nameless column.
bool is_id_name(std::string_view name);
bool is_sentence_id_name(std::string_view name);
// Whether the names are those of a query and of documents, with some negatives or in the plural.
bool names_candidates(const std::vector<std::string>& names);
// Whether a row has a usual name, or the names of a pair of texts.
bool looks_like_header(const std::vector<std::string>& cells);
// Whether a row names a column of words and one of tags.
bool is_tagging_header(const std::vector<std::string>& cells);

// Whether a key's value is this column's name, in any case, or its position.
bool names_column(std::string_view key, const std::vector<std::string>& names, size_t column);

}  // namespace berth
