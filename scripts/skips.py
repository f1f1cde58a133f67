"""Fails if a test was skipped for any reason but one that really holds on this machine.

    skips.py BUILD/REPORT.xml

The report is pytest's or ctest's, in JUnit's format. A test's own check of the machine may be what
has broken, so each reason is checked afresh here.
"""

import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from xml.etree import ElementTree

SHARED = Path(__file__).resolve().parents[2] / "shared"
AS_ROOT = "unshare --map-root-user"
# Debian lacks these, so scripts/setup takes them from conda-forge.
FROM_CONDA_FORGE = "docker-compose|etcd|grpcurl|helm|kube-apiserver|kubectl|trivy"


def fails(command: str) -> bool:
    return subprocess.run(command, shell=True, capture_output=True).returncode != 0


def lacks_toolkit() -> bool:
    """One before CUDA 12 does not count."""
    return fails("nvcc --version | grep -E 'release (1[2-9]|[2-9][0-9])'")


def toolkit_lacks(header: str) -> bool:
    return lacks_toolkit() or fails(f"nvcc -M -x c++ -include {header} /dev/null")


def expected_skips(build: Path) -> dict[str, Callable[..., bool]]:
    """For each reason that a test may give, whether it holds. It is passed the pattern's groups."""
    (sanitizers,) = re.findall(
        r"BERTH_SANITIZE:STRING=(.*)", (build / "CMakeCache.txt").read_text()
    )
    mounts = "mount -t tmpfs tmpfs /tmp && mount --bind /proc/uptime /proc/meminfo"
    container = "bwrap --unshare-user --unshare-pid --ro-bind / / --proc /proc --dev /dev true"
    return {
        # Hardware and NVIDIA's libraries.
        "no GPU: .*": lambda: fails("nvidia-smi --list-gpus"),
        "this machine has NVIDIA's driver": Path("/proc/driver/nvidia").exists,
        "this CPU has no bf16": lambda: (
            fails("grep avx512_bf16 /proc/cpuinfo") or "ONEDNN_MAX_CPU_ISA" in os.environ
        ),
        "nvcc is not installed": lambda: not shutil.which("nvcc"),
        "this build has no CUDA module": lacks_toolkit,
        "this build has no NCCL module": lambda: toolkit_lacks("nccl.h"),
        "this build has no cuDNN module": lambda: toolkit_lacks("cudnn.h"),
        # What scripts/setup cannot bring.
        r"\.\./shared/(data(?:/[^/]+)?).* is absent": lambda data: not (SHARED / data).exists(),
        f"(?:{FROM_CONDA_FORGE}) is not installed": lambda: not shutil.which("micromamba"),
        "slurmctld is not installed": lambda: not shutil.which("slurmctld", path="/usr/sbin"),
        "this Open MPI's daemons .*": lambda: fails("mpirun --version | grep 'Open MPI) 4'"),
        # Rights.
        "only root can .*": lambda: os.geteuid() != 0,
        "this user cannot mount .*": lambda: fails(f"{AS_ROOT} --mount sh -c '{mounts}'"),
        "this user cannot make a network namespace": lambda: fails(f"{AS_ROOT} --net true"),
        "this user cannot make a network of namespaces": lambda: fails(
            f"{AS_ROOT} --net ip link add name switch type bridge"
        ),
        "this user cannot make containers .*": lambda: fails(f"{AS_ROOT} --net {container}"),
        # Tests that run in another of the builds.
        "this build has no AddressSanitizer": lambda: "address" not in sanitizers,
        ".*(?:needs no|is slow under a) sanitizer.*": lambda: bool(sanitizers),
    }


def skipped_tests(report: Path) -> Iterator[tuple[str, str]]:
    """The reason and the name of each test that did not run."""
    for test in ElementTree.parse(report).iter("testcase"):
        if (skip := test.find("skipped")) is not None:
            # ctest leaves GoogleTest's reason in the test's output.
            given = re.search(r": Skipped\n(.+)", test.findtext("system-out", ""))
            yield given[1] if given else skip.get("message", ""), test.attrib["name"]
        elif test.get("status") == "disabled":
            yield "it is disabled", test.attrib["name"]


def holds(reason: str, build: Path) -> bool:
    return any(
        check(*match.groups())
        for pattern, check in expected_skips(build).items()
        if (match := re.fullmatch(pattern, reason))
    )


def main() -> None:
    report = Path(sys.argv[1])
    tests = defaultdict(list)
    for reason, name in skipped_tests(report):
        tests[reason].append(name)
    unexpected = []
    for reason, names in tests.items():
        if holds(reason, report.parent):
            print(f"Skipped {len(names)}, as expected here: {reason}")
        else:
            unexpected += [f"  {name}: {reason}" for name in names]
    if unexpected:
        raise SystemExit("\n".join(["Skips that scripts/skips.py does not expect:", *unexpected]))


if __name__ == "__main__":
    main()
