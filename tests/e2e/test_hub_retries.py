"""The hub client against a mock hub that is busy or breaks off, and in a cache with no locks."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest
from harness import run_program
from mock_hub import FILES, FIRST, MODEL, TOKEN, TOKENIZER, contents
from processes import Background, wait_for

WEIGHTS = FILES["model.safetensors"]
ALL_PAUSES = [1, 2, 4, 8, 8]


def partial_files(hub):
    return list(hub.home.glob("hub/*/blobs/*.incomplete"))


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503, 504])
def test_every_request_is_made_again_after_a_busy_answer(hub, status):
    hub.gives_reasons = False  # So that the listing is needed too.
    hub.server.faults = [(status, {}, b"an error page"), None] * 100
    assert contents(hub.locate()) == FILES
    assert len(hub.pauses) == len(hub.server.requests) // 2 - 1


def test_it_gives_up_after_five_retries_and_tries_other_failures_once(hub):
    hub.status = 503
    assert "503" in hub.locate(exit_code=1) and hub.pauses == ALL_PAUSES
    hub.status = 400
    assert "400" in hub.locate(exit_code=1) and hub.pauses == []
    hub.server.stop()
    assert "connect" in hub.locate(exit_code=1) and hub.pauses == ALL_PAUSES


def test_it_waits_as_long_as_the_hub_asks_within_reason(hub):
    asked = [
        {"Retry-After": 30},
        {"RateLimit": '"resolvers"; r=0; t=55', "Retry-After": 3},
        {"RateLimit": '"resolvers";r=10;t=55'},
        {"Retry-After": formatdate(time.time() + 300, usegmt=True)},
        {"Retry-After": "soon"},
    ]
    hub.storage.faults = [(429, headers, b"") for headers in asked]
    assert contents(hub.locate()) == FILES
    assert hub.pauses == [30, 56, 4, pytest.approx(270, abs=30), 8]
    hub.server.faults = [(429, {"Retry-After": 86400}, b"")] * 2
    assert "86400 s" in hub.locate(revision="other", exit_code=1) and hub.pauses == []


def test_nothing_is_retried_while_the_cache_will_do(hub):
    hub.locate(parts=TOKENIZER)
    hub.server.requests.clear()
    hub.status = 503
    assert hub.locate(parts=TOKENIZER)["commit"] == FIRST
    assert (hub.pauses, len(hub.server.requests)) == ([], 1)
    hub.status, hub.server.faults = None, [(503, {}, b"")] * 3
    assert contents(hub.locate()) == FILES and hub.pauses == [1, 2]
    hub.server.stop()
    assert contents(hub.locate()) == FILES and hub.pauses == []


def test_a_download_carries_on_for_as_long_as_it_gains_and_the_token_stays_with_the_hub(hub):
    hub.private = True
    hub.storage.faults = [30_000] * 8
    assert contents(hub.locate(HF_TOKEN=TOKEN)) == FILES
    assert hub.storage.starts == list(range(0, len(WEIGHTS), 30_000))
    assert set(hub.storage.requests) == {("GET", "/blob", None)}


def test_a_download_starts_again_where_no_ranges_are_served(hub):
    hub.storage.serves_ranges = False
    hub.storage.faults = [30_000] * 6
    hub.locate(exit_code=1)
    assert hub.pauses == ALL_PAUSES
    hub.storage.faults = [30_000, 10_000]
    assert contents(hub.locate()) == FILES


def test_only_what_can_be_verified_is_pieced_together(hub):
    hub.server.faults = [None, 10]  # config.json, which has no SHA-256.
    hub.storage.faults = [30_000, (200, {}, bytes(len(WEIGHTS)))]
    assert "SHA-256" in hub.locate(exit_code=1)
    assert (hub.server.starts[:2], hub.storage.starts) == ([0, 0], [0, 30_000])
    assert partial_files(hub) == []
    assert contents(hub.locate()) == FILES


def test_a_signal_ends_a_pause_and_the_next_command_clears_up(hub, tmp_path):
    hub.storage.faults = [30_000, (429, {"Retry-After": 300}, b"")]
    settings = {"HF_HOME": hub.home, "HF_HUB_CACHE": hub.home / "hub", "HF_HUB_OFFLINE": 0}
    env = {name: str(value) for name, value in settings.items()} | {"HF_ENDPOINT": hub.server.url}
    with Background(tmp_path / "pull", "pull", MODEL, env=env) as pull:
        wait_for(lambda: "Trying again in 300 s" in pull.err.read_text())
        pull.process.send_signal(signal.SIGTERM)
        assert pull.process.wait(30) != 0
    assert len(partial_files(hub)) == 1
    assert contents(hub.locate()) == FILES and partial_files(hub) == []


@pytest.mark.parametrize("answer", ["(errno = ENOSYS, -1)", "0"], ids=["absent", "granted to all"])
def test_processes_download_side_by_side_where_locks_do_not_work(hub, tmp_path, answer):
    source = f"#include <errno.h>\nint flock(int file, int how) {{ return {answer}; }}"
    shim = tmp_path / "flock.so"
    run_program(
        os.environ.get("CC", "cc"), "-shared", "-fPIC", "-xc", "-", "-o", shim, input=source
    )
    all_have_begun = threading.Barrier(4, timeout=50)

    def respond(*_):
        all_have_begun.wait()
        return hub.stored

    hub.storage.respond = respond
    with ThreadPoolExecutor(4) as pool:
        for located in pool.map(lambda _: hub.locate(LD_PRELOAD=shim), range(4)):
            assert contents(located) == FILES
    assert partial_files(hub) == []
