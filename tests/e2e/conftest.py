import os
from contextlib import ExitStack

import pytest
from browser import open_browser
from gangs import on_one_core, write_bert
from harness import (
    BERTH,
    Output,
    copy_berth_onto_shim,
    make_rows,
    make_tiny_model,
    run_program,
    write_job,
)
from processes import DEVICE, Cluster
from version_4 import version_4

# For PyTorch: tests run side by side, and tiny models gain nothing from threads.
os.environ["MKL_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
# berth would heed this one, and its threads are to be tested.
os.environ.pop("OMP_NUM_THREADS", None)


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        choices=["cpu", "cuda"],
        default="cpu",
        help="where the parity and splitting tests train",
    )


@pytest.fixture(scope="session")
def device(request):
    """An entry for --devices, without its size: "cpu" or "cuda:0"."""
    return {"cpu": "cpu", "cuda": "cuda:0"}[request.config.getoption("--device")]


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A tiny BERT with a head for harness.CLASSES. Tests must not change it."""
    return make_tiny_model(tmp_path_factory.mktemp("tiny-model"))


@pytest.fixture(scope="session")
def quick_job(tmp_path_factory):
    """A job of one rank and 100 steps, made without PyTorch. Tests must not change it."""
    folder = tmp_path_factory.mktemp("quick-job")
    keys = {"max_steps": 100, "max_devices": 1, "max_length": 64, "dropout": 0.1}
    return write_job(folder, write_bert(folder / "model"), make_rows(64), **keys)


@pytest.fixture(scope="session")
def quick_result(quick_job):
    """That of an unbroken run."""
    run_program(*on_one_core(), BERTH, "train", quick_job, "--devices", DEVICE)
    return Output(quick_job.parent / "out")


@pytest.fixture
def job(tmp_path, tiny_model):
    """Of two steps. A file that needs another defines its own."""
    return write_job(tmp_path / "job", tiny_model, make_rows(16), max_steps=2)


@pytest.fixture
def hub(tmp_path):
    from mock_hub import MockHub  # Only its users wait for huggingface_hub to load.

    with MockHub(tmp_path / "home") as mock:
        yield mock


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with open_browser(tmp_path_factory.mktemp("browser")) as browser:
        yield browser


@pytest.fixture(scope="module")
def in_version_4():
    with version_4() as call:
        yield call


@pytest.fixture
def cluster(tmp_path):
    with ExitStack() as stack:
        yield Cluster(tmp_path, stack)


@pytest.fixture(scope="module")
def berth_on_shim(tmp_path_factory):
    return copy_berth_onto_shim(tmp_path_factory.mktemp("with-a-card"))


@pytest.fixture
def card(berth_on_shim, tmp_path, monkeypatch):
    """Takes the settings of tests/engine/shim_card.cc, and returns the command to run."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(berth_on_shim.parent), prepend=os.pathsep)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def describe(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"SHIM_{name.upper()}", str(value))
        return berth_on_shim

    return describe


@pytest.fixture
def temp_folder(tmp_path, monkeypatch):
    """An empty $TMPDIR."""
    folder = tmp_path / "temp"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """For berth's notes, such as where an adapter's base is."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
