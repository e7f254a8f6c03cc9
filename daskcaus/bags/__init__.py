"""The Bags collection, its Zarr store, and one reader per file format."""

from .blocks import Block
from .collection import Bags, open_bags, view_of, with_labels
from .writer import BagWriter

__all__ = ["BagWriter", "Bags", "Block", "open_bags", "view_of", "with_labels"]
