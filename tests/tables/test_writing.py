import csv

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import daskcaus as dc
from daskcaus.tables import write_table

FORMULAS = pd.DataFrame({"bag": ["=1+1", "+1", "-3", "@home", "007"], "=label": [-0.5, 1, 2, 3, 4]})


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    write_table(FORMULAS, tmp_path / "a.csv")
    rows = list(csv.reader((tmp_path / "a.csv").read_text().splitlines()))
    assert rows[:2] == [["bag", "'=label"], ["'=1+1", "-0.5"]]
    assert [row[0] for row in rows[2:]] == ["'+1", "'-3", "'@home", "007"]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet"])
def test_chunks_are_written_as_one_table(suffix, tmp_path):
    write_table((FORMULAS[start : start + 2] for start in (0, 2, 4)), tmp_path / f"a.{suffix}")
    pd.testing.assert_frame_equal(dc.read_table(tmp_path / f"a.{suffix}"), FORMULAS)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=50)
@given(st.lists(st.text("=+-@'\",;\t\n aé1", min_size=1, max_size=6).map(str.strip).filter(bool), min_size=1))
def test_any_text_comes_back(tmp_path, monkeypatch, texts):
    monkeypatch.setattr("daskcaus.tables.delimited.BLOCK_CHARACTERS", 20)
    write_table(pd.DataFrame({"n": range(len(texts)), "text": texts}), tmp_path / "a.csv", overwrite=True)
    assert dc.read_table(tmp_path / "a.csv", text_columns="text")["text"].tolist() == texts


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(suffix, tmp_path):
    def failing():
        yield FORMULAS
        raise OSError(28, "No space left on device")

    path = tmp_path / f"a.{suffix}"
    path.write_text("old")
    with pytest.raises(dc.DaskcausError, match="already exists"):
        write_table(FORMULAS, path)
    with pytest.raises(dc.DaskcausError, match="No space left"):
        write_table(failing(), path, overwrite=True)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


def test_a_negative_number_among_text_stays_a_number(tmp_path):
    write_table(pd.DataFrame({"value": [-0.25, "-1+2", "low"]}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().split() == ["value", "-0.25", "'-1+2", "low"]
