"""Each job of misread/ gives the right result, or is refused with advice that works.

BERTH_MISREAD names another folder of the same jobs, which brings its own models.
"""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from harness import Output, berth, read_json_lines, run_program
from misread_models import NLI, lay_out
from safetensors.torch import load_file

JOBS = Path(__file__).with_name("misread")
DEVICES = ("--devices", "cpu@1GiB")
CHECKS = {}


class Job:
    def __init__(self, folder):
        self.folder = folder

    def run(self, *flags, exit_code=0):
        command = ["train", "job.yaml", "--output_dir", "out", "--overwrite", *DEVICES, *flags]
        return berth(*command, exit_code=exit_code, cwd=self.folder)

    def train(self, *flags):
        self.messages = self.run(*flags).stderr
        self.result = Output(self.folder / "out")
        return self.result.report

    def labels(self, *flags):
        """The number of rows, and each class's count."""
        data = self.train(*flags)["plan"]["data"]
        counts = dict(zip(data["labels"], data["train_label_counts"], strict=True))
        return data["train_rows"], counts

    def refusal(self, *phrases):
        message = self.run(exit_code=2).stderr
        assert [phrase for phrase in phrases if phrase not in message] == [], message
        return message

    def convert(self, cause, source):
        """Runs the line that the refusal gives, and returns the flag for the file that it makes."""
        line = next(code for code in re.findall("`(.+?)`", self.refusal(cause)) if "rows." in code)
        run_program("bash", "-c", line.replace("FILE", source), cwd=self.folder)
        return "--train_file", re.findall(r"rows\.(?:tsv|conll)", line)[-1]

    def rows(self):
        return read_json_lines((self.folder / "train.jsonl").read_text())


def check(*names):
    return lambda function: CHECKS.update(dict.fromkeys(names, function))


@check("all-unk")
def _(job):
    job.refusal("100%", "unknown to the vocabulary", "max_unknown_share: 1")
    assert job.train("--max_unknown_share", 1)["plan"]["data"]["unknown_share"] == 1


@check("cased-vocabulary")
def _(job):
    job.refusal("cased", "do_lower_case")
    job.train("--do_lower_case", "false")
    tokenizer = transformers.AutoTokenizer.from_pretrained(job.result.folder)
    assert tokenizer.tokenize("Mira") == ["Mira"]


@check("cats-dict")
def _(job):
    assert job.labels() == (4, {"rude": 2, "spam": 2})


@check("config-no-model-type", "weights-wrapper-prefix")
def _(job):
    job.train("--learning_rate", 1e-12)
    given = {
        k.removeprefix("_orig_mod."): v
        for k, v in load_file(job.folder / "model/model.safetensors").items()
    }
    saved = transformers.AutoModelForSequenceClassification.from_pretrained(job.result.folder)
    torch.testing.assert_close(dict(saved.state_dict()), given)


@check("conll-blank-word")
def _(job):
    assert job.labels() == (2, {"B-LOC": 1, "B-PER": 1, "O": 3})
    assert job.result.report["plan"]["data"]["unscored_words"] == 1
    assert "word is empty (line 2)" in job.messages


@check("conll-nested-last-column")
def _(job):
    job.refusal("which column holds the tags", "label_column")
    assert job.labels("--label_column", 2) == (3, {"B-ORG": 2, "B-PER": 2, "I-ORG": 1, "O": 3})


@check("conll-numbered-from-0")
def _(job):
    assert job.labels() == (2, {"B-LOC": 1, "B-PER": 2, "O": 2})
    assert "mira visits oslo" in job.messages


@check("conll-sentence-per-line")
def _(job):
    converted = job.convert("a whole sentence and its tags", "train.tsv")
    assert job.labels(*converted) == (3, {"B-LOC": 1, "B-PER": 1, "O": 6})


@check("conll-word-rows-csv")
def _(job):
    assert job.labels() == (2, {"B-LOC": 1, "B-PER": 1, "O": 2})


