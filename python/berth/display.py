"""Where a command's messages and its progress bar go: a notebook's cell, a terminal or a log."""

import html
import shutil
import sys
from typing import Any


class Display:
    """Shows nothing."""

    shows_bars = False

    def say(self, text: str) -> None:
        return

    def draw(self, fraction: float, text: str) -> None:
        """With no text, the bar is to make way for a message."""
        return

    def close(self) -> None:
        self.draw(0, "")


class StreamDisplay(Display):
    BAR_COLUMNS = 20

    def __init__(self) -> None:
        self.shows_bars = sys.stderr.isatty()

    def say(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    def draw(self, fraction: float, text: str) -> None:
        if self.shows_bars:
            filled = "=" * int(fraction * self.BAR_COLUMNS)
            line = text and f"[{filled:{self.BAR_COLUMNS}}] {text}"
            columns = shutil.get_terminal_size().columns - 3  # An echoed "^C" must not wrap.
            print(f"\r{line[:columns]}\x1b[K", end="", file=sys.stderr, flush=True)


class NotebookDisplay(Display):
    """It keeps off standard error, which notebooks paint red."""

    shows_bars = True

    def __init__(self) -> None:
        self._bar: Any = None

    def say(self, text: str) -> None:
        print(text, flush=True)

    def draw(self, fraction: float, text: str) -> None:
        from IPython.display import display

        if not text:
            return
        markup = f'<progress value="{fraction:.4f}"></progress> <code>{html.escape(text)}</code>'
        forms = {"text/html": markup, "text/plain": text}
        if self._bar is None:
            self._bar = display(forms, raw=True, display_id=True)
        else:
            self._bar.update(forms, raw=True)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.update({"text/plain": ""}, raw=True)


def open_display(quiet: bool) -> Display:
    if quiet:
        return Display()
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return NotebookDisplay() if hasattr(shell, "kernel") else StreamDisplay()
