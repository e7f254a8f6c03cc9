import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from daskcaus.cli import main

SAMPLES = Path(__file__).parents[2] / "data"
PLAIN = "data/table/instances.csv --labels data/table/labels.csv"


@pytest.fixture
def run(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES, tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
