"""Small copies of the pictures that a collection's `image_column` names."""

import base64
import io
import re
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from daskcaus.bags import Bags, view_of

_SIDE = 192
_MOST_PIXELS = 50_000_000
# Pillow would hand some other formats, such as PostScript, to another program.
_FORMATS = ["PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "JPEG2000"]
_ADDRESS = re.compile(r"[A-Za-z][\w+.-]+://|data:|[/\\]{2}")


@dataclass(frozen=True)
class Thumbnail:
    """An instance's picture or, if there is none to show, the reason."""

    path: str
    bag: str
    image: Image.Image | None = None
    problem: str = ""

    @property
    def address(self) -> str:
        """An address that holds the pixels, and nothing else of their file."""
        assert self.image is not None
        file = io.BytesIO()
        self.image.save(file, "JPEG", quality=85, subsampling=0)
        return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def bag_positions(bags: Bags, ids: pd.Series) -> pd.Series:
    return pd.Series(np.arange(len(bags)), bags.ids)[~bags.ids.duplicated()].loc[ids]


def thumbnails_at(bags: Bags | None, places: pd.DataFrame) -> list[Thumbnail]:
    """Of the instances that a frame names by bag and position. Bags with no `image_column` have none."""
    column = None if bags is None else view_of(bags).source.image_column
    if bags is None or column is None:
        return []
    view = view_of(bags)
    paths = view.instance_columns(bag_positions(bags, places["bag"]), places["position"])[column].fillna("")
    folders = view.source.reading["image_folders"]
    return [_thumbnail(str(path), bag, folders) for path, bag in zip(paths, places["bag"], strict=True)]


def _thumbnail(path: str, bag: str, folders: list[str]) -> Thumbnail:
    if not path:
        return Thumbnail(path, bag, problem="no path")
    places = [path if Path(path).is_absolute() else f"{folder}/{path}" for folder in folders]
    if any(map(_ADDRESS.match, [path, *places])):
        return Thumbnail(path, bag, problem="an address, which is never fetched")
    try:
        file = next((place for place in map(Path, places) if place.is_file()), None)
        if file is None:
            return Thumbnail(path, bag, problem="missing")
        with warnings.catch_warnings(action="ignore"), Image.open(file, formats=_FORMATS) as image:
            if image.width * image.height > _MOST_PIXELS:
                raise Image.DecompressionBombError
            return Thumbnail(path, bag, _small_copy(image))
    except Image.DecompressionBombError:
        return Thumbnail(path, bag, problem="too large to open")
    except Exception:  # Each of Pillow's decoders fails in its own way.
        return Thumbnail(path, bag, problem="not a readable picture")


def _small_copy(image: Image.Image) -> Image.Image:
    image.draft("RGB", (2 * _SIDE, 2 * _SIDE))
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # A microscope's 16 bits would all be cut off to white.
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        image = Image.fromarray((255 * (values - values.min()) / (np.ptp(values) or 1)).astype(np.uint8))
    scale = _SIDE / max(image.size)
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    small = image.convert("RGBA").resize(size, Image.Resampling.NEAREST if scale > 2 else None)
    copy = Image.new("RGB", size, "white")
    copy.paste(small, mask=small)
    return copy