@check("conll-word-rows-tsv")
def _(job):
    assert job.labels() == (3, {"B-LOC": 1, "B-PER": 2, "O": 3})


@check("evaluate-int-labels")
def _(job):
    assert job.train()["validation"]["accuracy"] == 1
    command = ["evaluate", "model", "train.jsonl", *DEVICES]
    assert "--labels" in berth(*command, exit_code=2, cwd=job.folder).stderr
    order = [word for label in reversed(NLI) for word in ("--labels", label)]
    assert json.loads(berth(*command, *order, cwd=job.folder).stdout)["accuracy"] == 1
    command[1] = "out"
    assert json.loads(berth(*command, cwd=job.folder).stdout)["accuracy"] == 1


@check("fasttext")
def _(job):
    assert job.labels(*job.convert("fastText", "train.txt")) == (3, {"bad": 1, "good": 2})


@check("folder-per-class")
def _(job):
    assert job.labels() == (2, {"bad": 1, "good": 1})


@check("gpt2-classifier-eos")
def _(job):
    assert job.train()["validation"]["accuracy"] == 1
    lines = berth("predict", "out", "train.jsonl", *DEVICES, cwd=job.folder).stdout.splitlines()
    ours = torch.tensor([list(json.loads(line)["scores"].values()) for line in lines])
    tokenizer = transformers.AutoTokenizer.from_pretrained(job.result.folder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(job.result.folder)
    batch = tokenizer([row["text"] for row in job.rows()], padding=True, return_tensors="pt")
    torch.testing.assert_close(model(**batch).logits.softmax(-1), ours, atol=1e-5, rtol=0)


@check("head-keep-label-case")
def _(job):
    assert job.train()["validation"]["accuracy"] == 1


@check("list-cells-as-classes")
def _(job):
    job.refusal("looks like a list", "task: multi-label")
    assert job.labels("--task", "multi-label") == (4, {"a": 3, "b": 3})


@check("lora-adapter-folder")
def _(job):
    if os.environ.get("BERTH_MISREAD"):  # That folder's adapter is for no layer at all.
        job.refusal("adapter_model.safetensors", "model.x.lora_A")
    else:
        assert job.train()["job"]["lora_r"] == 2 and "carries on with it" in job.messages


@check("mnrl-duplicates")
def _(job):
    assert job.train()["validation"]["accuracy"] == 1


@check("multihot-vector")
def _(job):
    assert job.labels() == (3, {"rude": 1, "spam": 1, "threat": 2})


@check("named-labels-one-absent")
def _(job):
    assert job.labels() == (4, {"neg": 2, "neu": 0, "pos": 2})


@check("nested-json")
def _(job):
    text, label = "data.text", "annotations.0.result.0.value.choices.0"
    job.refusal("nested", text, label)
    assert job.labels("--text_columns", text, "--label_column", label) == (2, {"Bad": 1, "Good": 1})


@check("onehot-columns")
def _(job):
    job.refusal("label_columns")
    path = job.folder / "job.yaml"
    columns = "label_columns: [rude, spam, threat]"
    path.write_text(path.read_text().replace("label_column: rude", columns))
    assert job.labels() == (4, {"rude": 2, "spam": 1, "threat": 1})
    assert (
        json.loads(berth("evaluate", "out", "train.csv", *DEVICES, cwd=job.folder).stdout)["rows"]
        == 4
    )


@check("pair-beside-extra-columns")
def _(job):
    assert job.train()["plan"]["data"]["text_columns"] == ["sentence1", "sentence2"]


@check("prodigy-answer")
def _(job):
    job.refusal('"reject"', '`filter: "answer=accept"`')
    assert job.labels("--filter", "answer=accept") == (2, {"RUDE": 1, "SPAM": 1})
    assert job.labels("--ignore_columns", "answer")[0] == 5


@check("reranker-one-logit")
def _(job):
    from sentence_transformers import CrossEncoder

    job.refusal("binary cross-entropy", "task: reranking")
    assert "head: new" in job.run("--task", "classification", exit_code=2).stderr
    job.train("--task", "reranking", "--dropout", 0)
    model = re.search("model: (.+)", (job.folder / "job.yaml").read_text())[1]
    before = CrossEncoder(str(job.folder / model) if model.startswith(".") else model)
    pairs = [(row["query"], row["passage"]) for row in job.rows()]
    logits = before.predict(pairs, activation_fn=torch.nn.Identity(), convert_to_tensor=True)
    wanted = torch.tensor([float(row["label"]) for row in job.rows()])
    loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, wanted)
    assert job.result.column("loss") == pytest.approx([loss.item()], abs=1e-5)
    ranked = CrossEncoder(str(job.result.folder)).rank(pairs[0][0], [pair[1] for pair in pairs])
    assert len(ranked) == len(pairs)


