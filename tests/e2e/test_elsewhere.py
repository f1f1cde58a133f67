"""A result behaves in transformers and sentence-transformers as it did in berth."""

import shutil

import pytest
import torch
import transformers
from harness import berth, make_rows, train
from model_folders import load_and_save
from predictions import evaluate, load, predict, sentence_model
from sentence_transformers import CrossEncoder, SentenceTransformer
from tasks import make_task_model, make_task_rows, write_task_job
from token_ids import edit_json, json_lines, tool

LONG = " ".join(f"w{i}" for i in range(40))
PAIRS = [("w1 w2", "w3"), ("w4", LONG), (LONG, "w7 w8")]
END = "<|endoftext|>"
PROMPTS = {"query": "w50 ", "document": "w51 w52 ", "topic": "w53 "}


def rows_file(path, rows):
    path.write_text(json_lines(rows))
    return path


def batch_scores(folder, texts):
    """The first class's, from one padded batch that is cut as the tokenizer sees fit."""
    model, tokenizer = load(folder, "classification")
    batch = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
    return model(**batch).logits.softmax(-1)[:, 0].tolist()


def our_scores(folder, texts):
    file = rows_file(folder.parent / "texts.jsonl", [{"text": text} for text in texts])
    return [next(iter(row["scores"].values())) for row in predict(folder, file)]


def test_the_length_limit_goes_with_the_model(in_version_4, tmp_path, tiny_model):
    out = load_and_save(tmp_path, tiny_model, "classification", max_length=8).folder
    ours = our_scores(out, ["w1", LONG])
    assert ours == pytest.approx(batch_scores(out, ["w1", LONG]), abs=1e-5)
    assert ours == pytest.approx(in_version_4(batch_scores, out, ["w1", LONG]), abs=1e-5)
    assert ours != pytest.approx(batch_scores(tiny_model, ["w1", LONG]), abs=1e-3)

    (out / "report.json").unlink()
    assert our_scores(out, ["w1", LONG]) == ours
    further = load_and_save(tmp_path / "further", out, "classification")
    assert further.report["job"]["max_length"] == 8
    language = load_and_save(tmp_path / "language", out, "masked-lm")
    assert language.report["job"]["max_length"] == 128
    assert transformers.AutoTokenizer.from_pretrained(language.folder).model_max_length == 128


def test_gpt2_classifies_by_the_token_that_transformers_does(in_version_4, tmp_path):
    model = make_task_model(tmp_path / "model", "gpt2", "classification")
    rows = [row | {"text": row["text"] + END} for row in make_rows(16)]
    output = train(write_task_job(tmp_path, model, "classification", rows, rows, max_steps=2))
    texts = [f"w1{END}", f"w2 w3{END}{END}", f"w4{END} w5", END * 2, "w6", f"{END}w7 w8 w9"]
    ours = our_scores(output.folder, texts)
    assert ours == pytest.approx(batch_scores(output.folder, texts), abs=1e-5)
    assert ours == pytest.approx(in_version_4(batch_scores, output.folder, texts), abs=1e-5)
    again = evaluate(output.folder, tmp_path / "validation.csv")
    assert again["loss"] == pytest.approx(output.report["validation"]["loss"], abs=1e-5)

    # A folder's own pad_token_id decides, be it none or an ordinary token.
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    for pad in (None, tokenizer.convert_tokens_to_ids("6")):
        edit_json(model / "config.json", lambda config, pad=pad: config.update(pad_token_id=pad))
        theirs, _ = load(model, "classification")
        logits = [theirs(**tokenizer(text, return_tensors="pt")).logits[0] for text in texts]
        expected = [each.softmax(-1)[0].item() for each in logits]
        assert our_scores(model, texts) == pytest.approx(expected, abs=1e-5)


@pytest.fixture(scope="module")
def prompted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prompted")
    body = make_task_model(folder / "body", "bert", "embedding")
    model = SentenceTransformer(str(body), prompts=PROMPTS, default_prompt_name="topic")
    model.save(str(folder / "model"), create_model_card=False)
    return folder / "model"


