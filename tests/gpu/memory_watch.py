"""How much of its device a job really takes, as seen from outside berth."""

import contextlib
import threading

import psutil


def bytes_in_use(device):
    """On a card that is all of it, since a container may hide which process holds what."""
    if device != "cpu":
        import torch

        free, total = torch.cuda.mem_get_info(device)
        return total - free
    resident = 0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.name() == "berth-rank":
                memory = process.memory_info()
                resident += memory.rss - memory.shared
    return resident


class MemoryWatch:
    """After the `with`, `peak_bytes` is the most that was in use above what it began with."""

    def __init__(self, device):
        self.device = device
        self.peak_bytes = 0
        self.done = threading.Event()
        self.thread = threading.Thread(target=self.watch, args=[bytes_in_use(device)])

    def watch(self, before):
        while not self.done.wait(0.01 if self.device != "cpu" else 0.1):
            self.peak_bytes = max(self.peak_bytes, bytes_in_use(self.device) - before)

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.done.set()
        self.thread.join()
