"""The command demo."""

from __future__ import annotations

import tempfile
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .options import Cluster, Option, compute_options, values_in
from .outputs import aligned

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from numpy.typing import NDArray

    from ..miml.estimators import MIMLCausal

_N_TRAINING, _N_NEW = 1000, 500


def _draw_digit(instance: NDArray, ax: Axes) -> None:
    ax.imshow(instance.reshape(8, 8), cmap="gray_r")


def _comparison(model: MIMLCausal) -> pd.DataFrame:
    import pandas as pd

    from ..datasets.digits import DIGIT_TRUTH, digits_of_prototypes
    from ..miml.model import fitted_of, provenance_of
    from ..miml.summary import in_words, judged_kinds

    digits, judged = digits_of_prototypes(model), judged_kinds(fitted_of(model), provenance_of(model))
    rows = []
    for label, (cause, bystander) in DIGIT_TRUTH.items():
        own = judged[judged["label"] == label]
        causes, bystanders = (own[own["verdict"] == verdict] for verdict in ("cause", "bystander"))
        named, excused = (
            sorted({digits[k] for members in kinds["members"] for k in members})
            for kinds in (causes, bystanders)
        )
        strongest = in_words(causes.to_dict("records")[0]) if named else {}
        rows.append(
            {
                "label": label,
                "named as cause": " ".join(map(str, named)) or "none",
                "effect": strongest.get("effect", ""),
                "95% interval": strongest.get("95% interval", ""),
                "true cause": str(cause),
                "called bystander": " ".join(map(str, excused)) or "none",
                "true bystander": f"{bystander} ({'NAMED' if bystander in named else 'not named'})",
            }
        )
    return pd.DataFrame(rows)


@click.command()
@Option("-o --output FOLDER", "For the bags, model and report.  [default: a new one]")
@Option("--overwrite", "Replace an earlier demo in that folder.")
@compute_options
def demo(output: str | None, overwrite: bool, seed: int, cluster: Cluster) -> None:
    """Find the causes in bags of digit images, and set them beside the truth.

    Each label is caused by one digit. Another digit, its bystander, comes with the cause 85% of the time.
    """
    from .. import report
    from ..datasets.digits import digit_bags
    from ..miml.estimators import MIMLCausal
    from ..miml.persistence import KIND
    from ..storage import check_writable

    folder = Path(output or tempfile.mkdtemp(prefix="daskcaus-demo-")).absolute()
    check_writable(folder / "digits.model", overwrite, kind=KIND)
    everything = digit_bags(_N_TRAINING + _N_NEW, random_state=seed)
    bags, new = everything[:_N_TRAINING].to_zarr(folder / "digits.zarr", overwrite), everything[_N_TRAINING:]
    click.echo(f"{len(bags):,} bags of digit images, labelled only per bag. Which digits cause each label?\n")
    warnings.filterwarnings("ignore", "These features are constant")  # The images' blank corners.
    with cluster(values_in(bags)):
        model = MIMLCausal(random_state=seed).fit(bags)
        model.save(folder / "digits.model", overwrite)
        click.echo(aligned(_comparison(model)))
        right = (model.predict(new) == new.labels).to_numpy().mean()
        click.echo(f"\n{right:.1%} of the labels of {len(new)} new bags are predicted right (3% are noise).")
        report(model, folder / "report.html", data=new, draw=_draw_digit, overwrite=overwrite)
    click.echo(f"\nBags:   {folder / 'digits.zarr'}\nModel:  {folder / 'digits.model'}")
    click.echo(f"Report: {folder / 'report.html'}")
