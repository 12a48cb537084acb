"""The halo exchange. A ghost holds its neighbour's value times the sign of the link to it."""

import math
from typing import NamedTuple

import numpy as np

from gmm_mpi.cpu.block import Block, sparse_zeros
from gmm_mpi.cpu.grid import neighbour
from gmm_mpi.cpu.kernels.bits import within
from gmm_mpi.cpu.kernels.memory import kernel
from gmm_mpi.cpu.split.link import Link, receive, send, wait
from gmm_mpi.engine.memory import Pointer, load, retyped, shifted, store
from gmm_mpi.model.action import SEAM
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import LANES, splat, where

SELF = -1
SLOTS = 2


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
    room: int  # words of each buffer
    outgoing: Pointer
    incoming: Pointer


def plan_halo(block: Block, components: int = 1) -> Halo:
    axes = range(block.padded)
    outer = np.array([math.prod(block.stored[:axis]) for axis in axes], np.int64)
    inner = np.array([math.prod(block.stored[axis + 1 :]) for axis in axes], np.int64)
    peers, signs = [], []
    for axis in axes:
        part, split = block.box[axis], axis in block.split_axes
        for way, at_seam in ((-1, part.start == 0), (1, part.stop == block.shape[axis])):
            peers.append(neighbour(block.grid, block.rank, axis, way) if split else SELF)
            signs.append(SEAM[block.boundary[axis]] if at_seam else 1)
    room = components * int(max((outer * inner)[block.split_axes], default=0)) + LANES
    outgoing, incoming = (sparse_zeros(SLOTS * len(peers) * room, np.float64) for _ in range(2))
    depth, sign = np.array(block.pairs), np.array(signs, np.int8)
    faces = len(peers), outer, depth, inner, np.array(peers, np.int64), sign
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
            values, inside = load(origin, i), within(length - i)
            values = values if sign > 0 else -values if sign else splat(0, values)
            store(to, i, where(inside, values, load(to, i)))


@inline
def _layer(halo: Halo, values: Pointer, colour: int, face: int, inward: int) -> Pointer:
    """A face's ghosts (inward = 0), or the sites next to them (1). Colours count on through the
    components."""
    axis = face >> 1
    layer = halo.depth[axis] + 1 - inward if face & 1 else inward
    return shifted(values, colour * halo.span + layer * halo.inner[axis])


@inline
def _buffer(halo: Halo, buffers: Pointer, values: Pointer, face: int, slot: int) -> Pointer:
    return retyped(shifted(buffers, (SLOTS * face + slot) * halo.room), values)


@kernel
def start_exchange(halo: Halo, link: Link, values: Pointer, colour: int, slot: int) -> None:
    """Collective: send one colour's sites that border other ranks, all components in one message.

    Exchanges in different slots may be under way together.
    """
    for face in range(halo.faces):
        if halo.peer[face] == SELF:
            continue
        outer, inner = halo.outer[face >> 1], halo.inner[face >> 1]
        size, step = outer * inner, (halo.depth[face >> 1] + 2) * inner
        incoming = _buffer(halo, halo.incoming, values, face, slot)
        outgoing = _buffer(halo, halo.outgoing, values, face, slot)
        receive(link, incoming, halo.components * size, halo.peer[face], face ^ 1)
        for a in range(halo.components):
            sites = _layer(halo, values, 2 * a + colour, face, 1)
            _copy(shifted(outgoing, a * size), inner, sites, step, outer, inner, 1)
        send(link, outgoing, halo.components * size, halo.peer[face], face)


@kernel
def finish_exchange(halo: Halo, link: Link, values: Pointer, colour: int, slot: int) -> None:
    """Collective: fill the ghosts, from other ranks or from this rank's opposite side."""
    wait(link)
    for face in range(halo.faces):
        outer, inner = halo.outer[face >> 1], halo.inner[face >> 1]
        step = (halo.depth[face >> 1] + 2) * inner
        incoming = _buffer(halo, halo.incoming, values, face, slot)
        for a in range(halo.components):
            source, source_step = _layer(halo, values, 2 * a + colour, face ^ 1, 1), step
            if halo.peer[face] != SELF:
                source, source_step = shifted(incoming, a * outer * inner), inner
            ghosts = _layer(halo, values, 2 * a + colour, face, 0)
            _copy(ghosts, step, source, source_step, outer, inner, halo.sign[face])


@inline
def exchange(halo: Halo, link: Link, values: Pointer, colour: int) -> None:
    start_exchange(halo, link, values, colour, 0)
    finish_exchange(halo, link, values, colour, 0)