@check("roberta-wordpiece-pairs")
def _(job):
    assert job.labels() == (4, {"0": 2, "1": 2})
    classify = transformers.pipeline("text-classification", str(job.result.folder))
    row = job.rows()[0]
    theirs = classify({"text": row["sentence1"], "text_pair": row["sentence2"]})
    lines = berth("predict", "out", "train.jsonl", *DEVICES, cwd=job.folder).stdout.splitlines()
    assert json.loads(lines[0])["scores"][theirs["label"]] == pytest.approx(
        theirs["score"], abs=1e-5
    )


@check("sbert-subfolder")
def _(job):
    from sentence_transformers import SentenceTransformer

    assert job.train()["job"]["max_length"] == 64
    assert SentenceTransformer(str(job.result.folder)).max_seq_length == 64


@check("side-files-dropped")
def _(job):
    job.train()
    for name in ("chat_template.jinja", "generation_config.json"):
        assert (job.result.folder / name).read_bytes() == (job.folder / "model" / name).read_bytes()


@check("single-quote-csv")
def _(job):
    job.refusal("line 1: a field seems to be in single quotes", "quote_char")
    assert job.labels("--quote_char", "'") == (3, {"bad": 1, "good": 2})
    assert "the bird sings; the river walks" in job.messages


@check("tagging-char-spans")
def _(job):
    rows, counts = job.labels()
    assert rows == 2 and counts["B-LOC"] == counts["B-PER"] == 1


@check("tagging-list-cells")
def _(job):
    assert job.labels() == (2, {"B-LOC": 1, "B-PER": 1, "O": 2})


@check("tags-bilou-f1")
def _(job):
    assert job.train()["validation"]["f1"] == 0


@check("tags-plain-f1")
def _(job):
    scores = job.train()["validation"]
    assert (scores["precision"], scores["recall"]) == (1, 0.5)
    assert scores["f1"] == pytest.approx(2 / 3)


@check("tags-pos-f1")
def _(job):
    scores = job.train()["validation"]
    assert scores["accuracy"] == 0
    assert not {"f1", "precision", "recall"} & scores.keys()


@check("unlabelled-minus-one")
def _(job):
    job.refusal("line 31", '"-1"', "ignore_labels")
    assert job.labels("--ignore_labels", -1)[0] == sum(row["label"] >= 0 for row in job.rows())


@check("unnamed-last-columns")
def _(job):
    assert job.labels() == (4, {"offer": 2, "plain": 2})
    assert "in a column with no name (line 3)" in job.messages


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("misread")


@pytest.mark.parametrize("name", sorted(job.parent.name for job in JOBS.glob("*/job.yaml")))
def test_the_right_result(root, name):
    if other := os.environ.get("BERTH_MISREAD"):
        shutil.copytree(other, root, dirs_exist_ok=True, copy_function=shutil.copyfile)
        CHECKS[name](Job(root / name))
    else:
        CHECKS[name](Job(lay_out(JOBS / name, root)))
