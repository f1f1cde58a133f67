"""What the build's scripts tell a system that they cannot build on. Stand-ins play its apt."""

import shutil

import pytest
from harness import ROOT, run_program

TOOLS = ("bash", "dirname", "dpkg", "env", "sed")


@pytest.fixture
def system(tmp_path):
    """Makes a PATH with only the given scripts and a few tools."""

    def make(**scripts):
        for tool in TOOLS:
            (tmp_path / tool).symlink_to(shutil.which(tool))
        for name, text in (scripts | {"sudo": 'exec "$@"'}).items():
            script = tmp_path / name.replace("_", "-")
            script.write_text(f"#!/bin/sh\n{text}\n")
            script.chmod(0o755)
        return {"PATH": str(tmp_path)}

    return make


def refusal(env, script, *flags):
    return run_program(ROOT / "scripts" / script, *flags, env=env, exit_code=1).stderr


def test_a_system_without_apt_is_told_what_to_install(system):
    said = refusal(system(), "build")
    assert "libdnnl-dev" in said and "cmake 3.25" in said and "--no-setup" in said


def test_every_lack_is_named_before_anything_is_installed(system, tmp_path):
    env = system(
        apt_get=f'echo "$1" >>{tmp_path}/calls',
        apt_cache="case $2 in *gloo*) ;; ^cmake*) echo '  Candidate: 3.22.1' ;; "
        "*) echo '  Candidate: 1:99' ;; esac",
    )
    said = refusal(env, "setup")
    assert [line.strip() for line in said.splitlines() if line.startswith("  ")] == [
        "cmake 3.25 or later (it has 3.22.1)",
        "libgloo-dev",
    ]
    assert (tmp_path / "calls").read_text() == "update\n"


def test_a_build_that_may_install_nothing_names_only_what_it_needs(system):
    env = system(
        apt_get="exit 9", dpkg_query="case $4 in mold|libfmt*) ;; *) echo installed ;; esac"
    )
    assert refusal(env, "build", "--no-setup").endswith("recommends libfmt-dev\n")


def test_an_active_conda_environment_is_left_aside(tmp_path):
    (tmp_path / "conda-meta").mkdir()
    env = {
        "PATH": f"{tmp_path}/bin:/usr/bin:/bin",
        "CXX": "x86_64-conda-linux-gnu-c++",
        "CMAKE_PREFIX_PATH": str(tmp_path),
        "PKG_CONFIG_PATH": "/opt/own",
    }
    script = 'source "$0"; echo "$PATH,$CXX,$CMAKE_PREFIX_PATH,$PKG_CONFIG_PATH"'
    left = run_program("bash", "-c", script, ROOT / "scripts/common.sh", env=env).stdout
    assert left == "/usr/bin:/bin,,,/opt/own\n"
