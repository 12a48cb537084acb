"""Whether a transition has exponents to measure, and what can be said of one that has none."""

import math
from itertools import pairwise

import numpy as np

from gmm_mpi.fss.notation import with_error
from gmm_mpi.fss.results import Estimate, ModelResult
from gmm_mpi.fss.scaling import first_order
from gmm_mpi.fss.statistics.reweighting import Size
from gmm_mpi.measurements import twist_axis
from gmm_mpi.model.classes import expected_class, why_no_exponents
from gmm_mpi.store.features import EXTRA

STIFFNESS = f"{EXTRA}stiffness"  # among a point's moments
JUMP = 2 / math.pi  # of the stiffness, at a Kosterlitz-Thouless transition


def judge(result: ModelResult) -> bool:
    """Whether the fits of a critical point may go on. If not, all is withheld but a location."""
    model, expected = result.model, expected_class(result.model)
    reason = why_no_exponents(model)
    if model.potential.has_numbers:
        rises = first_order.rises_of(result)
        signs, doubt = first_order.signs_of(result, rises)
    else:
        rises, signs, doubt = [], [], ""
    if signs:
        result.notes.append(f"Signs of a first-order transition: {'; '.join(signs)}.")
    if signs and expected.order != "first-order":
        reason = "the transition is first order, or too near a tricritical point"
    if signs or expected.order == "first-order":
        result.estimates["v_c"] = first_order.location(result, rises)
    elif reason:
        measured = (size for size in result.sizes if twist_axis(size.point) is not None)
        result.notes += [f"The stiffness of L = {x.length} {_stiffness(x)}." for x in measured]
    elif doubt:
        result.withhold(doubt)
        return False
    if reason:
        result.why_no_exponents = reason
        result.withhold(reason)
    return not reason


def confirm(result: ModelResult) -> None:
    """After the fits. Those of small sizes near a tricritical point describe a crossover."""
    y = result.estimates["one_over_nu"]
    if result.model.potential.has_numbers and y.value > first_order.steepest(result.model):
        reason = (
            f"the fits give 1/ν = {with_error(y.value, y.error)}, as near a tricritical point or a "
            "weak first-order transition: raise `steps`, or add larger sizes"
        )
        result.estimates, result.laws = {}, {}
        result.withhold(reason)


def _stiffness(size: Size) -> str:
    """The couplings between which it passes 2/π, or else its nearest value."""

    def text(resamples: np.ndarray) -> str:
        return with_error(resamples[0], Estimate(resamples).error)

    rows = [(p.point.v, p.moments[STIFFNESS]) for p in size.points]
    for (low, below), (high, above) in pairwise(rows):
        if below[0] < JUMP <= above[0]:
            return f"passes 2/π between v = {low:g} and {high:g}: {text(below)} to {text(above)}"
    v, nearest = min(rows, key=lambda row: abs(row[1][0] - JUMP))
    return f"is {text(nearest)} at v = {v:g}, against 2/π = {JUMP:.4f}"
