"""docs/jobs.md says what job.proto declares."""

import job_docs
import pytest

PAGE = job_docs.PAGE.read_text()


def test_the_tables_of_keys_are_up_to_date():
    assert job_docs.updated(PAGE) == PAGE, "run scripts/job_docs.py"


def test_a_stale_default_would_be_noticed():
    stale = PAGE.replace("| `batch_size` | `32` |", "| `batch_size` | `8` |")
    assert stale != PAGE and job_docs.updated(stale) == PAGE


def test_a_table_cannot_be_left_off_the_page():
    with pytest.raises(SystemExit, match="keys: Training"):
        job_docs.updated(PAGE.replace("<!-- keys: Training -->", ""))
