"""A second process, in which the tests' own functions run under transformers 4.57."""

import contextlib
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

PACKAGES = Path(sys.prefix) / "transformers-4"  # From scripts/setup.


def import_version_4():
    sys.path.insert(0, str(PACKAGES))
    import transformers

    assert transformers.__version__.startswith("4.57."), transformers.__version__


@contextlib.contextmanager
def version_4():
    """Yields `call(function, *arguments)`, or skips the test."""
    if not PACKAGES.is_dir():
        pytest.skip(f"{PACKAGES} is absent")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), import_version_4) as process:
        yield lambda *call, **options: process.submit(*call, **options).result()
