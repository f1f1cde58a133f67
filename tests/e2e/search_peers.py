"""Embeddings and rerankers under sentence-transformers' own losses."""

from pathlib import Path

import numpy as np
import pytest
import torch
from draws import berths_dropout, berths_new_matrix
from peer import Peer


class Embedder(Peer):
    """A SentenceTransformer, under one of that library's losses."""

    def __init__(self, job, folder, **config):
        library = pytest.importorskip("sentence_transformers")
        from sentence_transformers.sentence_transformer import losses, modules

        super().__init__(job, folder, **config)
        if self.is_output or (Path(folder) / "modules.json").exists():
            self.encoder = library.SentenceTransformer(str(folder), device="cpu")
        else:
            body = modules.Transformer(str(folder))
            body.processor = self.tokenizer
            body.max_seq_length = self.max_length
            pooling = modules.Pooling(self.config.hidden_size, job.get("pooling", "mean"))
            self.encoder = library.SentenceTransformer(modules=[body, pooling], device="cpu")
        self.encoder[0].model = self.model
        if job.get("lora_r"):
            for module in list(self.encoder)[2:]:
                module.requires_grad_(False)
        if "max_length" in job and not self.is_output:
            self.encoder.max_seq_length = job["max_length"]
        self.ignores_shifts = job["loss"] == "triplet"
        self.trained = self.make_loss(losses).to(self.model.dtype)
        if "matryoshka_dims" in job:
            self.trained = losses.MatryoshkaLoss(self.encoder, self.trained, job["matryoshka_dims"])

    def other_parameters(self):
        named = self.encoder.named_parameters()
        return [(name.replace(".", "_Dense.", 1), p) for name, p in named if ".linear." in name[:9]]

    def make_loss(self, losses):
        name, options = self.job["loss"], {}
        if name != "softmax":
            for key in {"scale", "margin"} & self.job.keys():
                options["triplet_margin" if name == "triplet" else key] = self.job[key]
            return {
                "cosine": losses.CosineSimilarityLoss,
                "cosent": losses.CoSENTLoss,
                "contrastive": losses.ContrastiveLoss,
                "multiple-negatives": losses.MultipleNegativesRankingLoss,
                "triplet": losses.TripletLoss,
                "margin-mse": losses.MarginMSELoss,
            }[name](self.encoder, **options)
        self.classes = sorted({row["label"] for row in self.read(self.job["train_file"])})
        loss = losses.SoftmaxLoss(self.encoder, self.config.hidden_size, len(self.classes))
        name, shape = "softmax_loss.classifier.weight", loss.classifier.weight.shape
        weight = berths_new_matrix(self.seed, name, shape, self.config.initializer_range)
        loss.classifier.load_state_dict({"weight": weight, "bias": torch.zeros(shape[0])})
        return loss

    def preprocess(self, texts, column):
        """A result is given its own prompts, and not the job's."""
        name = "document" if column else "query"
        prompt = self.job.get(f"{name}_prompt")
        return self.encoder.preprocess(
            texts, prompt=self.encoder.prompts[name] if prompt and self.is_output else prompt
        )

    def encode(self, rows, keys=None):
        """The arguments of the loss: each column's features, and the labels."""
        from sentence_transformers.util import batch_to_device

        device = self.model.device
        columns = [[row[name] for row in rows] for name in self.job["text_columns"]]
        features = [
            batch_to_device(self.preprocess(texts, i), device) for i, texts in enumerate(columns)
        ]
        to_label = self.classes.index if self.job["loss"] == "softmax" else float
        return features, torch.tensor([to_label(row.get("label", 0)) for row in rows]).to(device)

    def loss(self, rows, keys):
        from sentence_transformers.base.losses.merged_forward import column_merging_disabled

        features, labels = self.encode(rows)
        lengths = np.array([each["attention_mask"].sum(1).tolist() for each in features])
        starts = lengths.cumsum(0) - lengths
        # The masks are handed out for one forward pass of each column.
        with column_merging_disabled(), berths_dropout(self.model, keys, starts):
            return self.trained(features, labels)

    @torch.no_grad()
    def evaluate(self, path):
        """The first column's embeddings, and the mean by term of each batch's loss."""
        rows, size = self.read(path), self.job["batch_size"]
        texts = [row[self.job["text_columns"][0]] for row in rows]
        embeddings = self.encoder.encode(texts, convert_to_tensor=True).cpu()
        batches = [rows[first : first + size] for first in range(0, len(rows), size)]
        losses, weights = zip(*map(self.batch_loss, batches), strict=True)
        return embeddings, np.average(losses, weights=weights)

    def batch_loss(self, rows):
        """In evaluation, with the number of its terms."""
        return self.trained.eval()(*self.encode(rows)).item(), len(rows)


