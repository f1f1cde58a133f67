"""Folders of sentence-transformers go in, in either dialect, and come out for it to load."""

import json
import shutil

import pytest
import torch
from harness import berth, train
from model_folders import assert_same_weights, load_and_save, save_pickled, stored_tensors
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Normalize, Pooling, Transformer
from tasks import make_task_model, write_task_job
from token_ids import edit_json, json_lines, tool
from tokenizer_samples import bpe_texts, save_with_added_tokens, wordpiece_rows

TASK = "embedding"
TEXTS = ["w1", "W2 w3 w4", " ".join(f"w{i}" for i in range(40))]
ENCODER = "sentence_bert_config.json"
POOLING = "1_Pooling/config.json"
OLDER_POOLING = {"word_embedding_dimension": 48, "pooling_mode_cls_token": True}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Nothing in it is a default."""
    folder = tmp_path_factory.mktemp("sentence")
    encoder = make_task_model(folder / "encoder", "roberta", TASK)
    modules = [
        Transformer(str(encoder), max_seq_length=24),
        Pooling(48, "cls"),
        Normalize(),
    ]
    model = SentenceTransformer(modules=modules, prompts={"ask": "w9 "}, similarity_fn_name="dot")
    model.save(str(folder / "model"), create_model_card=False)
    # Version 6 reads this key, but does not write it.
    edit_json(folder / "model" / ENCODER, lambda config: config.update(do_lower_case=True))
    return folder / "model"


@pytest.fixture
def folder(tmp_path, original):
    return shutil.copytree(original, tmp_path / "model")


def load(folder):
    return SentenceTransformer(str(folder), local_files_only=True)


def embed(folder):
    return load(folder).encode(TEXTS, convert_to_tensor=True)


def test_a_model_comes_out_as_it_went_in(tmp_path, original):
    saved = load_and_save(tmp_path, original, TASK).folder
    assert_same_weights(stored_tensors(saved), stored_tensors(original))
    assert torch.equal(embed(saved), embed(original))
    assert (load(saved).prompts["ask"], load(saved).similarity_fn_name) == ("w9 ", "dot")


def test_the_older_dialect(tmp_path, folder, original):
    def rename(modules):
        for module in modules:
            module["type"] = f"sentence_transformers.models.{module['type'].split('.')[-1]}"

    edit_json(folder / "modules.json", rename)
    (folder / POOLING).write_text(json.dumps(OLDER_POOLING))
    (folder / ENCODER).write_text('{"max_seq_length": 24, "do_lower_case": true}')
    edit_json(folder / "tokenizer_config.json", lambda config: config.update(model_max_length=99))
    saved = load_and_save(tmp_path, folder, TASK).folder
    assert torch.equal(embed(saved), embed(original))


@pytest.mark.parametrize("family", ["bert", "roberta"])
@pytest.mark.parametrize("lower_case", ["no", "read", "saved"])
def test_texts_get_the_librarys_ids(tmp_path, family, lower_case):
    folder = make_task_model(tmp_path / "model", family, TASK, vocab_size=2000)
    (folder / "tokenizer.json").unlink(missing_ok=True)
    (folder / "tokenizer_config.json").unlink()
    config = (folder / "config.json").read_text()
    save_with_added_tokens(folder, family)
    (folder / "config.json").write_text(config)
    body = Transformer(str(folder), max_seq_length=128, do_lower_case=lower_case == "saved")
    SentenceTransformer(modules=[body, Pooling(48)]).save(str(folder), create_model_card=False)
    if lower_case == "read":
        edit_json(folder / ENCODER, lambda config: config.update(do_lower_case=True))

    texts = bpe_texts(200, seed=1) + [text for (text,) in wordpiece_rows(200, seed=2)]
    texts = [f"{space}ΟΔΟΣ {text}{space}" for text in texts for space in ("", " ")]
    file = tmp_path / "texts.jsonl"
    file.write_text(json_lines({"text": text} for text in texts))
    _, *rows = tool("predict", folder, file, "task", TASK)
    model = load(folder)
    for text, row in zip(texts, rows, strict=True):
        assert row["ids"] == model.preprocess([text])["input_ids"][0].tolist(), ascii(text)


@pytest.mark.parametrize("family", ["distilbert", "gpt2"])
def test_a_plain_model_gets_the_jobs_settings(tmp_path, family):
    encoder = make_task_model(tmp_path / "encoder", family, TASK)
    model = load(load_and_save(tmp_path, encoder, TASK, max_length=16).folder)
    assert (len(model), model.max_seq_length, model[1].pooling_mode) == (2, 16, "mean")
    assert model.encode(TEXTS).shape == (3, 48)


DENSE = {"idx": 2, "name": "2", "path": "2_Dense", "type": "sentence_transformers.models.Dense"}
REFUSALS = [
    ("modules.json", lambda modules: modules.insert(2, DENSE), "Dense"),
    ("modules.json", lambda modules: modules[1].update(path="../elsewhere"), "../elsewhere"),
    (POOLING, lambda config: config.update(pooling_mode=["cls", "median"]), "median"),
    ("config_sentence_transformers.json", lambda c: c.update(default_prompt_name="no"), '"no"'),
    (ENCODER, lambda c: c.update(query_length=8), "query_length"),
    (ENCODER, lambda c: c.update(max_seq_length="long"), "damaged"),
]


@pytest.mark.parametrize(("file", "change", "cause"), REFUSALS, ids=[each[2] for each in REFUSALS])
def test_what_berth_lacks_stops_only_the_embedding_task(tmp_path, folder, file, change, cause):
    edit_json(folder / file, change)
    message = berth("plan", write_task_job(tmp_path, folder, TASK), exit_code=2).stderr
    assert file in message and cause in message
    berth("plan", write_task_job(tmp_path, folder, "classification"))


def test_the_subfolder_is_replaced_like_any_result(tmp_path, original):
    out = load_and_save(tmp_path, original, TASK).folder
    train(tmp_path / "job.json", "cpu@256MiB", "--pooling", "mean", "--overwrite")
    assert json.loads((out / POOLING).read_text())["pooling_mode_mean_tokens"]

    (out / "1_Pooling").rename(tmp_path / "mine")
    (out / "1_Pooling").symlink_to(tmp_path / "mine")
    job = write_task_job(tmp_path, original, "classification", max_steps=1)
    assert "1_Pooling is not part" in berth("train", job, "--overwrite", exit_code=2).stderr
    (out / "1_Pooling").unlink()
    (tmp_path / "mine").rename(out / "1_Pooling")
    train(job, "cpu@256MiB", "--overwrite")
    assert not (out / "1_Pooling").exists() and not (out / "modules.json").exists()


def test_shards_and_the_subfolder_travel_through_a_cluster(cluster, tmp_path, folder, original):
    model = load(folder)[0].model
    (folder / "model.safetensors").unlink()
    save_pickled(model, folder, "60KB")
    job = write_task_job(tmp_path / "job", folder, TASK, max_steps=1, warmup_steps=1)
    cluster.start_server()
    job_id = cluster.submit(job)
    shutil.rmtree(folder)
    cluster.start_worker("a")
    fetched = cluster.result(job_id).folder
    cluster.run("fetch", job_id, fetched)
    assert torch.equal(embed(fetched), embed(original))
