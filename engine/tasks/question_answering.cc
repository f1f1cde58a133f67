// Where in a context the answer to a question starts and ends. A row is the question and a window
// of the context, and its annotations are those two tokens, which are its first if the answer is
// not all there. Where rows may be scored, the words are the context's tokens, and a question's
// last window has for word_texts a JSON object with the context that they count in, the answers and
// the id.

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "engine/data/spans.h"
#include "engine/tasks/score/answer_finder.h"
#include "engine/tasks/score/answer_match.h"
#include "engine/tasks/task.h"
#include "engine/tasks/text_rows.h"
#include "engine/tokenizer/characters.h"

namespace berth {
namespace {

ColumnNeeds question_columns(const v1::JobSpec& /*job*/) {
  return {.texts = ColumnNeeds::Texts::kQuestion,
          .kind = LabelKind::kAnswers,
          .reads_texts_together = true};
}

// As in run_qa.py and transformers' pipeline, which is what most such models were trained with.
void settle_window(const Preparation& given) {
  constexpr int32_t kUsualWindow = 384;
  v1::JobSpec& job = *given.prepared.mutable_job();
  if (!job.has_max_length()) {
    const int32_t limit = tokenizer_length_limit(given.model_dir).value_or(kUsualWindow);
    job.set_max_length(std::min({kUsualWindow, limit, given.config.max_positions}));
  }
  check_doc_stride(job);
}

class QuestionEncoder final : public RowEncoder {
  using RowEncoder::RowEncoder;

  void add(const TextExample& row) override {
    const std::string& context = row.texts[1];
    const std::string_view question =
        std::string_view(row.texts[0]).substr(leading_space_size(row.texts[0]));
    const Windows cut = all_.tokenizer.encode_windows(question, context, all_.job.max_length(),
                                                      doc_stride_of(all_.job));
    if (cut.offsets.empty()) return write(row, {}, /*truncated=*/false);
    const std::vector<int32_t> starts = character_starts(context);
    const std::string about = may_be_scored() ? describe(row) : "";
    const uint64_t subject = key_of_text(context);
    bool has_target = false;
    for (const Windows::Window& window : cut.windows) {
      std::vector<Word> words;
      words.reserve(window.count);
      for (int32_t i = 0; i < window.count; ++i) {
        const auto [begin, end] = cut.offsets[window.first + i];
        words.push_back({window.place + i, 0, starts[begin], starts[end] - starts[begin]});
      }
      const std::array<int32_t, 2> targets = targets_in(words, row);
      has_target = has_target || targets[0] > 0;
      Example example{.ids = window.row.ids,
                      .second_segment = window.row.second_segment,
                      .annotations = targets};
      if (may_be_scored()) example.words = words;
      if (&window == &cut.windows.back()) example.word_texts = about;
      write(row, example, window.row.truncated, subject);
    }
    if (all_.use.purpose == v1::PURPOSE_PREDICT) return;
    if (row.spans.empty()) ++unanswerable_;
    if (!row.spans.empty() && !has_target) in_no_window_.add(row.line);
    has_targets_ = has_targets_ || has_target;
  }

  static std::array<int32_t, 2> targets_in(std::span<const Word> words, const TextExample& row) {
    const auto end_of = [](const Word& word) { return word.text_start + word.text_bytes; };
    if (row.spans.empty()) return {};
    const Span answer = row.spans[0];
    if (words.front().text_start > answer.begin || end_of(words.back()) < answer.end) return {};
    const auto after =
        std::ranges::find_if(words, [&](auto& word) { return word.text_start > answer.begin; });
    const auto last = std::find_if(words.rbegin(), words.rend(),
                                   [&](const Word& word) { return end_of(word) < answer.end; });
    const int32_t start = std::prev(after)->token;
    return {start, std::max(start, last.base()->token)};
  }

  static std::string describe(const TextExample& row) {
    return nlohmann::json{{"context", row.texts[1]}, {"answers", row.labels}, {"id", row.id}}
        .dump();
  }

  void finish(Findings& findings) override {
    if (is_training_file() && rows_written() > 0 && !has_targets_) {
      bad_input("{}: no question has an answer within a window, so there is nothing to learn",
                file_.name);
    }
    note_windows(findings, "questions");
    findings.note(file_, "kept", in_no_window_,
                  "whose answer lies whole in no window, as it may with a larger doc_stride");
    all_.summary.set_unanswerable_questions(all_.summary.unanswerable_questions() + unanswerable_);
  }

  LineTally in_no_window_;
  int64_t unanswerable_ = 0;
  bool has_targets_ = false;
};

void settle_no_answer(const Preparation& given) {
  v1::PreparedJob& job = given.prepared;
  const int64_t count = job.data().unanswerable_questions();
  if (count == 0 || job.job().has_allow_no_answer()) return;
  job.mutable_job()->set_allow_no_answer(true);
  job.add_notes("Some questions have no answer, so the model may say that there is none.");
}

class SpanObjective final : public LogitsObjective {
 public:
  explicit SpanObjective(const v1::PreparedJob& job) : window_(job.job().max_length()) {}

 private:
  std::vector<int32_t> made_up_annotations(int32_t tokens) const override {
    return {0, tokens - 1};
  }

