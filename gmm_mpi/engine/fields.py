"""A chain's fields, as a kernel sees them.

Sites 2j and 2j + 1 along the last axis form *pair* j, which has one site of each colour. A field
holds all its sites of colour 0, pair by pair, and `span` elements later those of colour 1.
Any further components follow, each in the same way.
"""

from typing import NamedTuple

from gmm_mpi.engine.memory import Pointer, load, shifted
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import splat
from gmm_mpi.rules.vector import Lanes


class Field(NamedTuple):
    phi: Pointer
    z: Pointer  # the centre of the site's well
    well: Pointer  # its number, in a list of wells


class Couplings(NamedTuple):
    """The action. `h` lies like φ, and `diagonal` like one component. Each is read only if its
    flag is set."""

    inverse_sigma2: float
    well: float  # v/σ²
    has_h: bool
    h: Pointer
    has_diagonal: bool
    diagonal: Pointer  # of K + r; 2·dim in the clean bulk


@inline
def diagonal_at(couplings: Couplings, dim: int, at: int) -> Lanes:
    if couplings.has_diagonal:
        return load(couplings.diagonal, at)
    return splat(2 * dim, couplings.diagonal)


@inline
def component_of(field: Field, c: Couplings, span: int, a: int) -> tuple[Field, Couplings]:
    at = 2 * a * span
    own = Couplings(c.inverse_sigma2, c.well, c.has_h, shifted(c.h, at), c.has_diagonal, c.diagonal)
    return Field(shifted(field.phi, at), shifted(field.z, at), field.well), own
