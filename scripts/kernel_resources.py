"""Compiles berth's CUDA kernels for each card that a toolkit supports, and checks what they take.

It fails if a kernel spills registers, reads one that it has not set, uses local memory, or has more
shared memory than the card allows a block. It needs no GPU, and takes half a minute for each card.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from unset_registers import unset_registers

ROOT = Path(__file__).resolve().parents[1]

# The architectures that a build holds.
CARDS = {
    60: "P100",
    70: "V100",
    75: "T4, TITAN RTX",
    80: "A100",
    86: "A10G, A40, A6000, RTX 3090, and sm89's L4, L40S and RTX 4090",
    90: "H100, H200",
    100: "B200",
    120: "RTX 5090",
}
# A P100's limit binds the portable kernels, and a T4's the others but those for sm90 alone.
MOST_SHARED_BYTES = dict.fromkeys(CARDS, 64 * 1024) | {60: 48 * 1024, 90: 227 * 1024}


@dataclass
class Kernel:
    name: str
    registers: int
    unset_registers: int
    spilled_bytes: int
    local_bytes: int
    shared_bytes: int

    def faults(self, architecture: int) -> list[str]:
        found = [
            (self.unset_registers > 0, f"may read {self.unset_registers} unset register(s)"),
            (self.spilled_bytes > 0, f"spills {self.spilled_bytes} bytes of registers"),
            (self.local_bytes > 0, f"has {self.local_bytes} bytes of local memory"),
            (
                self.shared_bytes > MOST_SHARED_BYTES[architecture],
                f"has {self.shared_bytes} bytes of shared memory, which is too much",
            ),
        ]
        return [f"{self.name} {fault}" for is_so, fault in found if is_so]


def run(*command: str | Path) -> str:
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{result.stdout}")
    return result.stdout


def largest(pattern: str, text: str) -> int:
    return max(map(int, re.findall(pattern, text)), default=0)


def read_kernels(ptxas_log: str, ptx: str) -> list[Kernel]:
    """ptxas knows nothing of dynamic shared memory, so shared<T>() leaves its size in the PTX."""
    bodies = {body.split("(")[0]: body for body in ptx.split(".entry ")[1:]}
    kernels = []
    for report in ptxas_log.split("Compiling entry function '")[1:]:
        symbol = report.split("'")[0]
        name = run("c++filt", "--no-params", symbol).strip()
        dynamic_bytes = largest(r"// shared memory: (\d+)", bodies[symbol])
        kernels.append(
            Kernel(
                name=re.sub(r"(\w+|\(anonymous namespace\))::", "", name),
                registers=largest(r"Used (\d+) registers", report),
                unset_registers=len(unset_registers(bodies[symbol])),
                spilled_bytes=largest(r"(\d+) bytes spill", report),
                local_bytes=largest(r"(\d+) bytes (?:stack frame|cumulative stack)", report),
                shared_bytes=largest(r"(\d+) bytes smem", report) + dynamic_bytes,
            )
        )
    return kernels


def compile_kernels(nvcc: str, sources: list[Path], architecture: int) -> list[Kernel]:
    with tempfile.TemporaryDirectory() as folder:
        unit = Path(folder) / "kernels.cu"
        unit.write_text("".join(f'#include "{source.resolve()}"\n' for source in sources))
        flags = ["-std=c++20", "--expt-relaxed-constexpr", "-Wno-deprecated-gpu-targets"]
        target = "90a" if architecture == 90 else architecture
        flags += [f"-I{ROOT}", f"-arch=sm_{target}", "-cubin", "-Xptxas=--verbose"]
        log = run(nvcc, *flags, "--keep", "--keep-dir", folder, "-o", f"{folder}/out.cubin", unit)
        return read_kernels(log, unit.with_suffix(".ptx").read_text())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nvcc", default="nvcc", help="the toolkit's compiler")
    parser.add_argument("--sm", type=int, choices=CARDS, action="append", help="only this one")
    parser.add_argument("--verbose", action="store_true", help="show every kernel")
    parser.add_argument("sources", type=Path, nargs="*", help="by default, all in kernels/cuda")
    options = parser.parse_args()
    sources = options.sources or sorted((ROOT / "kernels" / "cuda").rglob("*.cu"))
    supported = run(options.nvcc, "--list-gpu-code").split()

    failed = False
    for architecture in options.sm or [each for each in CARDS if f"sm_{each}" in supported]:
        kernels = compile_kernels(options.nvcc, sources, architecture)
        print(
            f"sm{architecture} ({CARDS[architecture]}): {len(kernels)} kernels, with at most "
            f"{max(kernel.registers for kernel in kernels)} registers and "
            f"{max(kernel.shared_bytes for kernel in kernels) / 1024:.1f} KiB of shared memory",
            flush=True,
        )
        for kernel in kernels:
            if options.verbose:
                print(f"  {kernel}")
            for fault in kernel.faults(architecture):
                print(f"  FAILED: {fault}")
                failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
