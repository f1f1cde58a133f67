"""Makes a wheel of finished builds that runs on any recent Linux. scripts/package runs this.

    portable_wheel.py DESTINATION BUILD...

auditwheel puts the libraries that berth links into the wheel, and this adds their licences.
"""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path
from subprocess import check_output

ROOT = Path(__file__).resolve().parents[1]
# NVIDIA's come with the extras, and MPI's must be the launcher's own.
LEFT_OUT = ["libcublasLt.so.*", "libcudnn.so.*", "libnccl.so.*", "libnvrtc.so.*", "libmpi.so.*"]


def only(folder: Path, pattern: str) -> Path:
    (found,) = folder.glob(pattern)
    return found


def package_of(bundled: Path) -> str:
    """The Debian package that a library came from. auditwheel has put a digest into its name."""
    name = re.sub(r"-[0-9a-f]{8}(?=\.)", "", bundled.name)
    return check_output(["dpkg", "--search", f"*/{name}"], text=True).split(":")[0]


def add_licences(tree: Path) -> None:
    folder = only(tree, "*.dist-info") / "licenses"
    for package in {package_of(each) for each in only(tree, "*.libs").iterdir()}:
        query = ["dpkg-query", "--show", "--showformat=${Version}", package]
        version = check_output(query, text=True)
        notice = Path("/usr/share/doc", package, "copyright").read_bytes()
        origin = f"From Debian's package {package} {version}, whose source Debian provides.\n\n"
        (folder / f"copyright.{package}").write_bytes(origin.encode() + notice)
    for pattern in ("LICENSE.*", "NOTICE.*", "copyright.*"):  # Those that CMake installs.
        for installed in only(tree, "*.data/data/share/doc/berth").glob(pattern):
            shutil.copy(installed, folder)
    # The notices refer to these.
    shutil.copytree("/usr/share/common-licenses", folder / "common-licenses")


def main() -> None:
    destination, *builds = [Path(each).resolve() for each in sys.argv[1:]]
    with tempfile.TemporaryDirectory(dir=builds[0]) as name:
        work = Path(name)
        pip = ["pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", str(work / "plain")]
        env = os.environ | {"BERTH_BUILDS": os.pathsep.join(map(str, builds))}
        check_output([*pip, ROOT], env=env)
        repair = ["auditwheel", "repair", "--zip-compression-level=0", f"--wheel-dir={work}"]
        repair += [f"--exclude={each}" for each in LEFT_OUT]
        check_output([*repair, only(work, "plain/*.whl")])
        check_output(["wheel", "unpack", "--dest", work / "tree", only(work, "*.whl")])
        add_licences(tree := only(work, "tree/*"))
        print(check_output(["wheel", "pack", "--dest-dir", destination, tree], text=True), end="")


if __name__ == "__main__":
    main()
