"""The updates of a step, and whether together they reach every field."""

import math

from gmm_mpi.spec import BadInput, Model, Update
from gmm_mpi.study.schema import Table

# A trajectory this near a multiple of π is a reflection typed with few digits.
LEAST_SINE = 1e-2


def build_update(entry: Table) -> Update:
    if entry["kind"] != "hamiltonian":
        return Update(entry["kind"])
    angle = entry.get("angle", 0.0 if "length" in entry else math.pi / 2)
    return Update("hamiltonian", angle, entry.get("length", 0.0))


def require_ergodic(step: tuple[Update, ...], model: Model) -> None:
    kinds = {update.kind for update in step}
    if "heatbath" in kinds:
        return
    r = sum(term.strength for term in model.quadratic if term.kind == "constant")
    omega = math.sqrt(max(2 * model.dim + 1 / model.sigma2 + r, 0))
    turns = [update.angle + omega * update.length for update in step]
    if all(abs(math.sin(turn)) < LEAST_SINE for turn in turns):
        raise BadInput(
            'this step is not ergodic, as nothing draws φ afresh: add "heatbath", '
            'or a "hamiltonian" whose angle ωτ is no multiple of π'
        )
    if not kinds & {"gibbs", "cluster"}:
        raise BadInput(
            'this step is not ergodic, as nothing changes z: add "heatbath", "gibbs" or "cluster"'
        )
