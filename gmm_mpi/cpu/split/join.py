"""Joining clusters across ranks, from boundary data alone, in about 3 + 2 log₂(ranks) rounds.

1. Each rank tells the rank behind it which links between them are bonded.
2. It sends that rank the nodes on their common face. Most touch no other face, and are then done
   with. Only the few others keep a port, so that little is left for the tree.
3. Up the tree, a rank absorbs its children's parcels and passes on the nodes that still have
   ports. The others are whole, and it draws their flips.
4. Each parcel is answered with its nodes' flips: down the tree, and then across the faces.
"""

import math
from typing import NamedTuple

import numpy as np

from gmm_mpi.cpu.block import Block
from gmm_mpi.cpu.grid import neighbour
from gmm_mpi.cpu.kernels.cluster import (
    Clusters,
    add_moments,
    draw_flips,
    global_sites,
    spread_flips,
)
from gmm_mpi.cpu.kernels.labels import edge_bonds, run_of
from gmm_mpi.cpu.kernels.layout import SLACK
from gmm_mpi.cpu.kernels.memory import Pointer, kernel, load, shifted, store
from gmm_mpi.cpu.split.link import Link, receive, send, wait
from gmm_mpi.cpu.split.nodes import (
    Nodes,
    absorb,
    gather_at_roots,
    pack,
    parcel_length,
    parcel_ports,
    set_node,
    take_flips,
)
from gmm_mpi.cpu.split.tree import NO_PARENT, family
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import LANES, last_lane, splat
from gmm_mpi.rules.random import Stream

# Tags, beyond the halo's. A face adds its axis.
_BONDS, _ACROSS, _BACK, _UP, _DOWN = range(16, 56, 8)
_SEVERAL = -1
_PARCEL = 5  # words for each site of a face, at most: a node, its port, and one for the tree


class Faces(NamedTuple):
    """Those that look at other ranks, in the order of their names."""

    number: int
    name: Pointer  # of the ports of its bonds; those that it leaves for the tree have the next
    axis: Pointer
    forward: Pointer
    peer: Pointer
    first_node: Pointer  # of the parcel that came across
    # `room` elements for each face, and _PARCEL times that for the parcels:
    room: int
    bonds: Pointer  # their number, and then their places on the face
    parcels: Pointer
    sent: Pointer
    answers: Pointer


class Join(NamedTuple):
    faces: Faces
    nodes: Nodes
    # For each of the rank's own nodes: its root, and the face that it touches.
    seed: Pointer
    face: Pointer
    # The tree:
    parent: int
    children: int
    child: Pointer
    first_node: Pointer  # of each child's parcel, and the end of the last
    room: int
    parcel: Pointer
    sent: Pointer
    answer: Pointer


def _plan_faces(block: Block, room: int) -> Faces:
    listed = []
    for axis in block.split_axes:
        behind, ahead = (neighbour(block.grid, block.rank, axis, way) for way in (-1, 1))
        listed += [(2 * (block.rank * block.dim + axis), axis, 0, behind, 0)]
        listed += [(2 * (ahead * block.dim + axis), axis, 1, ahead, 0)]
    name, axes, forward, peer, first = np.array(sorted(listed), np.int64).reshape(-1, 5).T.copy()
    bonds, parcels, sent = (np.zeros(len(listed) * room * n, np.int64) for n in (1, _PARCEL, 1))
    answers = np.zeros(len(bonds), np.int8)
    return Faces(len(listed), name, axes, forward, peer, first, room, bonds, parcels, sent, answers)


