"""A pytest plugin that prints each result at once, in the words that gpu-check passes on."""

import os

IS_XDIST_WORKER = "PYTEST_XDIST_WORKER" in os.environ


def say(*lines):
    # pytest's own progress leaves its line open.
    if not IS_XDIST_WORKER:
        print("", *lines, sep="\n", flush=True)


def pytest_runtest_logstart(nodeid):
    say(f"Starting {nodeid}")


def pytest_collectreport(report):
    if report.failed:
        say(report.longreprtext, f"failed: {report.nodeid} cannot be loaded")


def pytest_runtest_logreport(report):
    name = report.nodeid.split("::")[-1]
    if report.when == "call":
        say(report.capstdout)
    if report.skipped:
        say(f"skipped: {name}: {report.longrepr[2].removeprefix('Skipped: ')}")
    elif report.failed:
        say(report.capstderr, report.longreprtext, f"failed: {name}")
    elif report.when == "call":
        say(f"passed: {name}")
