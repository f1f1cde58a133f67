"""What report.html, compare.html and the model card say of few classes and of many."""

import json
import random

import pytest
from harness import Output, berth, make_rows, train, write_job
from markdown_it import MarkdownIt
from processes import DEVICE

AWKWARD = [
    "<script>alert(1)</script>",
    "a|b *c* `d` [e](http://x.y) &amp;",
    "=1+1 _x_ \\",
    "木" * 40,
    "www.a.b c@d.e",
]
CELLS = "row => Array.from(row.cells, cell => cell.textContent)"


def many_classes(count, seed=0):
    """Each is told by its digits, and the later ones are rare."""
    rng = random.Random(seed)
    names = AWKWARD[:count] + [f"class_{i}" for i in range(len(AWKWARD), count)]
    ids = [*range(count), *rng.choices(range(count), [1 / (i + 3) for i in range(count)], k=400)]
    texts = (
        " ".join(f"w{10 * place + int(digit)}" for place, digit in enumerate(f"{i:03}"))
        for i in ids
    )
    return [
        {"text": f"{text} w{rng.randrange(32)}", "label": names[i]}
        for text, i in zip(texts, ids, strict=True)
    ]


@pytest.fixture(scope="module", params=[2, 77, 1000])
def swept(request, tmp_path_factory, quick_job):
    folder, count = tmp_path_factory.mktemp("pages"), request.param
    keys = {"literal_labels": True, "max_steps": 40, "batch_size": 32, "eval_steps": 20}
    job = write_job(
        folder, quick_job.parent / "model", many_classes(count), many_classes(count, 1), **keys
    )
    grid = ("--vary", "learning_rate=1e-4,1e-2", "--vary", "seed=1,2", "--devices", f"2x{DEVICE}")
    found = json.loads(berth("sweep", job, *grid, "--json").stdout)
    return count, found, Output(folder / found["runs"][0]["output_dir"])


def assert_stands_alone(browser, width):
    assert browser.each("script, img, a, link, iframe, [src], [href]", "e => e.outerHTML") == []
    assert browser.seen("Log.entryAdded") == []
    assert browser.evaluate("document.documentElement.scrollWidth") <= width
    cut_off = """text => {
      const [box, frame] = [text, text.ownerSVGElement].map(e => e.getBoundingClientRect());
      return box.left < frame.left - 1 || box.top < frame.top - 1 || box.right > frame.right + 1;
    }"""
    assert not any(browser.each("svg text", cut_off))


@pytest.mark.parametrize("width", [360, 1200])
def test_the_report_leads_with_the_scores_and_the_weakest_classes(browser, swept, width):
    count, _, output = swept
    found = output.report["validation"]
    browser.open(output.folder / "report.html", width)
    assert_stands_alone(browser, width)
    assert browser.each("dt", "e => e.textContent")[0] == "f1 (macro)"
    assert browser.each("h2", "e => e.textContent") == ["Where it errs", "Training", "Plan", "Job"]
    rows = [row for row in browser.each(".classes tr", CELLS) if row[0] != "Class"]
    shown = {row[0]: float(row[1]) for row in rows}
    assert shown == pytest.approx(
        {each["label"]: each["f1"] for each in found["classes"]}, abs=5e-5
    )
    assert len(rows) == count and list(shown.values()) == sorted(shown.values())
    cells = browser.each(".matrix rect", "e => e.textContent.split(': ').at(-1)")
    if count <= 100:
        assert sum(int(cell) for cell in cells) == found["rows"]
    assert cells and len(found["confusion_matrix"]) == count
    assert (output.folder / "report.html").stat().st_size < 500_000


@pytest.mark.parametrize("width", [360, 1200])
def test_the_comparison_has_the_ranking_and_each_runs_curves(browser, swept, width):
    _, found, output = swept
    browser.open(output.folder.parent / "compare.html", width)
    assert_stands_alone(browser, width)
    ranked = browser.each("tr", CELLS)[1:3]
    means = [group["mean"] for group in found["ranking"]]
    assert [float(row[2]) for row in ranked] == pytest.approx(means, abs=5e-5)
    assert ranked[0][-1].startswith("learning_rate=")
    assert str(output.folder.parent) not in (output.folder.parent / "compare.html").read_text()
    strokes = browser.each("figure:first-child polyline", "e => getComputedStyle(e).stroke")
    keys = browser.each("td.key", "e => getComputedStyle(e, '::before').backgroundColor")
    assert strokes == [keys[1], keys[1], keys[0], keys[0]] and keys[0] != keys[1]
    labels = {each["label"] for each in output.report["validation"]["classes"]}
    assert {row[0] for row in browser.each(".narrow tr", CELLS)[1:]} <= labels


def test_the_model_card_has_the_hubs_metadata_and_labels_stay_text(swept):
    from huggingface_hub import ModelCard

    count, _, output = swept
    card, found = ModelCard.load(output.folder / "README.md"), output.report["validation"]
    assert (card.data.library_name, card.data.pipeline_tag) == (
        "transformers",
        "text-classification",
    )
    assert card.data.base_model is None and str(output.folder.parent.parent) not in card.content
    scores = {each.metric_type: each.metric_value for each in card.data.eval_results}
    assert scores == pytest.approx(
        {name: found[name] for name in ["loss", *card.data.metrics]}, abs=1e-9
    )
    blocks = MarkdownIt("commonmark").enable("table").parse(card.text)
    inlines = [block.children for block in blocks if block.type == "inline"]
    assert {each.type for parts in inlines for each in parts} == {"text", "code_inline"}
    assert "html_block" not in {block.type for block in blocks}
    shown = {"".join(each.content for each in parts) for parts in inlines}
    assert len(shown & {each["label"] for each in found["classes"]}) == min(count, 100)


def test_the_cards_code_runs_and_a_readme_of_ones_own_is_kept(tmp_path, tiny_model):
    job = write_job(tmp_path, tiny_model, make_rows(9), max_steps=1)
    readme = train(job).folder / "README.md"
    code = readme.read_text().split("```python")[1].split("```")[0]
    exec(code.replace("path/to/this/folder", str(readme.parent)), {})
    train(job, DEVICE, "--seed", 7, "--overwrite")
    assert "| seed | 7 |" in readme.read_text()

    readme.write_text("mine")
    assert "already finished" in berth("train", job, "--seed", 7).stderr
    for seed in (8, 9):
        train(job, DEVICE, "--seed", seed, "--overwrite")
        assert f"| seed | {seed} |" in readme.with_name("MODEL_CARD.md").read_text()
    assert readme.read_text() == "mine"
