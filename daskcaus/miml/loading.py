"""Opening a saved MIMLCausal or MIMLCausalRegressor."""

from ..storage import PathLike
from . import persistence
from .estimator import MIMLCausal
from .model import restored
from .regressor import MIMLCausalRegressor


def load_model(path: PathLike) -> MIMLCausal | MIMLCausalRegressor:
    fitted, provenance = persistence.load(path)
    if provenance.question.numeric:
        return restored(MIMLCausalRegressor, fitted, provenance)
    return restored(MIMLCausal, fitted, provenance)
