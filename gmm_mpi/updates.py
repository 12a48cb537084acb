"""The table of updates. A local one has the rule of the same name in `rules/sites.py`."""

from typing import NamedTuple


class UpdateKind(NamedTuple):
    """A rule gets stale values for what it does not ask for, so those flags have no defaults."""

    nanoseconds: float  # for a site in 2D, roughly; plans start from it
    moves_z: bool  # the well is drawn first: given φ, or with φ integrated out if that is drawn too
    draws_phi: bool  # its rule then gets a random `normal`
    turns: bool  # it takes an angle or a length, and its rule gets `sin` and `cos`
    is_local: bool = True  # else it is the cluster step


UPDATES = {
    "heatbath": UpdateKind(0.8, moves_z=True, draws_phi=True, turns=False),
    "hamiltonian": UpdateKind(0.8, moves_z=False, draws_phi=True, turns=True),
    "reflect": UpdateKind(0.2, moves_z=False, draws_phi=False, turns=False),
    "gibbs": UpdateKind(0.5, moves_z=True, draws_phi=False, turns=False),
    "cluster": UpdateKind(1.8, moves_z=True, draws_phi=False, turns=False, is_local=False),
}
