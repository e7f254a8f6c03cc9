"""The package as a user gets it, in a new environment outside the checkout: `make test-install`."""

import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

pytestmark = [pytest.mark.install, pytest.mark.timeout(1200)]


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    ran = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def package_files(folder):
    files = (path for path in folder.rglob("*.*") if "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix() for path in files}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The sdist, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT, cwd=folder)
    return next(folder.glob("*.tar.gz")), next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The folder of programs of an empty environment. Both installs use it, to fetch dependencies once."""
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", folder, cwd=folder)
    return folder / ("Scripts" if os.name == "nt" else "bin")


def test_the_archives_are_complete(built):
    sdist, wheel = built
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    package = {f"daskcaus/{name}" for name in package_files(ROOT / "daskcaus")}
    assert {"daskcaus/py.typed", "daskcaus/__init__.pyi", "daskcaus/report/templates/style.css"} <= package
    assert {name for name in names if ".dist-info/" not in name} == package
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in names)
    with tarfile.open(sdist) as archive:
        tops = {name.split("/")[1] for name in archive.getnames()}
    assert {"CITATION.cff", "LICENSE", "Makefile", "data", "docs", "requirements.lock", "tests"} <= tops


def install(package, programs, cwd):
    """Install the package in place of any earlier one, and give the folder that Python imports it from."""
    pip = [programs / "python", "-m", "pip", "--quiet"]
    run(*pip, "uninstall", "--yes", "daskcaus", cwd=cwd)
    # The lock only pins versions here. What gets installed is what the package declares, with no extra.
    run(*pip, "install", "--no-compile", "--constraint", ROOT / "requirements.lock", package, cwd=cwd)
    found = Path(run(programs / "python", "-c", "import daskcaus; print(daskcaus.__file__)", cwd=cwd).strip())
    assert found.is_relative_to(programs.parent)
    return found.parent


def test_the_commands_run_once_the_wheel_is_installed(built, programs, tmp_path):
    install(built[1], programs, tmp_path)
    printed = run(programs / "daskcaus", "demo", "--output", "demo", cwd=tmp_path)
    assert printed.count("(not named)") == 3
    run(programs / "daskcaus", "report", "demo/digits.model", "--data", "demo/digits.zarr", cwd=tmp_path)
    assert "3 of the 3 labels" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is no git checkout")
def test_a_git_url_gives_the_files_of_the_wheel(programs, tmp_path):
    installed = install(f"git+{ROOT.as_uri()}", programs, tmp_path)
    assert package_files(installed) == package_files(ROOT / "daskcaus")
    assert "bags" in run(programs / "daskcaus", "info", ROOT / "data/arff/birds.arff", cwd=tmp_path)
