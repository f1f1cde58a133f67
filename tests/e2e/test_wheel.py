"""The wheel that scripts/test has made. scripts/install-check tries one in a clean root."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from harness import BUILD, copy_berth_onto_shim, make_rows, run_program

HAS_CUDA = (BUILD / "libberth_cuda.so").exists()
# What every Linux has, by the manylinux policy.
OF_THE_SYSTEM = r"lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+|z)\.so.*|ld-linux.*"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    wheels = list(BUILD.glob("tested-wheel/*.whl"))
    if not wheels:
        pytest.skip("there is no wheel: scripts/test makes it")
    folder = tmp_path_factory.mktemp("site")
    pip = (sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--no-compile")
    run_program(*pip, "--target", folder, *wheels)
    return folder


def run_in(site, *words, **variables):
    env = {"PYTHONPATH": str(site), "PATH": os.defpath, "HOME": str(site.parent)}
    return run_program(*words, env=env | variables)


def test_it_trains_on_parquet_with_its_own_libraries(site, tmp_path, tiny_model):
    pd.DataFrame(make_rows(16)).to_parquet(tmp_path / "rows.parquet")
    keys = {"model": str(tiny_model), "train_file": str(tmp_path / "rows.parquet"), "max_steps": 2}
    (tmp_path / "job.json").write_text(json.dumps(keys))
    script = f"import berth; print(berth.train('{tmp_path}/job.json', output_dir='{tmp_path}/py'))"
    assert "after 2 steps" in run_in(site, sys.executable, "-c", script).stdout
    said = run_in(site, site / "bin/berth", "train", tmp_path / "job.json", LD_DEBUG="libs").stderr
    weights = [(tmp_path / name / "model.safetensors").read_bytes() for name in ("out", "py")]
    assert weights[0] == weights[1]

    loaded = re.findall("calling init: (.*)", said.split(f"{site}/berth_command/berth", 1)[1])
    others = {Path(each).name for each in loaded if not each.startswith(str(site))}
    assert any("libparquet" in each for each in loaded)
    assert [name for name in others if not re.fullmatch(OF_THE_SYSTEM, name)] == []


def test_it_has_the_licences_the_examples_and_modest_needs(site):
    (info,) = site.glob("*.dist-info")
    notices = {each.name for each in (info / "licenses").iterdir()}
    assert {"LICENSE", "LICENSE.arrow", "NOTICE.arrow"} <= notices
    assert {
        f"copyright.{each}" for each in ("libcli11", "libsqlitecpp", "nlohmann-json3")
    } <= notices
    for library in ("libcurl", "libgrpc", "libdnnl", "libssl", "libgnutls", "libgomp"):
        assert any(site.glob(f"*.libs/{library}*"))
        assert any(name.startswith(f"copyright.{library}") for name in notices)
    assert (site / "share/berth/examples/quickstart/notebook.ipynb").exists()
    assert (site / "berth/py.typed").exists()
    needs = (info / "METADATA").read_text()
    assert "Requires-Dist: grpcio>=1.66" in needs and "Requires-Dist: protobuf>=5." in needs
    assert "manylinux" in (info / "WHEEL").read_text()


@pytest.mark.skipif(not HAS_CUDA, reason="this build has no CUDA module")
def test_nvidias_libraries_are_found_where_pip_puts_them(site):
    """The toolkit's own library stands in for the extra's."""
    linked = run_program("ldd", BUILD / "libberth_cuda.so").stdout
    (library,) = map(Path, re.findall(r"=> (\S+libcublasLt\S+)", linked))
    folder = site / "nvidia" / ("cu13" if library.suffix == ".13" else "cublas") / "lib"
    folder.mkdir(parents=True)
    (folder / library.name).symlink_to(library)
    report = json.loads(run_in(site, site / "bin/berth", "doctor", "--json").stdout)
    (finding,) = [each for each in report["findings"] if each["check"] == "cublaslt"]
    assert finding["verdict"] == "ok" and str(site) in finding["detail"]
    shutil.rmtree(site / "nvidia")


@pytest.mark.parametrize(("capability", "chosen"), [("70", "cuda12"), ("75", "cuda13")])
def test_a_card_gets_the_modules_of_a_cuda_that_drives_it(tmp_path, tiny_model, capability, chosen):
    program = copy_berth_onto_shim(tmp_path)
    for name in ("cuda12", "cuda13"):
        (tmp_path / name).mkdir()
        shutil.copy(tmp_path / "libberth_cuda.so", tmp_path / name)
    env = {"LD_LIBRARY_PATH": str(tmp_path), "LD_DEBUG": "libs", "SHIM_CAPABILITY": capability}
    said = run_program(
        program,
        "plan",
        "--model",
        tiny_model,
        "--devices=cuda:9",
        env=os.environ | env,
        exit_code=2,
    ).stderr
    assert set(re.findall(r"calling init: .*/(cuda\d+)/", said)) == {chosen}
