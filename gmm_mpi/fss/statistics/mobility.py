"""Was z free to move? A chain that is stuck looks healthy to every test of its history."""

import math

import numpy as np

from gmm_mpi.fss.statistics.loading import Samples, at_simulated_v
from gmm_mpi.model.action import Model

FLIPS_PER_SITE = 5
ORDERED = 0.3  # a mean |z| above which M may sit in one of two wells


def why_stuck(samples: Samples, steps: int) -> str:
    """Empty if the chains, of about `steps` steps, could reach every state that matters."""
    model, kinds = samples.point.model, {update.kind for update in samples.point.update}
    frozen = f"z has frozen, with under {FLIPS_PER_SITE} flips a site in a chain: raise `steps`"
    if samples.point.has_clusters:
        # Clusters carry any chain to a uniform ground state, but do not move a pinned wall.
        pinned = not _has_uniform_ground(model) and excitation(samples) * steps < FLIPS_PER_SITE
        return f"{frozen}, or lower v" if pinned else ""
    remedy = 'set `update = ["heatbath", "cluster"]` and run in a new directory'
    cold = any(chain.spec.start != "hot" for chain in samples.chains)
    began_in_ground = "heatbath" in kinds and cold and _has_uniform_ground(model)
    rate = np.average(samples.cells["mean_z_flips"], weights=samples.counts)
    if not began_in_ground and rate * steps < FLIPS_PER_SITE:
        return f"{frozen}, or {remedy}"
    if not model.is_symmetric and _keeps_to_one_well(samples):
        return f"M never changes sign, and may be in the wrong well of h: {remedy}"
    return ""


def excitation(samples: Samples) -> float:
    """The thermal variance of |Σz| over 4N. In deep order, the share of sites that are flipped."""
    mz2, abs_mz = (_by_realization(samples, name) for name in ("mz2", "abs_mz"))
    return samples.point.sites * max(float(np.mean(mz2 - abs_mz**2)), 0) / 4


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
