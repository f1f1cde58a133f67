"""Questions, and entities in raw text. A row is one window, from `tokenizers`' own overflow."""

import numpy as np
import torch
import transformers
from draws import NO_TARGET, berths_dropout
from peer import Peer


def windows_of(tokenizer, texts, max_length, stride):
    """The model's inputs for each window of the last text, and its tokens' offsets by place."""
    cut = tokenizer(
        *texts,
        truncation="only_second" if len(texts) == 2 else True,
        max_length=max_length,
        stride=stride,
        return_overflowing_tokens=True,
        return_offsets_mapping=True,
    )
    for index, offsets in enumerate(cut["offset_mapping"]):
        owners = cut.sequence_ids(index)
        inputs = {name: [cut[name][index]] for name in tokenizer.model_input_names if name in cut}
        places = {i: each for i, each in enumerate(offsets) if owners[i] == len(texts) - 1}
        yield transformers.BatchEncoding(inputs, tensor_type="pt"), places


def stride_of(job, max_length):
    return job.get("doc_stride", min(128, max_length // 2))


class WindowPeer(Peer):
    """Each window goes through the model alone, since padding would be inside a span's softmax."""

    def outputs(self, rows, keys):
        """Each window's logits, its loss, and the weight of that."""
        for index, (inputs, labels) in enumerate(rows):
            with berths_dropout(self.model, keys[index : index + 1]):
                given = transformers.BatchEncoding(dict(inputs) | labels, tensor_type="pt")
                yield self.read_output(self.model(**given.to(self.model.device)), given)

    def loss(self, rows, keys):
        return self.mean_loss(list(self.outputs(rows, keys)))

    @staticmethod
    def mean_loss(outputs):
        return sum(loss * weight for _, loss, weight in outputs) / sum(each[2] for each in outputs)

    @torch.no_grad()
    def evaluate(self, path):
        self.model.eval()
        rows = self.read(path)
        outputs = list(self.outputs(rows, np.zeros(len(rows), np.uint64)))
        return torch.cat([each[0] for each in outputs]).cpu(), self.mean_loss(outputs).item()


class Answerer(WindowPeer):
    """As run_qa.py."""

    ignores_shifts = True

    def read(self, path):
        windows = []
        for row in super().read(path):
            texts, stride = (row["question"], row["context"]), stride_of(self.job, self.max_length)
            for inputs, places in windows_of(self.tokenizer, texts, self.max_length, stride):
                start, end = self.targets(row["answers"], places)
                windows.append((inputs, {"start_positions": [start], "end_positions": [end]}))
        return windows

    @staticmethod
    def targets(answers, places):
        if not answers["text"]:
            return 0, 0
        begin = answers["answer_start"][0]
        end = begin + len(answers["text"][0])
        starts = [place for place, offsets in places.items() if offsets[0] <= begin]
        ends = [place for place, offsets in places.items() if offsets[1] >= end]
        return (starts[-1], ends[0]) if starts and ends else (0, 0)

    @staticmethod
    def read_output(output, given):
        logits = torch.stack([output.start_logits[0], output.end_logits[0]], dim=1)
        return logits, output.loss, 1


class SpanTagger(WindowPeer):
    """Every token of a span is tagged, in the one window where it is further from the edge."""

    def read(self, path):
        windows, stride = [], stride_of(self.job, self.max_length)
        for row in super().read(path):
            tags = self.tags_of(row)
            cut = list(windows_of(self.tokenizer, [row["text"]], self.max_length, stride))
            for index, (inputs, places) in enumerate(cut):
                first = stride - stride // 2 if index else 0
                end = len(places) - (stride // 2 if index + 1 < len(cut) else 0)
                labels = [NO_TARGET] * len(inputs["input_ids"][0])
                for place in list(places)[first:end]:
                    labels[place] = self.config.label2id[tags.pop(0)]
                windows.append((inputs, {"labels": [labels]}))
            assert not tags
        return windows

    def tags_of(self, row):
        whole = self.tokenizer(row["text"], add_special_tokens=False, return_offsets_mapping=True)
        tags = ["O"] * len(whole["input_ids"])
        for begin, end, kind in row["label"]:
            # A token that is only the space before a word has an empty span at that word's start.
            own = [i for i, (a, b) in enumerate(whole["offset_mapping"]) if begin <= a < end >= b]
            for place in own:
                tags[place] = f"{'I' if place > own[0] else 'B'}-{kind}"
        return tags

    @staticmethod
    def read_output(output, given):
        return output.logits[0], output.loss, (given["labels"] != NO_TARGET).sum()
