"""The `berth` executable and its modules lie in this folder. It is apart from the package `berth`
so that the command starts without importing that."""

import os
import signal
import sys

PROGRAM = os.path.join(os.path.dirname(__file__), "berth")


def main() -> None:
    # Python ignores these, and what is ignored stays so in the next program.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(PROGRAM, [PROGRAM, *sys.argv[1:]])
