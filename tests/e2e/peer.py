"""A job's model in transformers, on which each task's peer is built."""

import csv
from pathlib import Path

import torch
import torch.nn.functional as F
import transformers
from draws import berths_dropout, example_keys
from families import AUTO_CLASSES
from harness import read_json_lines
from partial_training import choose_what_trains


def load_model(folder, task="classification", spare_weights=False, **options):
    """Loads the task's model, which must have exactly the weights that transformers expects."""
    model, loading = getattr(transformers, AUTO_CLASSES[task]).from_pretrained(
        folder, attn_implementation="eager", output_loading_info=True, **options
    )
    if spare_weights:
        del loading["unexpected_keys"]
    assert not any(loading.values()), loading
    return model


class Peer:
    """The model in `folder`, set up for the job. `config` overrides the model's own."""

    load_tokenizer = transformers.AutoTokenizer.from_pretrained
    # Whether its loss may be the same if all of a row's outputs shift together.
    ignores_shifts = False

    def __init__(self, job, folder, **config):
        self.job = job
        self.seed = job.get("seed", 42)
        # The job's own model may need help, as a published one does. berth's outputs get none.
        self.is_output = str(folder) != job["model"]
        self.model = load_model(folder, job["task"], spare_weights=not self.is_output, **config)
        self.config = self.model.config
        if not self.is_output:
            choose_what_trains(self.model, job)
        self.trained = self.model  # Holds every parameter that the optimizer sees.
        self.tokenizer = (Peer if self.is_output else self).load_tokenizer(folder)
        if self.tokenizer.pad_token is None and (not self.is_output or job["task"] == "causal-lm"):
            self.tokenizer.pad_token = self.tokenizer.eos_token
            self.config.pad_token_id = self.tokenizer.pad_token_id
        positions = self.config.max_position_embeddings
        follows_pad = self.config.model_type in ("roberta", "xlm-roberta", "camembert", "mpnet")
        limit = positions - 2 if follows_pad else positions
        self.max_length = job.get("max_length", limit)

    def read(self, path):
        if str(path).endswith(".jsonl"):
            return read_json_lines(Path(path).read_text())
        with open(path, newline="") as file:
            return list(csv.DictReader(file))

    def other_parameters(self):
        """Those outside transformers' model that are saved, under berth's names."""
        return []

    def encode(self, rows, keys):
        """The arguments of the model's forward pass, labels included."""
        raise NotImplementedError

    def loss(self, rows, keys):
        """A training batch's, with berth's dropout for the rows with these keys."""
        inputs = self.encode(rows, keys).to(self.model.device)
        with berths_dropout(self.model, keys):
            output = self.model(**inputs)
        if "class_weights" not in self.job and "label_smoothing_factor" not in self.job:
            return output.loss
        logits, labels = output.logits.flatten(end_dim=-2), inputs["labels"]
        weights = self.class_weights().to(logits)
        if labels.is_floating_point():
            return F.binary_cross_entropy_with_logits(logits, labels, pos_weight=weights)
        smoothing = self.job.get("label_smoothing_factor", 0)
        return F.cross_entropy(logits, labels.flatten(), weights, label_smoothing=smoothing)

    def class_weights(self):
        from sklearn.utils.class_weight import compute_class_weight

        given, count = self.job.get("class_weights"), self.config.num_labels
        if given != "balanced":
            return torch.tensor(given or [1.0] * count)
        labels = self.encode(self.read(self.job["train_file"]), None)["labels"]
        if labels.is_floating_point():
            return (1 - labels).sum(0) / labels.sum(0)
        ids = labels[labels >= 0].numpy()
        return torch.tensor(compute_class_weight(given, classes=torch.arange(count).numpy(), y=ids))

    @torch.no_grad()
    def evaluate(self, path):
        """The model's outputs for the rows of a file, with no padding, and its loss."""
        rows = self.read(path)
        inputs = self.encode(rows, example_keys(self.seed, 0, range(len(rows))))
        output = self.model.eval()(**inputs.to(self.model.device))
        by_token = output.logits.dim() == 3
        logits = output.logits[inputs["attention_mask"] == 1] if by_token else output.logits
        # DeBERTa flattens a regression's, unless its config has a problem_type.
        return logits.view(len(logits), -1).cpu(), output.loss.item()

    def tokenize(self, *texts, **options):
        cut = {"truncation": True, "max_length": self.max_length}
        return self.tokenizer(*texts, padding=True, return_tensors="pt", **cut, **options)
