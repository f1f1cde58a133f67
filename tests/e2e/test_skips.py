"""scripts/skips.py, on reports that pytest and ctest really wrote."""

import os
import sys

import pytest
from harness import ROOT, run_program

NO_ASAN = "this build has no AddressSanitizer"


def check(report, exit_code, sanitizers="", **options):
    (report.parent / "CMakeCache.txt").write_text(f"BERTH_SANITIZE:STRING={sanitizers}\n")
    script = ROOT / "scripts/skips.py"
    return run_program(sys.executable, script, report, exit_code=exit_code, **options)


def pytest_report(folder, body):
    (folder / "test_it.py").write_text(f"import pytest\n{body}\n")
    only_pytest = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    (folder / "test_other.py").write_text("def test_passes(): pass\n")
    run_program(sys.executable, "-m", "pytest", "--junitxml=it.xml", cwd=folder, env=only_pytest)
    return folder / "it.xml"


def ctest_report(folder, properties):
    """Its first test prints what GoogleTest prints for a skip."""
    (folder / "CTestTestfile.cmake").write_text(
        f'add_test(It printf "it.cc:7: Skipped\\n{NO_ASAN}\\n[  SKIPPED ] It\\n")\n'
        f"set_tests_properties(It PROPERTIES {properties})\n"
        "add_test(Passes true)\n"
    )
    run_program("ctest", "--test-dir", folder, "--output-junit", "it.xml")
    return folder / "it.xml"


@pytest.mark.parametrize(
    "body",
    ["def test_it(): pytest.skip('the hub is out of reach')", "pytest.importorskip('absent')"],
    ids=["a test", "a whole file"],
)
def test_a_reason_that_is_not_listed_fails(tmp_path, body):
    assert "test_it" in check(pytest_report(tmp_path, body), exit_code=1).stderr


def test_a_program_may_be_missing_only_where_it_cannot_be_installed(tmp_path):
    report = pytest_report(tmp_path, "def test_it(): pytest.skip('helm is not installed')")
    bare = os.environ | {"PATH": str(tmp_path)}
    assert "Skipped 1, as expected" in check(report, exit_code=0, env=bare).stdout
    (tmp_path / "micromamba").touch(0o755)
    assert "test_it: helm is not installed" in check(report, exit_code=1, env=bare).stderr


def test_googletests_reason_is_held_against_the_build(tmp_path):
    report = ctest_report(tmp_path, "SKIP_REGULAR_EXPRESSION SKIPPED")
    assert NO_ASAN in check(report, exit_code=0).stdout
    assert f"It: {NO_ASAN}" in check(report, exit_code=1, sanitizers="address,undefined").stderr


def test_a_disabled_test_fails(tmp_path):
    assert "It: it is disabled" in check(ctest_report(tmp_path, "DISABLED ON"), exit_code=1).stderr
