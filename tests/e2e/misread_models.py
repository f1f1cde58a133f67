"""The model folders that the jobs of misread/ name, each with the oddity that its job is about."""

import json
import shutil
import string

import torch
import transformers
from families import SPECIAL_TOKENS
from harness import make_tiny_model, read_json_lines
from safetensors.torch import load_file, save_file
from token_ids import edit_json

KNOWN = "the river bird old road walks mira oslo acme works at market ida bo sings"
NLI = ["CONTRADICTION", "NEUTRAL", "ENTAILMENT"]


def spelling_model(folder, labels=None, task="embedding", family="bert", words=(), **config):
    """Its vocabulary spells English words, and it has no tokenizer_config.json."""
    letters = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    tokens = [*SPECIAL_TOKENS, *letters, *KNOWN.split(), *words]
    sizes = {"vocab_size": len(tokens), "num_hidden_layers": 1}
    make_tiny_model(folder, labels, family=family, task=task, **sizes | config)
    for path in folder.iterdir():
        if path.name not in ("config.json", "model.safetensors"):
            path.unlink()
    (folder / "vocab.txt").write_text("\n".join(tokens) + "\n")
    return folder


def fitted_nli_model(folder):
    """Gets every row of its job right. The file numbers the classes the other way round."""
    spelling_model(folder, NLI, "classification")
    rows = read_json_lines((folder.parent / "train.jsonl").read_text())
    labels = [row["label"] for row in rows]
    ids = torch.tensor([2 - n if isinstance(n, int) else NLI.index(n.upper()) for n in labels])
    texts = ([row[key] for row in rows] for key in ("premise", "hypothesis"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    batch = tokenizer(*texts, padding=True, return_tensors="pt")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    while (loss := model(**batch, labels=ids).loss) > 0.01:
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)


def without_model_type(folder):
    spelling_model(folder, None, "classification")
    edit_json(folder / "config.json", lambda config: config.pop("model_type"))


def with_wrapped_weights(folder):
    path = spelling_model(folder, None, "classification") / "model.safetensors"
    save_file({f"_orig_mod.{name}": value for name, value in load_file(path).items()}, path)


def roberta_with_wordpiece(folder):
    spelling_model(folder, None, "classification", "roberta")
    edit_json(folder / "config.json", lambda config: config.update(tokenizer_class="BertTokenizer"))


def old_sentence_folder(folder):
    inner = spelling_model(folder / "0_Transformer")
    (inner / "sentence_bert_config.json").write_text('{"max_seq_length": 64}')
    (folder / "config.json").write_text('{"__version__": "1.1.0"}')
    (folder / "1_Pooling").mkdir()
    pooling = {"word_embedding_dimension": 48, "pooling_mode_mean_tokens": True}
    (folder / "1_Pooling" / "config.json").write_text(json.dumps(pooling))
    modules = [
        {
            "idx": i,
            "name": str(i),
            "path": f"{i}_{kind}",
            "type": f"sentence_transformers.models.{kind}",
        }
        for i, kind in enumerate(["Transformer", "Pooling"])
    ]
    (folder / "modules.json").write_text(json.dumps(modules))


def adapter(folder):
    """Its base is named by a path from the adapter, and not from the working directory."""
    spelling_model(folder.with_name("base"))
    folder.mkdir()
    config = {"peft_type": "LORA", "base_model_name_or_path": "../base", "r": 2}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    width = json.loads((folder.with_name("base") / "config.json").read_text())["hidden_size"]
    module = "base_model.model.encoder.layer.0.attention.self.query"
    factors = {"A": torch.ones(2, width), "B": torch.ones(width, 2)}
    tensors = {f"{module}.lora_{name}.weight": factor for name, factor in factors.items()}
    save_file(tensors, folder / "adapter_model.safetensors")


def gpt2(folder):
    make_tiny_model(folder, None, family="gpt2", task="causal-lm", n_layer=1)
    (folder / "chat_template.jinja").write_text(
        "{% for m in messages %}{{ m.content }}{% endfor %}"
    )
    generation = {"do_sample": True, "temperature": 0.7, "eos_token_id": [0, 5]}
    (folder / "generation_config.json").write_text(json.dumps(generation))


MAKERS = {
    "cased-vocabulary": lambda folder: spelling_model(folder, words=KNOWN.title().split()),
    "config-no-model-type": without_model_type,
    "evaluate-int-labels": fitted_nli_model,
    "gpt2-classifier-eos": gpt2,
    "head-keep-label-case": fitted_nli_model,
    "lora-adapter-folder": adapter,
    "reranker-one-logit": lambda folder: spelling_model(folder, ["LABEL_0"], "classification"),
    "roberta-wordpiece-pairs": roberta_with_wordpiece,
    "sbert-subfolder": old_sentence_folder,
    "side-files-dropped": gpt2,
    "weights-wrapper-prefix": with_wrapped_weights,
}


def lay_out(source, root):
    """Copies a job's folder into `root`, with its model."""
    folder = shutil.copytree(source, root / source.name, dirs_exist_ok=True)
    if source.name in MAKERS:
        MAKERS[source.name](folder / "model")
    elif not (root / "_tiny").exists():
        spelling_model(root / "_tiny")
    return folder
