"""Puts the command and its modules into the wheel berth-train, building them if need be.

BERTH_BUILDS lists finished builds: the command's, and then any of modules for another CUDA.
"""

import os
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parents[1]
CUDA_MODULES = ["libberth_cuda.so", "libberth_cudnn.so", "libberth_nccl.so"]
# Where NVIDIA's wheels for CUDA 13 and 12 put their libraries, from berth_command/cudaN.
NVIDIA_FOLDERS = [
    f"$ORIGIN/../../nvidia/{name}/lib" for name in ("cu13", "cublas", "cuda_nvrtc", "cudnn", "nccl")
]


def output_of(*words: str | Path) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def build_here() -> Path:
    env = os.environ | {"BERTH_PYTHON": sys.executable}
    if subprocess.run([ROOT / "scripts/build", "--no-setup"], env=env).returncode != 0:
        raise SystemExit("berth could not be built; docs/install.md says what it needs")
    return ROOT / "build"


def add_cuda_modules(build: Path, programs: Path, for_this_machine: bool) -> None:
    """kernels/cuda/modules.h has the layout."""
    if not (build / CUDA_MODULES[0]).exists():
        return
    needed = output_of("patchelf", "--print-needed", build / CUDA_MODULES[0])
    folder = programs / ("cuda" + re.findall(r"libcublasLt\.so\.(\d+)", needed)[0])
    folder.mkdir(exist_ok=True)
    for module in filter(Path.exists, (build / name for name in CUDA_MODULES)):
        output_of("strip", "-o", folder / module.name, module)
        toolkit = output_of("patchelf", "--print-rpath", module) if for_this_machine else ""
        path = ":".join(filter(None, [*NVIDIA_FOLDERS, toolkit]))
        # Unlike a RUNPATH, an RPATH also serves NVRTC when it loads its builtins.
        output_of("patchelf", "--force-rpath", "--set-rpath", path, folder / module.name)


class AddCommand(BuildHookInterface):
    def initialize(self, _version: str, build_data: dict[str, Any]) -> None:
        runpy.run_path(str(ROOT / "python/hatch_build.py"))["add_stubs"](build_data)
        given = os.environ.get("BERTH_BUILDS")
        builds = [Path(each) for each in given.split(os.pathsep)] if given else [build_here()]

        self.prefix = Path(tempfile.mkdtemp())
        output_of("cmake", "--install", builds[0], "--strip", "--prefix", self.prefix)
        programs, share = self.prefix / "lib/berth", self.prefix / "share"
        for name in CUDA_MODULES:
            (programs / name).unlink(missing_ok=True)
        for build in builds:
            add_cuda_modules(build, programs, for_this_machine=not given)

        build_data["force_include"][str(programs)] = "berth_command"
        build_data["shared_data"][str(share)] = "share"
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")

    def finalize(self, *_: object) -> None:
        shutil.rmtree(self.prefix)