class ListEmbedder(Embedder):
    """That library takes no lists of negatives, so its losses are given their embeddings."""

    def embed(self, rows, keys):
        """For each row, its texts' embeddings."""
        from sentence_transformers.util import batch_to_device

        texts = [[row["query"], row["positive"], *row["negatives"]] for row in rows]
        found, starts = [[] for _ in rows], np.zeros(len(rows), int)
        for column in range(max(map(len, texts))):
            owners = [i for i, own in enumerate(texts) if len(own) > column]
            features = self.preprocess([texts[i][column] for i in owners], column)
            with berths_dropout(self.model, keys[owners], [starts[owners]]):
                output = self.encoder(batch_to_device(features, self.model.device))
            starts[owners] += features["attention_mask"].sum(1).tolist()
            for owner, embedding in zip(owners, output["sentence_embedding"], strict=True):
                found[owner].append(embedding)
        return found

    def loss(self, rows, keys):
        from sentence_transformers.sentence_transformer.losses.matryoshka import shrink

        found = self.embed(rows, keys)
        labels = [row["label"] for row in rows if "label" in row]
        margins = torch.tensor([own[0] - other for own in labels for other in own[1:]])
        columns = [[own[k] for own in found for _ in own[2:]] for k in (0, 1)]
        if self.job["loss"] == "multiple-negatives":
            columns = [[own[k] for own in found] for k in (0, 1)]
        columns = [torch.stack(each) for each in (*columns, [x for own in found for x in own[2:]])]
        sizes = self.job.get("matryoshka_dims")
        nested = (
            [[shrink(each, size) for each in columns] for size in sizes] if sizes else [columns]
        )
        take = getattr(self.trained, "loss", self.trained).compute_loss_from_embeddings
        return sum(take(each, margins.to(self.model.device)) for each in nested)

    def batch_loss(self, rows):
        terms = len(rows) if self.job["loss"] == "multiple-negatives" else count_negatives(rows)
        return self.loss(rows, np.zeros(len(rows), np.uint64)).item(), terms


def count_negatives(rows):
    return sum(len(row["negatives"]) for row in rows)


class Reranker(Peer):
    """A CrossEncoder. Its rows are labelled pairs under binary cross-entropy, else lists."""

    def __init__(self, job, folder, **config):
        library = pytest.importorskip("sentence_transformers")
        from sentence_transformers.cross_encoder import losses

        super().__init__(job, folder, **config)
        self.encoder = library.CrossEncoder(str(folder), device="cpu", max_length=self.max_length)
        self.encoder[0].model = self.model
        self.ignores_shifts = job["loss"] != "binary-cross-entropy"
        self.take = {
            "binary-cross-entropy": losses.BinaryCrossEntropyLoss,
            "margin-mse": losses.MarginMSELoss,
            "listnet": lambda model: losses.ListNetLoss(model, mini_batch_size=-1),
        }[job["loss"]](self.encoder)

    @staticmethod
    def pairs_of(row):
        if "text" in row:
            return [(row["text"], row["text2"])]
        return [(row["query"], each) for each in (row["positive"], *row["negatives"])]

    def starts_of(self, row):
        lengths = self.encoder.preprocess(self.pairs_of(row))["attention_mask"].sum(1).numpy()
        return lengths.cumsum() - lengths

    def loss(self, rows, keys):
        device = self.model.device
        if self.job["loss"] == "binary-cross-entropy":
            labels = torch.tensor([float(row["label"]) for row in rows], device=device)
            with berths_dropout(self.model, keys):
                return self.take(
                    [[row[name] for row in rows] for name in ("text", "text2")], labels
                )
        labels = [torch.tensor(row["label"], device=device) for row in rows]
        documents = [[document for _, document in self.pairs_of(row)] for row in rows]
        if self.job["loss"] == "listnet":
            starts = np.concatenate([self.starts_of(row) for row in rows])
            with berths_dropout(self.model, keys.repeat([len(own) for own in labels]), [starts]):
                return self.take([[row["query"] for row in rows], documents], labels)
        # It takes rows of one length, so each goes by itself.
        total = 0
        for i, row in enumerate(rows):
            with berths_dropout(self.model, keys[i : i + 1], self.starts_of(row)):
                columns = [[text] for text in (row["query"], *documents[i])]
                total += self.take(columns, labels[i][None]) * len(row["negatives"])
        return total / count_negatives(rows)

    @torch.no_grad()
    def evaluate(self, path):
        rows = self.read(path)
        pairs = [pair for row in rows for pair in self.pairs_of(row)]
        logits = self.encoder.predict(
            pairs, activation_fn=torch.nn.Identity(), convert_to_tensor=True
        )
        loss = self.loss(rows, np.zeros(len(rows), np.uint64)).item()
        return logits.cpu(), loss
