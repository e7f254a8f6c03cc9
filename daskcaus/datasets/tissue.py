"""Made-up images of tumours, in which it matters where the cells lie."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.special import expit

_CELLS_PER_IMAGE = 700
_MICRONS_PER_CELL = 12
_N_NESTS = 3


def tissue_images(
    n_patients: int = 120, *, random_state: int | None = 0
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The cells of one or two images from each patient, and whether the patient responded to a therapy.

    ``Tumour`` cells grow in nests. A patient is likelier to respond the more of the ``T cell`` reach those,
    however many there are, and the fewer the ``Macrophage``. In some images ``B cell`` gather in a follicle,
    which does nothing.

    Parameters
    ----------
    n_patients : int
        How many patients.
    random_state : int or None
        One seed gives one cohort.

    Returns
    -------
    cells : DataFrame
        A row for each cell: image, patient, x and y in microns, and cell_type.
    clinical : DataFrame
        A row for each patient: patient and responded.

    Examples
    --------
    >>> import daskcaus as dc
    >>> cells, clinical = dc.datasets.tissue_images(20)
    >>> cells.columns.tolist(), clinical.shape
    (['image', 'patient', 'x', 'y', 'cell_type'], (20, 2))
    """
    rng = np.random.default_rng(random_state)
    patients = [f"P{number:03}" for number in range(1, n_patients + 1)]
    reach = rng.normal(size=n_patients)
    macrophages = rng.normal(size=n_patients)
    responded = rng.random(n_patients) < expit(2.5 * reach - 1.8 * macrophages)
    images = []
    for number, patient in enumerate(patients):
        shares = 0.08 * np.exp(0.4 * np.array([rng.normal(), macrophages[number], rng.normal()]))
        for letter in "ab"[: rng.integers(1, 3)]:
            cells = _image(shares, reach[number] - 1, rng)
            images.append(pd.DataFrame({"image": patient + letter, "patient": patient, **cells}))
    return pd.concat(images, ignore_index=True), pd.DataFrame(
        {"patient": patients, "responded": 1 * responded}
    )


def _image(shares: NDArray, log_odds_in_nests: float, rng: np.random.Generator) -> dict[str, NDArray]:
    """The `shares` are those of T cells, macrophages and B cells, which take the places of other cells."""
    n_cells = rng.poisson(_CELLS_PER_IMAGE)
    places = rng.random((n_cells, 2))
    from_nest = KDTree(rng.random((_N_NESTS, 2))).query(places)[0]
    in_nest = from_nest < np.quantile(from_nest, rng.uniform(0.3, 0.6))
    from_follicle = np.linalg.norm(places - rng.choice(places[~in_nest]), axis=1)
    preferences = {
        "T cell": log_odds_in_nests * in_nest,
        "Macrophage": np.zeros(n_cells),
        "B cell": -40 * from_follicle * (rng.random() < 0.5) - 3 * in_nest,
    }
    types = np.where(in_nest, "Tumour", "Fibroblast").astype(object)
    is_free = np.ones(n_cells, bool)
    for (name, logs), share in zip(preferences.items(), shares, strict=True):
        keys = np.where(is_free, logs + rng.gumbel(size=n_cells), -np.inf)
        chosen = np.argsort(-keys)[: rng.binomial(n_cells, min(share, 0.25))]
        types[chosen] = name
        is_free[chosen] = False
    x, y = (places.T * _MICRONS_PER_CELL * np.sqrt(n_cells)).round(1)
    return {"x": x, "y": y, "cell_type": types}