  double terms_in_mean(const Batch& batch, int64_t labels) const override {
    return batch.rows * labels;
  }

  Op loss_op(Device& device, const MicroBatch& batch, const Operands& with) const override {
    std::vector<int32_t> offsets = {0};
    std::vector<float> targets(device.is_dry() ? 0 : with.logits.size());
    for (const BatchRow& row : batch.rows) {
      for (size_t column = 0; column < 2 && !targets.empty(); ++column) {
        targets[2 * size_t(offsets.back() + row.example.annotations[column]) + column] = 1;
      }
      offsets.push_back(offsets.back() + static_cast<int32_t>(row.example.ids.size()));
    }
    device.run(Zero{with.d_logits});  // For any padding.
    const Tensor wanted =
        upload_vector(device, DType::kF32, with.logits.size(), std::move(targets));
    return ListCrossEntropy{
        with.loss,
        with.d_logits,
        with.logits,
        wanted.view(0, with.logits.rows, 2),
        upload_vector(device, DType::kI32, batch.shape.rows + 1, std::move(offsets)),
        with.scale};
  }

  double loss_limit(const TokenFile& rows, int64_t /*classes*/) const override {
    return Objective::loss_limit(rows, window_);
  }

  int32_t window_;
};

// A question whose last window has been read.
struct Answered {
  Answered(const Example& last, const Answer& found) : answer(found) {
    const nlohmann::json about = nlohmann::json::parse(last.word_texts);
    about.at("context").get_to(context);
    about.at("answers").get_to(references);
    about.at("id").get_to(id);
    if (answer.span) answer.span = without_margins(context, *answer.span);
  }

  std::string_view text() const { return answer.span.value_or(Span()).in(context); }

  Answer answer;
  std::string context, id;
  std::vector<std::string> references;
};

class AnswerScorer final : public RowScorer {
 public:
  explicit AnswerScorer(const Scoring& scoring)
      : finder_(scoring.job.job()), is_sample_(scoring.is_sample) {}

 private:
  void add_row(const Example& window, std::span<const float> logits) override {
    for (size_t column = 0; column < 2; ++column) {
      std::vector<float> places;
      for (size_t i = column; i < logits.size(); i += 2) places.push_back(logits[i]);
      add_loss(cross_entropy(places, window.annotations[column]));
    }
    if (is_sample_ || !is_finite()) return;
    finder_.add(window, logits);
    if (window.word_texts.empty()) return;
    const Answered question(window, finder_.take());
    const AnswerMatch match = match_answer(question.text(), question.references);
    sums_ = {sums_.exact + match.exact, sums_.f1 + match.f1};
    ++questions_;
  }

  void set_metrics(v1::Evaluation& result) override {
    result.set_rows(questions_);
    (*result.mutable_metrics())["exact_match"] = ratio(sums_.exact, questions_);
    (*result.mutable_metrics())["f1"] = ratio(sums_.f1, questions_);
  }

  AnswerFinder finder_;
  bool is_sample_;
  AnswerMatch sums_;
  int64_t questions_ = 0;
};

class AnswerPredictor final : public Predictor {
 public:
  explicit AnswerPredictor(const v1::PreparedJob& job) : finder_(job.job()) {}

  std::optional<std::string> fields(const Prediction& next) override {
    finder_.add(next.example, next.values);
    if (next.example.word_texts.empty()) return std::nullopt;
    const Answered question(next.example, finder_.take());
    std::string place = R"("start":null,"end":null)";
    if (const std::optional<Span>& span = question.answer.span) {
      const size_t start = count_characters(Span{0, span->begin}.in(question.context));
      place =
          fmt::format(R"("start":{},"end":{})", start, start + count_characters(question.text()));
    }
    return fmt::format(R"({}"answer":{},{},"score":{})",
                       question.id.empty() ? "" : fmt::format(R"("id":{},)", question.id),
                       json_string(question.text()), place,
                       static_cast<float>(question.answer.score));
  }
  std::string_view blank() const override {
    return R"("answer":null,"start":null,"end":null,"score":null)";
  }

 private:
  AnswerFinder finder_;
};

}  // namespace

const TaskDefinition kQuestionAnsweringTask{
    .name = "question-answering",
    .alias = "qa",
    .keys = {"doc_stride", "max_answer_length", "allow_no_answer", "save_predictions"},
    .resolve = [](auto& job) { check_doc_stride(job); },
    .metrics = [](auto&) { return NameList{"exact_match", "f1"}; },
    .columns = question_columns,
    .tokenize = encode_rows<QuestionEncoder>,
    .before_data = settle_window,
    .after_data = settle_no_answer,
    .head = Head::kSpan,
    .configure =
        [](auto&, ModelConfig& config) {
          config.labels = {placeholder_label(0), placeholder_label(1)};
          config.loss_ignores_shifts = true;
        },
    .objective = construct<Objective, SpanObjective>,
    .scorer = construct<Scorer, AnswerScorer>,
    .is_scored_untrained = [](auto& job) { return !job.head_rows().empty(); },
    .predictor = construct<Predictor, AnswerPredictor>,
    .architectures = {"ForQuestionAnswering"},
    .inherited = {"doc_stride", "max_answer_length", "allow_no_answer"}};

}  // namespace berth
