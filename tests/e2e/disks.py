"""Small disks of the test's own, which it can fill."""

import contextlib
import os
from pathlib import Path

from harness import run_program
from processes import hold_namespace, with_own_mount


def seen_by(pid, path):
    """A path as that process sees it, through any mounts of its own."""
    return Path(f"/proc/{pid}/root{path}")


def build_faults(folder):
    """Returns a function from file_system_faults.c's settings to the words that run a command."""
    library = folder / "faults.so"
    source = Path(__file__).with_name("file_system_faults.c")
    run_program("cc", "-shared", "-fPIC", "-o", library, source)

    def launcher(**settings):
        return ["env", f"LD_PRELOAD={library}", *(f"{k.upper()}={v}" for k, v in settings.items())]

    return launcher


class SmallDisk:
    """A tmpfs at `folder` for the commands that start with `launcher`, which it outlasts.

    Everyone else finds it at `path`.
    """

    def __init__(self, stack, folder, size=48 << 20):
        folder.mkdir()
        mount = with_own_mount("-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder)
        holder, self.launcher = hold_namespace(stack, mount, "mount")
        self.folder, self.path = folder, seen_by(holder, folder)
        self.filler = self.path / "filler"
        disk = os.statvfs(self.path)
        assert disk.f_blocks * disk.f_frsize == size, "this is not the test's own disk"

    def free_bytes(self):
        disk = os.statvfs(self.path)
        return disk.f_bavail * disk.f_frsize

    def fill(self, leaving=0):
        """As another program would."""
        with self.filler.open("ab", buffering=0) as file, contextlib.suppress(OSError):
            file.write(bytes(max(self.free_bytes() - leaving, 0)))

    def unfill(self):
        self.filler.unlink()
