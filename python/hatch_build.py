"""Generates berth/v1 from the .proto files: when the package is built, or when this file is run."""

import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

HERE = Path(__file__).resolve().parent
NAMES = ["job", "plan", "progress", "api", "worker", "caller"]
PROTOS = [f"berth/v1/{name}.proto" for name in NAMES]


def generate() -> None:
    outputs = [f"--{kind}_out={HERE}" for kind in ("python", "pyi", "grpc_python")]
    command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", *outputs, *PROTOS]
    subprocess.run(command, cwd=HERE.parent / "proto", check=True)


def add_stubs(build_data: dict[str, Any]) -> None:
    generate()
    # Generated code refuses to load under libraries that are older than its generator.
    messages = (HERE / "berth/v1/api_pb2.py").read_text()
    protobuf = re.findall(r"Protobuf Python Version: (\S+)", messages)[0]
    build_data["dependencies"] += [f"grpcio>={version('grpcio-tools')}", f"protobuf>={protobuf}"]


class GenerateStubs(BuildHookInterface):
    def initialize(self, _version: str, build_data: dict[str, Any]) -> None:
        add_stubs(build_data)


if __name__ == "__main__":
    generate()