def plan_join(block: Block) -> Join:
    """With room for the worst case. Only what is used takes memory."""
    sizes = [math.prod(block.extents) // block.extents[axis] for axis in block.split_axes]
    parent, children, surfaces = family(block.shape, block.grid, block.rank)
    room = 3 * sum(sizes) + sum(surfaces) + SLACK
    parents, site, weight, energy, place, ports, spare, seed, face, sent = np.zeros(
        (10, room), np.int64
    )
    flipped, answer = np.zeros((2, room), np.int8)
    return Join(
        faces=_plan_faces(block, max(sizes, default=0) + 8),
        nodes=Nodes(parents, site, weight, energy, flipped, place, ports, spare),
        seed=seed,
        face=face,
        parent=parent,
        children=len(children),
        child=np.array(children, np.int64),
        first_node=np.zeros(len(children) + 1, np.int64),
        room=room,
        parcel=np.zeros(4 * room, np.int64),
        sent=sent,
        answer=answer,
    )


@kernel
def start_join(faces: Faces, link: Link, clusters: Clusters) -> None:
    """Collective: tell the rank behind each face which of the links to it are bonded."""
    graph = clusters.graph
    for face in range(faces.number):
        axis, bonds = faces.axis[face], shifted(faces.bonds, face * faces.room)
        if faces.forward[face]:
            receive(link, bonds, faces.room, faces.peer[face], _BONDS + axis)
            continue
        stride, layer = graph.stride[axis], graph.stride[axis] * graph.extent[axis]
        bonds[0] = edge_bonds(graph, axis, clusters.edge_sites)
        for bond in range(bonds[0]):
            outer, inner = divmod(clusters.edge_sites[bond], layer)
            bonds[1 + bond] = outer * stride + inner
        send(link, bonds, 1 + bonds[0], faces.peer[face], _BONDS + axis)


@inline
def _list_own_nodes(join: Join, clusters: Clusters) -> int:
    """With a port for each bond that leaves the rank. Return the number of nodes."""
    faces, nodes, graph, forest = join.faces, join.nodes, clusters.graph, clusters.forest
    count = ports = 0
    for face in range(faces.number):
        axis, bonds = faces.axis[face], shifted(faces.bonds, face * faces.room)
        stride, extent = graph.stride[axis], graph.extent[axis]
        for bond in range(bonds[0]):
            outer, inner = divmod(bonds[1 + bond], stride)
            site = (outer * extent + faces.forward[face] * (extent - 1)) * stride + inner
            seed = forest.parent[forest.label[run_of(forest, site)]]
            # A root's site has served its turn, and from now on names its node.
            if forest.site[seed] >= 0:
                first = last_lane(global_sites(clusters, splat(forest.site[seed], np.int32)))
                set_node(nodes, count, first, clusters.weight[seed], clusters.energy[seed])
                join.seed[count], join.face[count], forest.site[seed] = seed, face, ~count
                count += 1
            node = ~forest.site[seed]
            if join.face[node] != face:
                join.face[node] = _SEVERAL
            nodes.ports[ports] = faces.name[face] << 32 | node
            ports += 1
    return count


@inline
def _parcel(faces: Faces, face: int) -> Pointer:
    return shifted(faces.parcels, face * _PARCEL * faces.room)


@inline
def _send_across(join: Join, link: Link) -> int:
    """Start the exchange of the faces' nodes, and return the number of ports left on this rank."""
    faces, nodes = join.faces, join.nodes
    seen = kept = 0
    for face in range(faces.number):
        parcel, peer, tag = _parcel(faces, face), faces.peer[face], _ACROSS + faces.axis[face]
        ports, count = shifted(nodes.ports, seen), faces.bonds[face * faces.room]
        seen += count
        if faces.forward[face]:
            receive(link, parcel, _PARCEL * faces.room, peer, tag)
            for i in range(count):
                nodes.ports[kept + i] = ports[i]
            kept += count
            continue
        sent, name = shifted(faces.sent, face * faces.room), (faces.name[face] + 1) << 32
        pack(nodes, ports, count, parcel, sent)
        for i in range(parcel[0]):
            if join.face[sent[i]] == _SEVERAL:
                nodes.ports[kept], parcel_ports(parcel)[parcel[1]] = name | sent[i], name | i
                kept, parcel[1] = kept + 1, parcel[1] + 1
        send(link, parcel, parcel_length(parcel), peer, tag)
    return kept


@inline
def _answer_across(faces: Faces, nodes: Nodes, link: Link) -> None:
    for face in range(faces.number):
        count, peer, tag = _parcel(faces, face)[0], faces.peer[face], _BACK + faces.axis[face]
        if faces.forward[face]:
            send(link, shifted(nodes.flipped, faces.first_node[face]), count, peer, tag)
        else:
            receive(link, shifted(faces.answers, face * faces.room), count, peer, tag)
    wait(link)
    for face in range(faces.number):
        if not faces.forward[face]:
            at = face * faces.room
            take_flips(
                nodes, _parcel(faces, face), shifted(faces.sent, at), shifted(faces.answers, at)
            )


@kernel
def finish_join(
    join: Join, link: Link, clusters: Clusters, stream: Stream, phi: Pointer, moments: Pointer
) -> None:
    """Collective: set the flips of the roots that cross ranks, and clear their weights.

    The clusters that become whole on this rank are added to `moments`.
    """
    faces, nodes, has_parent = join.faces, join.nodes, join.parent != NO_PARENT
    wait(link)
    own = count = _list_own_nodes(join, clusters)
    ports = _send_across(join, link)
    wait(link)
    for face in range(faces.number):
        if faces.forward[face]:
            ports, faces.first_node[face] = absorb(nodes, count, ports, _parcel(faces, face)), count
            count += _parcel(faces, face)[0]
    for i in range(join.children):
        receive(link, join.parcel, 4 * join.room, join.child[i], _UP)
        wait(link)
        ports, join.first_node[i] = absorb(nodes, count, ports, join.parcel), count
        count += join.parcel[0]
    join.first_node[join.children] = count
    gather_at_roots(nodes, count)
    if has_parent:
        pack(nodes, nodes.ports, ports, join.parcel, join.sent)
        send(link, join.parcel, parcel_length(join.parcel), join.parent, _UP)
        receive(link, join.answer, join.parcel[0], join.parent, _DOWN)

    add_moments(nodes.weight, count, moments)
    unit, like = clusters.energy_unit, splat(0, phi)
    for at in range(0, count, LANES):
        flips = draw_flips(stream, load(nodes.site, at), nodes.energy, at, unit, like)
        store(nodes.flipped, at, flips)
    if has_parent:
        wait(link)
        take_flips(nodes, join.parcel, join.sent, join.answer)
    spread_flips(nodes.parent, nodes.flipped, count)

    for i in range(join.children - 1, -1, -1):
        first, end = join.first_node[i], join.first_node[i + 1]
        send(link, shifted(nodes.flipped, first), end - first, join.child[i], _DOWN)
    _answer_across(faces, nodes, link)
    for node in range(own):
        seed = join.seed[node]
        clusters.flipped[seed], clusters.weight[seed] = nodes.flipped[node], 0
