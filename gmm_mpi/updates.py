"""The table of updates. A local one has the rule of the same name in `rules/sites.py`."""

from typing import NamedTuple


class UpdateKind(NamedTuple):
    nanoseconds: float  # for a site in 2D, roughly; plans start from it
    moves_z: bool = False  # its rule then gets a random `word`
    draws_phi: bool = False  # and then a random `normal`
    turns: bool = False  # it takes an angle or a length, and its rule gets `sin` and `cos`
    is_local: bool = True


UPDATES = {
    "heatbath": UpdateKind(0.8, moves_z=True, draws_phi=True),
    "hamiltonian": UpdateKind(0.8, draws_phi=True, turns=True),
    "reflect": UpdateKind(0.2),
    "gibbs": UpdateKind(0.5, moves_z=True),
    "cluster": UpdateKind(1.8, moves_z=True, is_local=False),
}
