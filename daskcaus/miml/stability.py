"""How often each cause, and each instance, is found again when half of the bags are fitted anew."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ..cluster import share
from ..storage import Checkpoint
from .findings import CAUSE, Effects
from .fit import MIMLFit
from .kinds.bag_table import Prototypes
from .kinds.kinds import Kinds
from .kinds.sources import GivenKinds, KindSource, kind_source
from .passes import AlignedBags, kinds_of
from .pipeline import Stages
from .predict.instance_model import InstanceModel
from .predict.predictor import Predictor
from .question import Cohort
from .ragged import Ragged
from .recipe import Recipe
from .sample.plan import shuffled_units
from .space.fitting import contact_findings
from .space.tissue import Tissue


@dataclass(frozen=True)
class Refit:
    """`signs` (kinds, labels) has the sign of each cause's effect, and 0 elsewhere."""

    kinds: Kinds
    prototypes: Prototypes
    instance_model: InstanceModel | None
    signs: NDArray

    def kinds_of(self, bags: Ragged) -> NDArray:
        return kinds_of(bags.instances, self.kinds, self.prototypes, self.instance_model)


def _signs(effects: Effects) -> NDArray:
    return np.where(effects.verdict == CAUSE, np.sign(effects.effect), 0).T


def _refit(source: KindSource) -> Refit:
    stages = Stages(source, Checkpoint(None, None))
    model = stages.claiming.model if stages.claiming else None
    return Refit(stages.kinds, stages.built.prototypes, model, _signs(stages.analyse().effects))


def _refit_contacts(source: KindSource, fitted: MIMLFit, pairs: NDArray) -> Refit:
    found = contact_findings(Stages(source, Checkpoint(None, None)), Tissue(source.bags), pairs)
    return _by_prototype(fitted, _signs(found.effects))


def _by_prototype(fitted: MIMLFit, signs: NDArray) -> Refit:
    """For a model with contacts, each of whose prototypes stands for a kind or a contact."""
    terms = fitted.results.terms()
    apart = Kinds.of_cells(np.arange(len(terms)), signs.shape[1])
    return Refit(apart, fitted.predictor.prototypes, None, signs[terms])


def refits_of(cohort: Cohort, fitted: MIMLFit, recipe: Recipe, n_refits: int) -> list[Refit]:
    """Each has a random half of the bags, or of their groups, and a seed of its own.

    A spatial model's kinds stay as they are, and the cohort's bags must have been read as those.
    """
    source = kind_source(cohort, recipe) if fitted.arrangement is None else GivenKinds(cohort, recipe)
    contacts = fitted.results.contacts
    refit = _refit if contacts is None else partial(_refit_contacts, fitted=fitted, pairs=contacts.pairs)
    refits = []
    for number in range(n_refits):
        rng = np.random.default_rng([recipe.seed, 3, number])
        units = shuffled_units(len(cohort.bags), cohort.groups, rng)
        half = cohort.take(np.flatnonzero(units <= units.max() // 2))
        reseeded = replace(recipe, seed=int(rng.integers(2**31)))
        refits.append(refit(replace(source, cohort=half, recipe=reseeded, batches=fitted.batches)))
    return refits


def _agreements(bags: Ragged, predictor: Predictor, own: Refit, refits: list[Refit]) -> NDArray:
    """Of shape (refits, kinds, labels): a kind's instances whose sign is as in the fit, less its others."""
    kinds = own.kinds_of(bags)
    margins = np.zeros((len(refits), *own.signs.shape))
    for margin, refit in zip(margins, refits, strict=True):
        table = np.zeros((len(own.kinds), len(refit.kinds)))
        np.add.at(table, (kinds, refit.kinds_of(bags)), bags.weights)
        for sign in (-1, 1):
            margin += (own.signs == sign) * (table @ np.where(refit.signs == sign, 1, -1))
    return margins


def stability_of(source: AlignedBags, fitted: MIMLFit, refits: list[Refit]) -> NDArray:
    """For each row of the findings, the share of refits that have most of its instances in such a cause."""
    predictor, findings, results = fitted.predictor, fitted.findings, fitted.results
    signs = np.sign(np.nan_to_num(results.effects.effect)).T
    own = Refit(results.kinds, predictor.prototypes, predictor.instance_model, signs)
    if results.contacts is not None:
        own = _by_prototype(fitted, signs)
    blocks = source.each_block(_agreements, predictor, share(own), share(refits), stage="stability")
    shares = np.mean(sum(margins for _, margins in blocks) > 0, axis=0)
    return shares[own.kinds.of_prototype[findings.group], findings.label]


def times_in_a_cause(bags: Ragged, predictor: Predictor, refits: list[Refit]) -> NDArray:
    """Of shape (instances, labels), as a share of the refits."""
    total = np.zeros((len(bags.instances), len(predictor.thresholds)), np.float32)
    for refit in refits:
        total += (refit.signs != 0)[refit.kinds_of(bags)]
    return total / len(refits)
