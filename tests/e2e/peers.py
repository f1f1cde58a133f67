"""Each task as its users run it in transformers or sentence-transformers: rows in, loss out."""

import itertools
from pathlib import Path

import torch
import transformers
from draws import NO_TARGET, berths_masking
from peer import Peer
from search_peers import Embedder, ListEmbedder, Reranker
from span_peers import Answerer, SpanTagger
from split_words import tokenizer_for_words, word_ids


class Labeller(Peer):
    """Classification, regression and multi-label."""

    def label(self, text):
        if self.job["task"] == "classification":
            return self.config.label2id[text]
        if self.job["task"] == "regression":
            return float(text)
        names = [name for _, name in sorted(self.config.id2label.items())]
        return [float(name in text.split(self.job["label_separator"])) for name in names]

    def encode(self, rows, keys=None):
        inputs = self.tokenize(*([row[name] for row in rows] for name in self.job["text_columns"]))
        labels = torch.tensor([self.label(row["label"]) for row in rows])
        inputs["labels"] = labels.to(self.model.dtype) if labels.is_floating_point() else labels
        return inputs


class Tagger(Peer):
    """As run_ner.py: a word's first piece carries its tag."""

    load_tokenizer = staticmethod(tokenizer_for_words)

    def read(self, path):
        sentences = Path(path).read_text().strip("\n").split("\n\n")
        return [[line.split("\t") for line in sentence.split("\n")] for sentence in sentences]

    def encode(self, rows, keys=None):
        inputs = self.tokenize(
            [[word for word, _ in row] for row in rows], is_split_into_words=True
        )
        inputs["labels"] = torch.full_like(inputs["input_ids"], NO_TARGET)
        for index, row in enumerate(rows):
            words = word_ids(self.tokenizer, [word for word, _ in row], self.max_length)
            for word in set(words) - {None}:
                inputs["labels"][index, words.index(word)] = self.config.label2id[row[word][1]]
        return inputs


class LanguageModel(Peer):
    """As run_clm.py and run_mlm.py, but keeping the last, short block. A row is a list of ids."""

    def read(self, path):
        text, length = Path(path).read_text(), self.max_length
        if self.job.get("line_by_line"):
            return self.tokenizer(text.splitlines(), truncation=True, max_length=length).input_ids
        lines = text.splitlines(keepends=self.job["task"] == "causal-lm")
        ids = list(itertools.chain(*self.tokenizer(lines).input_ids))
        return [ids[first : first + length] for first in range(0, len(ids), length)]

    def encode(self, rows, keys):
        def padded(lists, filler):
            tensors = [torch.tensor(each) for each in lists]
            return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=filler)

        inputs = labels = rows
        if self.job["task"] == "masked-lm":
            probability = self.job.get("mlm_probability", 0.15)
            masked = [
                berths_masking(key, ids, self.tokenizer, probability)
                for key, ids in zip(keys, rows, strict=True)
            ]
            inputs, labels = zip(*masked, strict=True)
        return transformers.BatchEncoding(
            {
                "input_ids": padded(inputs, self.tokenizer.pad_token_id),
                "attention_mask": padded([[1] * len(ids) for ids in rows], 0),
                "labels": padded(labels, NO_TARGET),
            }
        )

    def loss(self, rows, keys):
        # A mean over no targets is NaN in PyTorch, though its gradient is zero.
        return super().loss(rows, keys).nan_to_num()


def make_peer(job, folder, **config):
    peers = {
        "token-classification": Tagger,
        "masked-lm": LanguageModel,
        "causal-lm": LanguageModel,
        "embedding": Embedder,
        "reranking": Reranker,
        "question-answering": Answerer,
    }
    if job.get("train_file", "").endswith(".jsonl"):
        peers |= {"embedding": ListEmbedder, "token-classification": SpanTagger}
    return peers.get(job["task"], Labeller)(job, folder, **config)
