import json
import re
from pathlib import Path

import daskcaus as dc

from .conftest import PLAIN, SAMPLES


def test_ingest_writes_a_store_and_says_what_it_took(run):
    result = run(f"ingest {PLAIN} -o birds.zarr --drop-columns trill,volume")
    assert result.exit_code == 0 and not result.stderr
    assert re.search(r"bags +60\n.*'pitch', 'length'\n.*wren +21 +39 +0\n", result.stdout, re.DOTALL)
    assert dc.open_bags("birds.zarr").feature_names == ["pitch", "length"]


def test_an_existing_store_survives_a_refusal_and_a_failed_overwrite(run):
    run(f"ingest {PLAIN} -o birds.zarr")
    assert "already exists" in run(f"ingest {PLAIN} -o birds.zarr").stderr
    Path("bad.csv").write_text("bag,f0\na,1\nb,inf\n")
    result = run("ingest bad.csv -o birds.zarr --overwrite")
    assert result.exit_code == 2 and result.stderr.count("\n") == 1
    assert "bad.csv, line 3, column 'f0' is infinite" in result.stderr
    assert len(dc.open_bags("birds.zarr")) == 60
    assert run("ingest data/torchmil -o birds.zarr --overwrite --workers 0").exit_code == 0
    assert len(dc.open_bags("birds.zarr")) == 6


def test_info_tells_of_a_stores_problems(run):
    Path("a.csv").write_text("bag,f0,echo\na,0.1,1\nb,0.2,0\nc,0.3,1\nd,0.4,0\n")
    Path("b.csv").write_text("bag,patient,cat,dog\na,p,1,0\nb,p,0,0\nc,q,1,\nd,r,0,0\n")
    run("ingest a.csv --labels b.csv -o a.zarr")
    facts = json.loads(run("info a.zarr --json").stdout)
    assert (facts["n_bags"], facts["labels"]["dog"]) == (4, {"yes": 0, "no": 3, "unknown": 1})
    for finding in ["'echo' merely repeats the label 'cat'", "'patient' looks like", "never occur: 'dog'"]:
        assert sum(finding in warning for warning in facts["warnings"]) == 1


def test_the_commands_in_the_samples_readme_work(run):
    arguments = re.findall(r"\| `(data/[^`]*)` \|\n", (SAMPLES / "README.md").read_text())
    assert len(arguments) == 10
    for line in arguments:
        assert json.loads(run(f"info {line} --json").stdout)["n_bags"] in (6, 60)
