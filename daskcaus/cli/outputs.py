"""Keeping a command from writing over what it reads."""

from pathlib import PurePath

from ..errors import InputError


def check_spares_inputs(output: str | None, *inputs: str | None) -> None:
    """Refuse an existing output that is an input or lies in an input's folder, even with --overwrite."""
    from ..storage.location import Location

    if output is None or not (target := Location(output)).exists():
        return
    for source in filter(None, inputs):
        if PurePath(target.url).is_relative_to(Location(source).url):
            raise InputError(
                f"{output} is part of the input ({source}), so it is never replaced. Write elsewhere."
            )
