"""The manual's commands run as they are written, and its links lead somewhere."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess

import pytest
from collections_of_text import Collection
from harness import BUILD, ROOT, make_rows, make_tiny_model, write_job, write_rows
from markdown_it import MarkdownIt
from tasks import make_task_model, make_task_rows, write_task_rows

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES += ROOT.glob("examples/*/README.md")
MINILM, BERT = "sentence-transformers/all-MiniLM-L6-v2", "google-bert/bert-base-cased"


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def anchors_of(page):
    tokens = tokens_of(page)
    titles = [tokens[i + 1].content for i, each in enumerate(tokens) if each.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere_and_every_page_is_linked():
    broken, reached = [], set()
    for page in PAGES:
        children = [child for token in tokens_of(page) for child in token.children or []]
        for link in (child.attrs["href"] for child in children if child.type == "link_open"):
            if link.startswith("https:"):
                continue
            path, _, anchor = link.partition("#")
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {link}")
            if page == PAGES[0]:
                reached.add(target)
    assert broken == []
    assert set(ROOT.glob("docs/*.md")) <= reached


def stand_in(folder, name, task, family="bert", **config):
    """A folder that has a hub model's name is taken in its place."""
    positions = {"n_positions" if family == "gpt2" else "max_position_embeddings": 512}
    return make_task_model(folder / name, family, task, **positions | config)


def write_splits(folder, task, *names, **options):
    for seed, name in enumerate(names):
        write_task_rows(folder / name, task, make_task_rows(task, 70, seed, **options))


def for_readme(folder):
    stand_in(folder, MINILM, "embedding")
    example = shutil.copytree(ROOT / "examples/quickstart", folder / "examples/quickstart")
    stand_in(example, MINILM, "embedding")
    for name in ("train.csv", "validation.csv"):
        write_rows(example / name, make_rows(48))
    return "out/report.html", "tickets/model.safetensors"


def for_classify(folder):
    stand_in(folder, MINILM, "embedding")
    (folder / "sib200").mkdir()
    for seed, name in enumerate(("train", "dev", "test")):
        lines = [
            f"{i}\t{row['label']}\t{row['text']}\n" for i, row in enumerate(make_rows(40, seed))
        ]
        (folder / f"sib200/{name}.tsv").write_text("index_id\tcategory\ttext\n" + "".join(lines))
    return "sweep/compare.html", "topics.csv"


def for_tag(folder):
    stand_in(folder, BERT, "masked-lm")
    write_splits(folder, "token-classification", "train", "dev", "test")
    write_splits(folder, "token-classification", "spans", form="spans")
    return "tagger/report.html", "span-tagger/model.safetensors"


def for_search(folder):
    stand_in(folder, MINILM, "embedding")
    stand_in(folder, "cross-encoder/ms-marco-MiniLM-L6-v2", "reranking")
    Collection(folder / "scifact", queries=60)
    return "retriever/modules.json", "scores.jsonl"


def for_answer(folder):
    stand_in(folder, "distilbert/distilbert-base-cased-distilled-squad", "question-answering")
    write_splits(folder, "question-answering", "train", "dev")
    write_rows(folder / "questions.csv", [{"question": "w6 w7", "context": "w12 w0 w13"}])
    return ("reader/model.safetensors",)


def for_language_models(folder):
    stand_in(folder, BERT, "masked-lm")
    stand_in(folder, "openai-community/gpt2", "causal-lm", "gpt2")
    write_splits(folder, "masked-lm", "corpus", "held-out")
    write_splits(folder, "classification", "train", "dev")
    return "classifier/report.html", "writer/model.safetensors"


def for_small_card(folder):
    stand_in(folder, BERT, "masked-lm")
    write_splits(folder, "classification", "train")
    return ("out/adapter/adapter_config.json",)


def for_cluster(folder):
    job = write_job(folder / "job", make_tiny_model(folder / "model"), make_rows(16), max_steps=2)
    job.rename(folder / "job.yaml")
    return ("out/model.safetensors",)


GUIDES = {
    "README.md": for_readme,
    "docs/classify.md": for_classify,
    "docs/tag.md": for_tag,
    "docs/search.md": for_search,
    "docs/answer.md": for_answer,
    "docs/language-models.md": for_language_models,
    "docs/small-card.md": for_small_card,
    "docs/cluster.md": for_cluster,
}


@pytest.mark.parametrize("page", GUIDES)
def test_a_guides_commands_run(tmp_path, page):
    results = GUIDES[page](tmp_path)
    script = "".join(each.content for each in tokens_of(ROOT / page) if each.info == "sh")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    env = os.environ | {"PATH": f"{BUILD}:{os.defpath}", "BERTH_SERVER": address}
    env |= {"HF_HUB_OFFLINE": "1", "XDG_CACHE_HOME": str(tmp_path / "cache")}
    with (tmp_path / "said").open("w") as said:
        shell = subprocess.Popen(
            ["bash", "-exo", "pipefail", "-c", script],
            cwd=tmp_path,
            env=env,
            stdout=said,
            stderr=said,
            start_new_session=True,
        )
    try:
        assert shell.wait(120) == 0, (tmp_path / "said").read_text()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    assert [name for name in results if not (tmp_path / name).stat().st_size] == []
