"""A forward search for each label's plain causes, which pays no regard to the causal graph.

Algorithm 1 misses a cause when the learned graph gives it parents that cover for it. This search does not,
and with the plain causes known, Algorithm 1 selects few of their companions.
"""

from daskcaus.cluster import Shared, fan_out, lanes_of

from .study import Candidates, LabelTests, Study

_MOST_STEPS = 20


def _test_candidates(
    study: Study, label: int, candidates: list[int], given: list[int], threshold: float
) -> tuple[Candidates, Candidates]:
    """The candidates' p-values and, at the first step, those of the significant ones that give the label."""
    tests = LabelTests(study, label)
    p_values = {variable: tests.p_value(variable, given) for variable in candidates}
    first = {} if given else p_values
    return p_values, {
        variable: p for variable, p in first.items() if p <= threshold and tests.separates(variable)
    }


def search_forward(
    study: Shared[Study], labels: list[int], n_variables: int, threshold: float
) -> dict[int, Candidates]:
    """For each label, add the most telling variable until none is significant.

    After the first variable it takes only strong evidence, for in a close call the graph is the better guide
    to the proxy. The labels go step by step together, and share their candidates out over any spare slots.
    """
    found: dict[int, Candidates] = {label: {} for label in labels}
    for step in range(min(_MOST_STEPS, n_variables)):
        jobs = [
            (study, label, lane, sorted(found[label]), threshold)
            for label in labels
            for lane in lanes_of([v for v in range(n_variables) if v not in found[label]], len(labels))
        ]
        results: dict[int, tuple[Candidates, Candidates]] = {label: ({}, {}) for label in labels}
        for job, lane_results in zip(jobs, fan_out(_test_candidates, jobs, stage="label-loop"), strict=True):
            for whole, part in zip(results[job[1]], lane_results, strict=True):
                whole.update(part)
        labels = []
        for label, (p_values, separating) in results.items():
            best = min(sorted(p_values), key=p_values.__getitem__)
            if separating:
                found[label] = dict(sorted(separating.items()))
            elif p_values[best] <= (threshold**2 if step else threshold):
                found[label][best] = p_values[best]
                labels.append(label)
    return found
