"""The halo exchange. A ghost holds its neighbour's value times the sign of the link to it."""

import math
from typing import NamedTuple

import numpy as np

from gmm_mpi.cpu.block import Block
from gmm_mpi.cpu.grid import neighbour
from gmm_mpi.cpu.kernels.bits import first_lanes
from gmm_mpi.cpu.kernels.memory import Pointer, kernel, load, retyped, shifted, store
from gmm_mpi.cpu.split.link import Link, receive, send, wait
from gmm_mpi.model.action import SEAM
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import LANES, mask_of, splat, where

SELF = -1


class Halo(NamedTuple):
    span: int
    components: int
    faces: int  # face 2·axis looks backward, and the next one forward
    # For each axis with ghosts, a colour is an array [outer, depth + 2, inner]:
    outer: Pointer
    depth: Pointer
    inner: Pointer
    # For each face:
    peer: Pointer
    sign: Pointer
    room: int  # elements of each buffer
    outgoing: Pointer
    incoming: Pointer


def plan_halo(block: Block, components: int = 1) -> Halo:
    axes = range(block.tiled_axis + 1)
    outer = np.array([math.prod(block.stored[:axis]) for axis in axes])
    inner = np.array([math.prod(block.stored[axis + 1 :]) for axis in axes])
    peers, signs = [], []
    for axis in axes:
        part, split = block.box[axis], axis in block.split_axes
        for way, at_seam in ((-1, part.start == 0), (1, part.stop == block.shape[axis])):
            peers.append(neighbour(block.grid, block.rank, axis, way) if split else SELF)
            signs.append(SEAM[block.boundary[axis]] if at_seam else 1)
    room = 2 * components * int(max((outer * inner)[block.split_axes], default=0)) + LANES
    outgoing, incoming = np.zeros((2, len(peers) * room))
    depth, sign = np.array(block.pairs), np.array(signs, np.int8)
    faces = len(peers), outer, depth, inner, np.array(peers), sign
    return Halo(block.span, components, *faces, room, outgoing, incoming)


@inline
def _copy(
    target: Pointer,
    target_step: int,
    source: Pointer,
    source_step: int,
    rows: int,
    length: int,
    sign: int,
) -> None:
    for row in range(rows):
        to, origin = shifted(target, row * target_step), shifted(source, row * source_step)
        if length == 1:
            to[0] = origin[0] if sign > 0 else -origin[0] if sign else 0
            continue
        # By hand: the compiler's own vectors cost more in set-up than a small lattice's sweep.
        for i in range(0, length, LANES):
            values, inside = load(origin, i), mask_of(first_lanes(length - i))
            values = values if sign > 0 else -values if sign else splat(0, values)
            store(to, i, where(inside, values, load(to, i)))


@inline
def _layer(halo: Halo, values: Pointer, colour: int, face: int, inward: int) -> Pointer:
    """A face's ghosts (inward = 0), or the sites next to them (1). Colours count on through the
    components."""
    axis = face >> 1
    layer = halo.depth[axis] + 1 - inward if face & 1 else inward
    return shifted(values, colour * halo.span + layer * halo.inner[axis])


@kernel
def start_exchange(halo: Halo, link: Link, values: Pointer, colour: int, colours: int) -> None:
    """Collective: send the sites that border other ranks, of `colours` colours from `colour` on.

    All components travel in one message.
    """
    planes, stride = colours * halo.components, 3 - colours
    for face in range(halo.faces):
        if halo.peer[face] == SELF:
            continue
        outer, inner = halo.outer[face >> 1], halo.inner[face >> 1]
        size, step = outer * inner, (halo.depth[face >> 1] + 2) * inner
        incoming = shifted(retyped(halo.incoming, values), face * halo.room)
        outgoing = shifted(retyped(halo.outgoing, values), face * halo.room)
        receive(link, incoming, planes * size, halo.peer[face], face ^ 1)
        for i in range(planes):
            sites = _layer(halo, values, colour + i * stride, face, 1)
            _copy(shifted(outgoing, i * size), inner, sites, step, outer, inner, 1)
        send(link, outgoing, planes * size, halo.peer[face], face)


@kernel
def finish_exchange(halo: Halo, link: Link, values: Pointer, colour: int, colours: int) -> None:
    """Collective: fill the ghosts, from other ranks or from this rank's opposite side."""
    wait(link)
    planes, stride = colours * halo.components, 3 - colours
    for face in range(halo.faces):
        outer, inner = halo.outer[face >> 1], halo.inner[face >> 1]
        step = (halo.depth[face >> 1] + 2) * inner
        for i in range(planes):
            source, source_step = _layer(halo, values, colour + i * stride, face ^ 1, 1), step
            if halo.peer[face] != SELF:
                at = face * halo.room + i * outer * inner
                source, source_step = shifted(retyped(halo.incoming, values), at), inner
            ghosts = _layer(halo, values, colour + i * stride, face, 0)
            _copy(ghosts, step, source, source_step, outer, inner, halo.sign[face])


@inline
def exchange(halo: Halo, link: Link, values: Pointer, colour: int, colours: int) -> None:
    start_exchange(halo, link, values, colour, colours)
    finish_exchange(halo, link, values, colour, colours)