def test_each_column_gets_the_prompt_of_its_role(tmp_path, prompted):
    model = sentence_model(prompted)
    rows = make_task_rows("embedding", 8, loss="multiple-negatives", negatives=1)
    columns = [[row[name] for row in rows] for name in rows[0]]
    file = rows_file(tmp_path / "rows.jsonl", rows)

    def loss(of_queries, of_documents):
        vectors = of_queries(columns[0]), of_documents(columns[1] + columns[2])
        return torch.nn.functional.cross_entropy(20 * model.similarity(*vectors), torch.arange(8))

    def ours(*flags):
        named = [word for name in rows[0] for word in ("--text_columns", name)]
        return pytest.approx(evaluate(prompted, file, *named, *flags)["loss"], abs=1e-5)

    def with_prompt(prompt):
        return [lambda texts: model.encode(texts, prompt=prompt)] * 2

    assert ours() == loss(model.encode_query, model.encode_document).item()
    assert ours("--prompt_name", "query") == loss(*with_prompt(PROMPTS["query"])).item()
    assert ours("--use_prompts", "false") == loss(*with_prompt("")).item()

    scored = rows_file(
        tmp_path / "scored.jsonl", [{"text1": "w1", "text2": "w2", "label": n} for n in (0, 1)]
    )
    _, row, _ = tool("train", prompted, scored, "task", "embedding")
    assert row["ids"] == sum(model.tokenizer(["w53 w1", "w53 w2"])["input_ids"], [])


@pytest.mark.parametrize(
    ("keys", "default"),
    [({}, "w53 "), ({"prompt_name": "query"}, "w50 "), ({"use_prompts": False}, "")],
)
def test_the_result_has_the_prompts_that_it_was_trained_with(tmp_path, prompted, keys, default):
    out = load_and_save(tmp_path, prompted, "embedding", **keys).folder
    (row,) = predict(out, rows_file(tmp_path / "text.jsonl", [{"text": "w1"}]))
    result = sentence_model(out)
    assert row["embedding"] == pytest.approx(result.encode("w1"), abs=1e-5)
    assert (result.encode("w1") == sentence_model(prompted).encode("w1", prompt=default)).all()
    assert result.prompts == (PROMPTS if default else {"query": "", "document": ""})


def test_prompts_that_cannot_be_given_are_refused(tmp_path, prompted, tiny_model):
    def refusal(model, task="embedding", **keys):
        return berth("plan", write_task_job(tmp_path, model, task, **keys), exit_code=2).stderr

    assert '"topic"' in refusal(prompted, prompt_name="passage")
    assert "no effect" in refusal(prompted, prompt_name="query", use_prompts=False)
    assert "no effect" in refusal(tiny_model, prompt_name="query")
    assert "is for embedding" in refusal(tiny_model, "classification", use_prompts=False)
    model = shutil.copytree(prompted, tmp_path / "model")
    edit_json(model / "1_Pooling/config.json", lambda config: config.update(include_prompt=False))
    assert "include_prompt" in refusal(model) and "use_prompts: false" in refusal(model)
    berth("plan", write_task_job(tmp_path, model, "embedding", use_prompts=False))


def test_a_run_that_began_without_prompts_does_not_gain_them(tmp_path, prompted):
    model = shutil.copytree(prompted, tmp_path / "model")
    job = write_task_job(tmp_path, model, "embedding", max_steps=3)
    aside = (model / "config_sentence_transformers.json").rename(tmp_path / "aside.json")
    berth("train", job, "--time-limit", "1ms", exit_code=75)
    aside.rename(model / "config_sentence_transformers.json")
    assert "config_sentence_transformers.json is new" in berth("train", job, exit_code=2).stderr


def save_cross_encoder(source, folder, activation):
    CrossEncoder(str(source), activation_fn=getattr(torch.nn, activation)()).save(str(folder))


def cross_scores(folder):
    return CrossEncoder(str(folder), device="cpu").predict(PAIRS).tolist()


