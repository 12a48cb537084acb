"""The table of updates, in the form that kernels read, and what local updates have in common."""

from functools import reduce
from typing import NamedTuple

from gmm_mpi.engine.fields import Couplings, Field
from gmm_mpi.engine.wells import Evidence, Wells, drawn_well, set_well, well_at
from gmm_mpi.rules import sites as rules
from gmm_mpi.rules.jit import Function, inline
from gmm_mpi.rules.lanes import splat
from gmm_mpi.rules.vector import Lanes
from gmm_mpi.rules.wells import Dice
from gmm_mpi.spec import Update
from gmm_mpi.updates import UPDATES

# By an update's place in the table:
_, MOVES_Z, DRAWS_PHI, TURNS, IS_LOCAL = zip(*UPDATES.values(), strict=True)


def _branch(others: Function, entry: tuple[int, str]) -> Function:
    """Puts one rule before the `others`. An entry without its rule fails here, on import."""
    place, rule = entry[0], getattr(rules, entry[1])
    return inline(lambda kind, site: rule(site) if kind == place else others(kind, site))


_LOCAL = [entry for entry in enumerate(UPDATES) if IS_LOCAL[entry[0]]]
moved = reduce(_branch, reversed(_LOCAL), inline(lambda kind, site: site.phi))
PURPOSES = 8  # from one component's random numbers to the next's


class Move(NamedTuple):
    kind: int
    angle: float
    length: float


def move_of(update: Update) -> Move:
    return Move(list(UPDATES).index(update.kind), float(update.angle), float(update.length))


@inline
def gaussian_of(couplings: Couplings, diagonal: Lanes, sharp: Lanes) -> rules.Gaussian:
    return rules.gaussian(diagonal, couplings.inverse_sigma2 * sharp, couplings.well * sharp)


@inline
def strength_of(couplings: Couplings, diagonal: Lanes, given_phi: bool) -> Lanes:
    """That of the `Evidence`."""
    one = splat(1, diagonal)
    return one * couplings.well if given_phi else gaussian_of(couplings, diagonal, one).pull


@inline
def redraw(wells: Wells, field: Field, span: int, at: int, evidence: Evidence, dice: Dice) -> float:
    """Draw the sites' wells anew, and return how many changed."""
    old, new = well_at(wells, field, span, at), drawn_well(wells, evidence, dice)
    return set_well(wells, field, span, at, old, new, dice.inside)
