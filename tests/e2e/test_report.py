"""report.html, as a real browser lays it out."""

import shutil

import pytest
from harness import Output, berth, make_rows, read_json_lines, train, write_job
from processes import DEVICE

NAME = """</title><script>document.title = "x"</script><img src='x.png'> &amp; {0}"""
LABELS = {"bird": "<b>bird</b>", "fish": "--><style>*{display:none}", "tree": "木" + "a" * 200}
MEMORY = "Memory of the first device, MiB"

# Reads each line off the screen as a person would: against the labelled ticks of its chart.
READ_CHART = """figure => {
  const all = selector => Array.from(figure.querySelectorAll(selector));
  const scale = axis => {
    const ticks = all(`text.${axis}`).map(tick => [
      tick[axis].baseVal[0].value, Number(tick.textContent.replace(/step|,/g, ""))]);
    const [[from, low], [to, high]] = [ticks[0], ticks.at(-1)];
    return place => low + (place - from) / (to - from) * (high - low);
  };
  const [x, y] = [scale("x"), scale("y")];
  const lines = all("polyline").map((line, i) => [all(".key")[i].textContent, {
    steps: Array.from(line.points, point => Math.round(x(point.x))),
    values: Array.from(line.points, point => y(point.y)),
    pixel: y(0) - y(1),
    stroke: getComputedStyle(line).stroke,
  }]);
  return [figure.querySelector("b").textContent, Object.fromEntries(lines)];
}"""


def charts(browser, output):
    browser.open(output.folder / "report.html")
    return dict(browser.each("figure", READ_CHART))


def assert_drawn(line, steps, values):
    assert line["steps"] == steps and line["stroke"] != "none"
    assert line["values"] == pytest.approx(values, abs=line["pixel"] / 2)


def terms(browser):
    return dict(browser.each("dt", "dt => [dt.textContent, dt.nextSibling.textContent]"))


@pytest.fixture(scope="module")
def job(tmp_path_factory, tiny_model):
    rows = [row | {"label": LABELS[row["label"]]} for row in make_rows(84)]
    keys = {"run_name": NAME, "max_steps": 21}
    return write_job(tmp_path_factory.mktemp("report"), tiny_model, rows[:64], rows[64:], **keys)


@pytest.fixture(scope="module")
def resumed(job):
    """Its first step is on one device, and the rest on two."""
    berth("train", job, "--devices", DEVICE, "--time-limit", "1ms", exit_code=75)
    return train(job, f"2x{DEVICE}", "--data_parallel", 2)


def test_the_curves_are_the_logs_through_a_resume_on_other_devices(browser, resumed):
    drawn, steps = charts(browser, resumed), list(range(1, 22))
    assert_drawn(drawn["Loss"]["training"], steps, resumed.column("mean_loss"))
    rates = [line["tokens"] / line["seconds"] for line in resumed.metrics]
    assert_drawn(drawn["Throughput"]["tokens a second"], steps, rates)
    assert_drawn(drawn["Learning rate"]["scheduled"], steps, resumed.column("learning_rate"))
    assert_drawn(drawn["Gradient norm"]["before clipping"], steps, resumed.column("grad_norm"))

    peaks, planned = resumed.column("peak_bytes"), resumed.column("planned_bytes")
    assert_drawn(drawn[MEMORY]["peak so far"], steps, [size / 2**20 for size in peaks])
    assert_drawn(drawn[MEMORY]["planned"], steps, [size / 2**20 for size in planned])
    assert planned[0] != planned[-1] == resumed.report["plan"]["devices"][0]["planned_bytes"]
    assert all(0 < peak <= limit for peak, limit in zip(peaks, planned, strict=True))
    assert peaks[-1] <= resumed.report["peak_bytes"][0]

    log = (resumed.folder / "evaluations.jsonl").read_text()
    evaluations = read_json_lines(log)
    assert set(drawn["Validation"]) == {
        "accuracy",
        "f1",
        "matthews",
        "roc_auc",
        "average_precision",
    }
    for name, line in (drawn["Validation"] | {"loss": drawn["Loss"]["validation"]}).items():
        assert_drawn(line, [8, 16, 21], [evaluation[name] for evaluation in evaluations])


