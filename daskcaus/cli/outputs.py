"""Keeping a command from writing over what it reads, or over its own work."""

from pathlib import PurePath

from ..errors import InputError


def check_spares_inputs(output: str | None, *inputs: str | None) -> None:
    """Refuse an existing output that is an input or lies in an input's folder, even with --overwrite."""
    from ..storage.location import Location

    if output is None or not (target := Location(output)).exists():
        return
    for source in filter(None, inputs):
        written, read = PurePath(target.url), PurePath(Location(source).url)
        if written.is_relative_to(read) or (target.is_file() and read.is_relative_to(written)):  # an archive
            raise InputError(
                f"{output} is part of the input ({source}), so it is never replaced. Write elsewhere."
            )


def check_table_destination(output: str | None, overwrite: bool, *inputs: str | None) -> None:
    """Refuse a table's output, if there is one, before the work that fills it."""
    from ..tables.writing import check_table_output

    if output is not None:
        check_spares_inputs(output, *inputs)
        check_table_output(output, overwrite)


def check_checkpoint_apart(checkpoint: str | None, model: str | None) -> None:
    from ..storage.location import Location

    if checkpoint and model and PurePath(Location(checkpoint).url).is_relative_to(Location(model).url):
        raise InputError(
            f"--checkpoint {checkpoint} lies in the model's folder, {model}. Give it a folder beside that."
        )
