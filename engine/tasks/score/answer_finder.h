#pragma once

#include <limits>
#include <optional>
#include <span>

#include "berth/v1/job.pb.h"
#include "engine/data/source.h"
#include "engine/nn/example.h"

namespace berth {

struct Answer {
  std::optional<Span> span;  // In the context, unless there is no answer.
  // The chance of its start times that of its end, among the window's context and its first token.
  double score = 0;
};

// Chooses a question's answer among its windows, as transformers' run_qa.py does.
class AnswerFinder {
 public:
  explicit AnswerFinder(const v1::JobSpec& job);

  // The window's words are its context's tokens. Each token has a start's logit, then an end's.
  void add(const Example& window, std::span<const float> logits);
  // The next window is then another question's.
  Answer take();

 private:
  struct Choice {
    Answer answer;
    float logit_sum = 0;
  };

  int32_t most_tokens_;
  bool allows_none_;
  std::optional<Choice> best_;
  std::optional<Choice> none_;  // In the window that is surest of having an answer.
};

}  // namespace berth