def test_it_shows_the_plan_and_the_result(browser, resumed):
    browser.open(resumed.folder / "report.html")
    shown, report = terms(browser), resumed.report
    assert shown["Layout"].startswith("2 devices, data-parallel 2")
    assert shown["Model"] == f"{report['plan']['parameters']:,} parameters, fp32"
    assert float(shown["accuracy"]) == pytest.approx(report["validation"]["accuracy"], rel=1e-3)
    assert shown["steps"] == "21"
    cells = "row => Array.from(row.cells, cell => cell.textContent)"
    heading, *rows = browser.each("table:has(th.key) tr", cells)
    planned = [device["planned_bytes"] for device in report["plan"]["devices"]]
    for column, sizes in {"Planned": planned, "Peak": report["peak_bytes"]}.items():
        cells = [row[heading.index(column)].split() for row in rows]
        read = [float(number) * {"KiB": 2**10, "MiB": 2**20}[unit] for number, unit in cells]
        assert read == pytest.approx(sizes, rel=0.05)


@pytest.mark.parametrize("width", [360, 1200])
def test_it_stands_alone_and_users_text_stays_text(browser, resumed, tmp_path, width):
    page = shutil.copy(resumed.folder / "report.html", tmp_path / "alone.html")
    browser.open(page, width)
    assert browser.evaluate("document.title") == f"{NAME} · berth"
    assert browser.each("h1", "h1 => h1.innerText") == [NAME]
    assert terms(browser)["Labels"] == ", ".join(resumed.report["plan"]["data"]["labels"])
    assert browser.each("script, img, link, iframe, [src], [href]", "e => e.outerHTML") == []
    requests = [event["request"]["url"] for event in browser.seen("Network.requestWillBeSent")]
    assert requests == [page.as_uri()] and browser.seen("Log.entryAdded") == []

    assert browser.evaluate("document.documentElement.scrollWidth") <= width
    cut_off = """text => {
      const [box, frame] = [text, text.ownerSVGElement].map(e => e.getBoundingClientRect());
      return box.width == 0 || box.left < frame.left || box.right > frame.right;
    }"""
    assert set(browser.each("figure text", cut_off)) == {False}


def test_one_step_with_no_validation(browser, tmp_path, tiny_model):
    output = train(write_job(tmp_path, tiny_model, make_rows(8), max_steps=1))
    drawn = charts(browser, output)
    assert "Validation" not in drawn
    assert_drawn(drawn["Loss"]["training"], [1], output.column("loss"))
    assert browser.each("figure:first-child circle", "dot => dot.getBBox().width") == [6]


def test_a_cluster_returns_it(browser, cluster, job):
    cluster.start_server()
    cluster.start_worker("a")
    output = cluster.result(cluster.submit(job, "--logging_steps", 2))
    line = charts(browser, output)["Loss"]["training"]
    assert_drawn(line, [*range(2, 21, 2), 21], output.column("mean_loss"))


def test_a_folder_without_the_page_is_still_a_result(job, resumed, tmp_path):
    old = shutil.copytree(resumed.folder, tmp_path / "old")
    (old / "report.html").unlink()
    again = ("train", job, "--devices", DEVICE, "--output_dir", old)
    assert "report.html" not in berth(*again).stderr and Output(old).report == resumed.report
    for steps in (2, 3):
        assert "report.html" in berth(*again, "--max_steps", steps, "--overwrite").stderr
        assert f"<dt>steps</dt><dd>{steps}</dd>" in (old / "report.html").read_text()


def test_a_page_of_the_users_own_is_not_replaced(job, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    refusal = berth("train", job, "--output_dir", tmp_path, "--overwrite", exit_code=2).stderr
    assert "report.html is not part of a result" in refusal
