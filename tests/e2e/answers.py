"""A question's answer by transformers' model and the rules of its run_qa.py, and SQuAD's scores."""

import itertools

import numpy as np
import torch
import transformers
from span_peers import windows_of
from transformers.data.metrics import squad_metrics


def flat_rows(squad):
    return [
        question | {"context": paragraph["context"]}
        for article in squad["data"]
        for paragraph in article["paragraphs"]
        for question in paragraph["qas"]
    ]


@torch.no_grad()
def expected_answers(folder, rows, max_length=384, stride=128, longest=30, allows_none=False):
    """The start and the end of each in its context, or None."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(folder).eval()
    found = []
    for row in rows:
        spans, of_none = [], []
        texts = (row["question"].lstrip(), row["context"])
        for inputs, places in windows_of(tokenizer, texts, max_length, stride):
            output = model(**inputs)
            starts, ends = output.start_logits[0].numpy(), output.end_logits[0].numpy()
            of_none.append(starts[0] + ends[0])
            spans += [
                (starts[i] + ends[j], (places[i][0], places[j][1]))
                for i, j in itertools.product(np.argsort(-starts)[:20], np.argsort(-ends)[:20])
                if i in places and j in places and 0 <= j - i < longest
            ]
        score, span = max(spans, default=(0, None))
        found.append(None if allows_none and min(of_none) > score else span)
    return found


def squad_scores(rows, answers):
    def best(score, row, answer):
        wanted = [
            each["text"] for each in row["answers"] if squad_metrics.normalize_answer(each["text"])
        ]
        return max(score(each, answer) for each in wanted or [""])

    return {
        name: np.mean([best(score, *each) for each in zip(rows, answers, strict=True)])
        for name, score in [
            ("exact_match", squad_metrics.compute_exact),
            ("f1", squad_metrics.compute_f1),
        ]
    }
