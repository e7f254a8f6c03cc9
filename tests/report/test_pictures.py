import base64
import html
import io
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import daskcaus as dc
from daskcaus.errors import InputError
from daskcaus.report.pictures import thumbnails_at

from .samples import SCRIPT

COLOURS = {"tumour": (200, 30, 30), "stroma": (30, 200, 30), "fat": (30, 30, 200)}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Slides are positive if they hold tumour. A patch's picture has its tissue's colour."""
    folder = tmp_path_factory.mktemp("study")
    rng = np.random.default_rng(0)
    tissues = rng.integers(1, 3, (80, 8))
    tissues[::2, :2] = 0
    names = np.array(list(COLOURS))[tissues.ravel()]
    for name, colour in COLOURS.items():
        Image.new("RGB", (300, 200), colour).save(folder / f"a patch of {name}.png")
    features = 4 * np.eye(3)[tissues.ravel()] + rng.normal(0, 0.3, (len(names), 3))
    table = pd.DataFrame(features, columns=["f0", "f1", "f2"]).assign(
        slide=np.repeat(np.arange(80), 8),
        tissue=names,
        image=[f"a patch of {name}.png" for name in names],
        label=np.repeat(np.arange(80) % 2 == 0, 8),
    )
    table.to_csv(folder / "patches.csv", index=False)
    return folder


def colours_after(heading, page):
    gallery = page.split(heading)[1].split('<p class="quiet">')[0]
    files = map(base64.b64decode, re.findall(r"data:image/jpeg;base64,([^\"]+)", gallery))
    return np.array([Image.open(io.BytesIO(file)).getpixel((5, 5)) for file in files])


@pytest.mark.slow
@pytest.mark.parametrize("kinds", ["tissue", None])
def test_a_cause_is_shown_by_its_own_pictures(study, kinds, tmp_path, monkeypatch):
    monkeypatch.chdir(study.parent)
    dc.read_bags(f"{study.name}/patches.csv", image_column="image", store=tmp_path / "patches.zarr")
    monkeypatch.chdir(tmp_path)
    bags = dc.open_bags("patches.zarr")
    model = dc.MIMLCausal(kinds=kinds).fit(bags)
    dc.report(model, "report.html", "patches.zarr")
    page = (tmp_path / "report.html").read_text()
    for heading in ("Typical pictures", "Key pictures"):
        np.testing.assert_allclose(colours_after(heading, page), [COLOURS["tumour"]] * 8, atol=3)
    assert "“a patch" not in page
    assert str(study) not in page
    tiles = dc.plot.exemplars(model, bags, model.assign(bags)["prototype"].iloc[0], n=3).child_axes
    assert [tuple(tile.images[0].get_array()[0, 0]) for tile in tiles] == [COLOURS["tumour"]] * 3


def test_what_is_no_picture_is_named_and_not_shown(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.png").write_text("private notes")
    (tmp_path / "drawing.svg").write_text(f"<svg>{SCRIPT}</svg>")
    (tmp_path / "cut.png").write_bytes((study / "a patch of fat.png").read_bytes()[:100])
    Image.new("1", (8000, 8000)).save("vast.png")
    Image.fromarray(np.array([[1000, 3000]], np.uint16)).save("deep.tif")
    problems = {
        SCRIPT: "missing",
        ".": "missing",
        "": "no path",
        "https://pictures.invalid/a.png": "an address, which is never fetched",
        "notes.png": "not a readable picture",
        "drawing.svg": "not a readable picture",
        "cut.png": "not a readable picture",
        "vast.png": "too large to open",
        "deep.tif": "",
    }
    bags = dc.read_bags(pd.DataFrame({"bag": "a", "path": list(problems)}), image_column="path")
    *unshown, deep = thumbnails_at(bags, pd.DataFrame({"bag": "a", "position": range(len(problems))}))
    assert {each.path: each.problem for each in [*unshown, deep]} == problems
    assert not any(each.image for each in unshown)
    assert deep.image.convert("L").getextrema() == (0, 255)


@pytest.mark.slow
def test_the_page_names_a_missing_picture_as_text(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.read_csv(study / "patches.csv").assign(image=SCRIPT)
    bags = dc.read_bags(table, image_column="image")
    dc.report(dc.MIMLCausal(kinds="tissue").fit(bags), "report.html", bags)
    page = (tmp_path / "report.html").read_text()
    assert f"<b>missing</b> {SCRIPT}" in html.unescape(page)
    assert SCRIPT not in page
    assert "image/jpeg" not in page


def test_an_unknown_column_is_refused_and_nothing_is_written(study, tmp_path):
    with pytest.raises(InputError, match=r"no column 'photo'.*image_column"):
        dc.read_bags(study / "patches.csv", id_column="slide", image_column="photo", store=tmp_path / "b")
    assert not (tmp_path / "b").exists()