@pytest.mark.parametrize("activation", ["Identity", "Sigmoid"])
@pytest.mark.parametrize("saver", ["version 6", "version 5", "version 3"])
def test_a_cross_encoders_scores(in_version_4, tmp_path, saver, activation):
    source, model = make_task_model(tmp_path / "source", "bert", "regression"), tmp_path / "model"
    if saver == "version 6":
        save_cross_encoder(source, model, activation)
    elif saver == "version 5":
        in_version_4(save_cross_encoder, source, model, activation)
    else:
        key = {"sbert_ce_default_activation_function": f"torch.nn.{activation}"}
        edit_json(shutil.copytree(source, model) / "config.json", lambda c: c.update(key))
    file = rows_file(tmp_path / "pairs.jsonl", [{"text1": a, "text2": b} for a, b in PAIRS])

    def ours(folder):
        return pytest.approx([row["score"] for row in predict(folder, file)], abs=1e-5)

    assert cross_scores(model) == ours(model)
    rows = make_task_rows("regression", 8, pair=True)
    out = load_and_save(tmp_path, model, "regression", rows, max_length=16).folder
    (out / "report.json").unlink()
    assert cross_scores(out) == ours(out) == in_version_4(cross_scores, out)


def test_a_logit_that_is_trained_as_a_label_gives_its_probability_there_too(tmp_path):
    source, model = make_task_model(tmp_path / "source", "bert", "regression"), tmp_path / "model"
    save_cross_encoder(source, model, "Identity")
    rows = [
        row | {"label": i % 2} for i, row in enumerate(make_task_rows("regression", 8, pair=True))
    ]
    keys = {"label_column": None, "label_columns": "label"}
    out = load_and_save(tmp_path, model, "multi-label", rows, **keys).folder
    file = rows_file(tmp_path / "pairs.jsonl", [{"text": a, "text2": b} for a, b in PAIRS])
    ours = [row["scores"]["label"] for row in predict(out, file)]
    assert cross_scores(out) == pytest.approx(ours, abs=1e-5)


def test_a_new_head_gets_an_activation_of_its_own(tmp_path, tiny_model):
    out = load_and_save(tmp_path / "a", tiny_model, "regression").folder
    assert isinstance(CrossEncoder(str(out)).activation_fn, torch.nn.Identity)
    save_cross_encoder(out, tmp_path / "model", "Sigmoid")
    out = load_and_save(tmp_path / "b", tmp_path / "model", "classification").folder
    assert isinstance(CrossEncoder(str(out)).activation_fn, torch.nn.Identity)


@pytest.fixture
def chat_model(tmp_path):
    model = make_task_model(tmp_path / "model", "gpt2", "causal-lm")
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    tokenizer.chat_template = {"default": "{{ messages }}", "tools": "{{ tools }}"}
    tokenizer.save_pretrained(model)
    transformers.GenerationConfig(eos_token_id=[0, 5]).save_pretrained(model)
    return model


def assert_can_chat(folder):
    model, tokenizer = load(folder, "causal-lm")
    assert model.generation_config.eos_token_id == [0, 5]
    assert tokenizer.chat_template == {"default": "{{ messages }}", "tools": "{{ tools }}"}
    assert tokenizer.model_max_length >= 128


def test_side_files_come_out_and_are_replaced(tmp_path, chat_model, tiny_model):
    out = load_and_save(tmp_path, chat_model, "causal-lm", max_length=16).folder
    assert_can_chat(out)
    train(tmp_path / "job.json", "cpu@256MiB", "--overwrite", "--seed", "1")
    assert_can_chat(out)
    job = write_task_job(tmp_path, tiny_model, "classification", max_steps=1)
    train(job, "cpu@256MiB", "--overwrite")
    assert not [*out.glob("*chat_template*"), *out.glob("generation*")]


def test_side_files_travel_through_a_cluster(cluster, tmp_path, chat_model):
    cluster.start_server()
    cluster.start_worker("a")
    job = write_task_job(tmp_path / "job", chat_model, "causal-lm", max_steps=1)
    assert_can_chat(cluster.result(cluster.submit(job)).folder)
