"""Builds the machine that runs a chain on one rank."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gmm_mpi.kernels.layout import Couplings, Field
from gmm_mpi.kernels.sweep import KINDS
from gmm_mpi.lattice.block import Block
from gmm_mpi.lattice.grid import Box, slabs
from gmm_mpi.lattice.halo import plan_halo
from gmm_mpi.lattice.join import plan_join
from gmm_mpi.lattice.link import connect
from gmm_mpi.lattice.stepper import ROW, Machine, Program
from gmm_mpi.lattice.workspace import new_clusters, new_scratch
from gmm_mpi.model import fields
from gmm_mpi.model.arrays import require_unchanged
from gmm_mpi.spec import BadInput, ChainSpec, Model, Update, key_of

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

shared_block = lru_cache(maxsize=16)(Block)


def program_of(updates: tuple[Update, ...]) -> Program:
    kinds = np.array([KINDS.index(update.kind) for update in updates])
    angles = np.array([update.angle for update in updates], np.float64)
    lengths = np.array([update.length for update in updates], np.float64)
    return Program(len(updates), kinds, angles, lengths)


def _filled(
    spec: ChainSpec, block: Block, values_on: Callable[[ChainSpec, Box], NDArray]
) -> NDArray:
    array = block.new_array(spec.point.precision)
    for box in slabs(block.box):
        block.write(array, box, values_on(spec, box))
    return array


def _require_unchanged(model: Model, comm: "Intracomm | None") -> None:
    if comm is None:
        require_unchanged([model])
    elif any(term.sha256 for term in model.linear + model.quadratic):
        comm.Barrier()
        complaint = None
        try:
            require_unchanged([model] if comm.rank == 0 else [])
        except BadInput as error:
            complaint = error
        if complaint := comm.bcast(complaint):
            raise complaint


def _energy_unit(spec: ChainSpec, h: NDArray, comm: "Intracomm | None") -> float:
    """A power of two in which Σ|hφ| cannot overflow 62 bits. It is 0 if h is."""
    point = spec.point
    largest_h = float(max(h.max(), -h.min()))
    if comm is not None:
        largest_h = comm.allreduce(largest_h, op=max)
    if not largest_h:
        return 0.0
    sigma2, lowest_r = point.model.sigma2, sum(term.lowest for term in point.model.quadratic)
    variance = 1 / (1 / sigma2 + min(lowest_r, 0))
    mean = (point.v / sigma2 + largest_h) * variance
    largest_phi = 256 * (mean + math.sqrt(variance))  # the margin covers a Gaussian r too
    return 2.0 ** max(math.frexp(point.sites * largest_h * largest_phi)[1] - 62, -120)


def assemble(spec: ChainSpec, block: Block, comm: "Intracomm | None") -> Machine:
    """Collective. The field is all zeros."""
    point, model = spec.point, spec.point.model
    has_h, has_diagonal = bool(model.linear), bool(model.quadratic) or "open" in model.boundary
    absent = np.zeros(1, point.precision)
    _require_unchanged(model, comm)
    h = _filled(spec, block, fields.linear_field) if has_h else absent
    diagonal = _filled(spec, block, fields.diagonal) if has_diagonal else absent
    _require_unchanged(model, comm)  # nor while the ranks were reading
    trace = (
        diagonal.sum(dtype=np.float64) if has_diagonal else 2 * model.dim * math.prod(block.extents)
    )
    clusters = new_clusters(block, any(update.kind == "cluster" for update in point.update))
    return Machine(
        key=key_of(spec.id),
        field=Field(block.new_array(point.precision), block.new_array(np.int8)),
        couplings=Couplings(
            1 / model.sigma2, point.v / model.sigma2, has_h, h, has_diagonal, diagonal
        ),
        layout=block.layout,
        waves=block.waves._replace(trace=float(trace)),
        scratch=new_scratch(point.precision),
        clusters=clusters._replace(energy_unit=_energy_unit(spec, h, comm) if has_h else 0.0),
        halo=plan_halo(block),
        join=plan_join(block),
        link=connect(comm),
        row=np.zeros(ROW),
        step=np.zeros(1, np.int64),
    )
