"""The updates of a step, and whether together they reach every field."""

import math

from gmm_mpi.errors import BadInput
from gmm_mpi.model.action import Model
from gmm_mpi.spec import NO_MIRROR, Update
from gmm_mpi.study.conversion import BadKey, Keys
from gmm_mpi.updates import UPDATES

# A trajectory this near a multiple of π is a reflection typed with few digits.
LEAST_SINE = 1e-2


def build_update(index: int, entry: Keys) -> Update:
    if len(entry) > 1 + UPDATES[entry["kind"]].turns:
        problem = "only a hamiltonian update takes an angle or a length, and not both"
        raise BadKey(problem, ("update", index))
    if not UPDATES[entry["kind"]].turns:
        return Update(entry["kind"])
    angle = entry.get("angle", 0.0 if "length" in entry else math.pi / 2)
    return Update(entry["kind"], angle, entry.get("length", 0.0))


def require_ergodic(step: tuple[Update, ...], model: Model) -> None:
    r = sum(term.strength for term in model.quadratic if term.kind == "constant")
    potential = model.potential
    squares = 2 * model.dim + 1 / (model.sigma2 * potential.widths**2) + r

    def renews_phi(update: Update) -> bool:
        omegas = (math.sqrt(max(square, 0)) for square in squares)
        sine = min(abs(math.sin(update.angle + omega * update.length)) for omega in omegas)
        kind = UPDATES[update.kind]
        return kind.draws_phi and (not kind.turns or sine >= LEAST_SINE)

    if not potential.mirrors and not all(update.is_local for update in step):
        raise BadInput(NO_MIRROR)
    if not any(map(renews_phi, step)):
        raise BadInput(
            'this step is not ergodic, as nothing draws φ afresh: add "heatbath", '
            'or a "hamiltonian" whose angle ωτ is no multiple of π'
        )
    if not any(UPDATES[update.kind].moves_z for update in step):
        raise BadInput(
            'this step is not ergodic, as nothing changes z: add "heatbath", "gibbs" or "cluster"'
        )
    if not potential.is_transitive and not any(
        x.is_local and UPDATES[x.kind].moves_z for x in step
    ):
        raise BadInput(
            'this step is not ergodic, as mirrors reach only some wells: add "heatbath" or "gibbs"'
        )
