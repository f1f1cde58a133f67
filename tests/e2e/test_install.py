"""`cmake --install`, the Debian package and shell completion. See also scripts/install-check."""

import os
import re
import shlex

import pandas as pd
import pytest
from harness import BERTH, BUILD, berth, find_program, make_rows, run_program, write_job
from processes import DEVICE, MPIRUN

MODULES = {path.name for path in BUILD.glob("libberth_*.so")} - {"libberth_shim_card.so"}
ARROW = {"libarrow.so.2700", "libparquet.so.2700"}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installed tree that has since been moved."""
    folder = tmp_path_factory.mktemp("install")
    run_program("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


def test_an_installed_berth_finds_its_modules(prefix, tmp_path, tiny_model):
    find_program("mpirun")
    assert {path.name for path in (prefix / "lib/berth").iterdir()} == {"berth"} | MODULES | ARROW
    job = write_job(tmp_path, tiny_model, make_rows(16), max_steps=2, data_parallel=2)
    pd.DataFrame(make_rows(16)).to_parquet(tmp_path / "rows.parquet")
    words = [*MPIRUN, "-np", 2, prefix / "bin/berth", "train", job, "--devices", DEVICE]
    words += ["--train_file", tmp_path / "rows.parquet"]
    loaded = run_program(*words, env=os.environ | {"LD_DEBUG": "files"}).stderr
    assert f"{prefix}/lib/berth/libberth_mpi.so" in loaded and str(BUILD) not in loaded
    assert f"{prefix}/lib/berth/libarrow.so" in loaded
    assert "data-parallel 2" in (tmp_path / "out/report.html").read_text()


def test_the_package_depends_on_what_the_command_links_and_no_more(tmp_path):
    find_program("dpkg-shlibdeps")
    quick = ("-D", "CPACK_DEBIAN_COMPRESSION_TYPE=zstd")
    run_program("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path, *quick)
    (package,) = tmp_path.glob("*.deb")

    def field(name):
        return run_program("dpkg-deb", "--field", package, name).stdout.strip()

    assert f"berth {field('Version')}\n" == berth("--version").stdout
    depends = {entry.split()[0] for entry in field("Depends").split(",")}
    linked = re.findall(r"NEEDED +(lib\S+)", run_program("objdump", "-p", BERTH).stdout)
    owners = run_program("dpkg", "--search", *(f"*/{name}" for name in linked)).stdout
    owners = set(re.findall(r"^([^:]+):.* (?:/usr)?/lib/(?:\w+-linux-gnu/)?[^/\n]+$", owners, re.M))
    assert "libc6" in owners and depends == owners | {"ca-certificates"}
    assert not re.search("cuda|cublas|cudnn|nccl|nvidia|mpi", field("Depends"))

    listing = run_program("dpkg-deb", "--contents", package).stdout
    assert "./usr/bin/berth -> ../lib/berth/berth" in listing
    assert set(re.findall(r"libberth_\w+\.so", listing)) == MODULES
    assert all(name in listing for name in (*ARROW, "LICENSE.arrow", "NOTICE.arrow"))
    assert {line.split()[1] for line in listing.splitlines()} == {"root/root"}


def offered(*words):
    return [line.split("\t")[0] for line in berth("__complete", *words).stdout.splitlines()]


def test_completion_offers_just_what_help_lists():
    commands = re.findall(r"^  ([a-z]+)  +[A-Z]", berth("--help").stdout, re.MULTILINE)
    assert "train" in commands and offered("") == offered("help", "") == sorted(commands)
    for command in commands:
        text = berth(command, "--help").stdout
        flags = re.findall(r"^  (?:-\w,)?(--[\w-]+)", text, re.MULTILINE)
        keys = text.rstrip().rsplit("\n\n", 1)[-1].split() if "of a job" in text else []
        assert offered(command, "-") == sorted(flags + [f"--{key}" for key in keys]), command


def test_completion_keeps_the_spelling_that_was_typed():
    assert offered("train", "job.yaml", "--num-t") == ["--num-train-epochs"]
    assert offered("train", "--num_t") == ["--num_train_epochs"]
    assert offered("worker", "--state_") == ["--state_dir"]
    assert offered("--v") == ["--version"]
    for words in (
        [],
        ["train", ""],
        ["nonsense", "--"],
        ["train", "--", "--dev"],
        ["submit", "--token_f_"],
    ):
        assert offered(*words) == []


# Each starts an interactive shell that has read only the installed script.
SHELLS = {
    "bash": ("bash --norc", "source {}/share/bash-completion/completions/berth"),
    "zsh": ("zsh -f", "fpath+=({}/share/zsh/site-functions); autoload compinit; compinit -u -D"),
    "fish": ("fish --no-config", "source {}/share/fish/vendor_completions.d/berth.fish"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_the_tab_key_completes_commands_flags_and_files(prefix, tmp_path, shell):
    find_program(shell)
    (tmp_path / "quite-a-job.yaml").touch()
    # Stands in for berth once the line is entered, and writes down what the line had become.
    recorder = tmp_path / "bin/berth"
    recorder.parent.mkdir()
    real = shlex.quote(str(prefix / "bin/berth"))
    recorder.write_text(f'#!/bin/sh\n[ "$1" = __complete ] && exec {real} "$@"\necho "$@" >line\n')
    recorder.chmod(0o755)
    launch, set_up = SHELLS[shell]
    keys = f"{set_up.format(shlex.quote(str(prefix)))}\nberth tra\tqui\t--learning-r\t1\nexit\n"
    env = {"PATH": f"{recorder.parent}:{os.defpath}", "HOME": str(tmp_path), "TERM": "xterm"}
    run_program(
        "script", "-qec", launch, "/dev/null", input=keys, env=env, cwd=tmp_path, timeout=60
    )
    assert (tmp_path / "line").read_text() == "train quite-a-job.yaml --learning-rate 1\n"
