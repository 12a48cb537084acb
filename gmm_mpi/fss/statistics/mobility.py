"""Was z free to move? A chain that is stuck looks healthy to every test of its history."""

import math

import numpy as np

from gmm_mpi.fss.statistics.loading import Samples, at_simulated_v
from gmm_mpi.model.action import Model
from gmm_mpi.model.classes import expected_class
from gmm_mpi.model.potential import has_rival_minima
from gmm_mpi.spec import Update, default_step

HEATBATH = Update("heatbath")
FLIPS_PER_SITE = 5
ORDERED = 0.3  # a mean |z| above which M may sit in one of two wells
DEEP = 0.95  # and one that lies beyond any first-order transition between like wells


def why_stuck(samples: Samples, steps: int) -> str:
    """Empty if the chains, of about `steps` steps, could reach every state that matters."""
    point, model, potential = samples.point, samples.point.model, samples.point.model.potential
    frozen = f"z has frozen, with under {FLIPS_PER_SITE} flips a site in a chain: raise `steps`"
    has_ground = _has_uniform_ground(model) and potential.is_transitive
    if len(potential.wells) == 1:
        return ""
    rate = float(np.average(samples.cells["mean_z_flips"], weights=samples.counts))
    if _is_in_deepest_well(samples, rate):
        return ""
    if not potential.has_signs and _has_untried_well(samples):
        return (
            "the chains may be held in a phase that is only metastable, and none began in a rival "
            'one: take `start = "mixed"`, and four `chains`'
        )
    if point.has_clusters and potential.is_transitive:
        # Clusters carry any chain to a uniform ground state, but do not move a pinned wall.
        pinned = not has_ground and excitation(samples) * steps < FLIPS_PER_SITE
        return f"{frozen}, or lower v" if pinned else ""
    usual = default_step(model)
    listed = ", ".join(f'"{update.kind}"' for update in usual)
    remedy = f"set `update = [{listed}]` and run in a new directory"
    remedy = "lower v" if point.update == usual else remedy
    cold = any(chain.spec.start != "hot" for chain in samples.chains)
    began_in_ground = HEATBATH in point.update and cold and has_ground
    if not began_in_ground and rate * steps < FLIPS_PER_SITE:
        return f"{frozen}, or {remedy}"
    if potential.has_signs and not model.is_symmetric and _keeps_to_one_well(samples):
        return f"M never changes sign, and may be in the wrong well of h: {remedy}"
    return ""


def _is_in_deepest_well(samples: Samples, rate: float) -> bool:
    """Whether all began in a well that outweighs all its rivals by more than flips can make up."""
    point, potential = samples.point, samples.point.model.potential
    is_plain = not (point.model.terms or np.ptp(potential.widths) or potential.is_transitive)
    is_cold = all(chain.spec.start == "plus" for chain in samples.chains)
    if not (is_plain and is_cold and _has_uniform_ground(point.model) and HEATBATH in point.update):
        return False
    own = potential.orbits == potential.orbits[potential.first_well("plus")]
    lead = math.log(potential.weights[own][0] / potential.weights[~own].sum())
    return lead > 10 * rate + 20 / point.sites


def _has_untried_well(samples: Samples) -> bool:
    """Tests of the starts can expose a metastable well only if the starts differ."""
    point, model = samples.point, samples.point.model
    starts, expected = {chain.spec.start for chain in samples.chains}, expected_class(model)
    order = _by_realization(samples, "abs_mz").max() / model.potential.radius
    may_jump = model.potential.has_numbers and not expected.name
    own_side = {"plus", "minus"} if order > ORDERED else {"hot"}
    if may_jump and model.potential.is_transitive and starts <= own_side and order < DEEP:
        return True
    if {"plus", "minus"} <= starts:
        return False
    is_tilted = bool(model.linear) and not point.has_clusters and order > ORDERED
    return is_tilted or has_rival_minima(model.sigma2, point.v, model.potential)


def excitation(samples: Samples) -> float:
    """The thermal variance of |Σz| over 4N. In deep order, the share of sites that are flipped."""
    mz2, abs_mz = (_by_realization(samples, name) for name in ("mz2", "abs_mz"))
    variance = max(float(np.mean(mz2 - abs_mz**2)), 0) / samples.point.model.potential.radius**2
    return samples.point.sites * variance / 4


def _by_realization(samples: Samples, name: str) -> np.ndarray:
    group, values = samples.realization[samples.owner], samples.cells[f"grid_{name}"]
    totals = np.bincount(group, samples.counts * at_simulated_v(values))
    return totals / np.bincount(group, samples.counts)


def _has_uniform_ground(model: Model) -> bool:
    ends = [end for term in model.linear for end in term.ends]
    return "antiperiodic" not in model.boundary and min(ends, default=0) * max(ends, default=0) >= 0


def _keeps_to_one_well(samples: Samples) -> bool:
    """In some realization; and neither did a chain start in the other, nor is that negligible."""
    point, chains = samples.point, samples.chains
    mz, abs_mz = (_by_realization(samples, name) for name in ("mz", "abs_mz"))
    plus, minus = (
        np.bincount(samples.realization, [chain.spec.start == start for chain in chains]) > 0
        for start in ("plus", "minus")
    )
    untried = ~np.where(mz > 0, minus, plus)
    stuck = (abs(mz) > ORDERED) & (abs_mz - abs(mz) < 1e-12) & untried
    if (h := point.model.uniform_h) is not None:
        # The mirror image of a field has the weight exp(−2hΣφ).
        gap = 2 * h * point.sites * _by_realization(samples, "m")
        stuck &= gap < math.log(samples.counts.sum()) / 2
    return bool(stuck.any())
