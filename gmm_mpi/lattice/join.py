"""Joining clusters across ranks, from boundary data alone, in 1 + 2⌈log₂ ranks⌉ rounds or so.

A bond between two ranks is a *port* on each, and a cluster with a port is a *node*. Both ranks list
the ports of their common face in the same order. Going up the tree, a rank pairs its children's
ports with its own, and passes on only the nodes that still have one. It draws the flips of the
others, which are whole. The flips then come back down.
"""

import math
from typing import NamedTuple

import numpy as np

from gmm_mpi.kernels.cluster import Clusters, add_moments, draw_flips, global_sites, spread_flips
from gmm_mpi.kernels.jit import Pointer, inline, kernel, shifted
from gmm_mpi.kernels.labels import edge_bonds, flatten, run_of, unite
from gmm_mpi.kernels.layout import SLACK
from gmm_mpi.kernels.random import Stream
from gmm_mpi.kernels.simd import LANES, last_lane, load, splat, store
from gmm_mpi.lattice.block import Block
from gmm_mpi.lattice.grid import neighbour
from gmm_mpi.lattice.link import Link, receive, send, wait
from gmm_mpi.lattice.tree import NO_PARENT, family

_BONDS, _UP, _DOWN = 16, 32, 33  # tags, beyond the halo's
_NODE = 2**32 - 1  # a port is face << 32 | node


class Faces(NamedTuple):
    """Those that look at other ranks, in the order of their names."""

    number: int
    name: Pointer  # the same on both sides
    axis: Pointer
    forward: Pointer
    peer: Pointer
    room: int
    bonds: Pointer  # for each face, a count and then the places on it that are bonded


class Nodes(NamedTuple):
    """This rank's, and then each child's."""

    parent: Pointer
    site: Pointer
    weight: Pointer
    energy: Pointer
    flipped: Pointer
    seed: Pointer  # the root on this rank, for its own nodes
    sent_as: Pointer


class Join(NamedTuple):
    faces: Faces
    nodes: Nodes
    parent: int
    children: int
    child: Pointer
    child_nodes: Pointer  # where each child's begin, and the last one's end
    room: int
    ports: Pointer
    spare_ports: Pointer
    message: Pointer  # counts of nodes and ports; each node's site, weight and energy; the ports
    answer: Pointer


def plan_join(block: Block) -> Join:
    listed = []
    for axis in block.split_axes:
        behind, ahead = (neighbour(block.grid, block.rank, axis, way) for way in (-1, 1))
        listed += [(block.rank * block.dim + axis, axis, 0, behind)]
        listed += [(ahead * block.dim + axis, axis, 1, ahead)]
    name, axes, forward, peer = np.array(sorted(listed), np.int64).reshape(-1, 4).T.copy()
    sizes = [math.prod(block.extents) // block.extents[axis] for axis in axes]
    face_room = max(sizes, default=0) + 1
    faces = Faces(
        len(listed),
        name,
        axes,
        forward,
        peer,
        face_room,
        np.zeros(len(listed) * face_room, np.int64),
    )

    parent, children, surfaces = family(block.shape, block.grid, block.rank)
    room = sum(sizes) + sum(surfaces) + SLACK
    parents, site, weight, energy, seed, sent_as, ports, spare = np.zeros((8, room), np.int64)
    flipped, answer = np.zeros((2, room), np.int8)
    nodes = Nodes(parents, site, weight, energy, flipped, seed, sent_as)
    child, child_nodes = np.array(children, np.int64), np.zeros(len(children) + 1, np.int64)
    message = np.zeros(4 * room, np.int64)
    return Join(
        faces, nodes, parent, len(children), child, child_nodes, room, ports, spare, message, answer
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
def _own_nodes(join: Join, clusters: Clusters) -> tuple[int, int]:
    """List this rank's nodes and ports; return how many. The nodes take their clusters' weights."""
    faces, nodes, graph, forest = join.faces, join.nodes, clusters.graph, clusters.forest
    count = ports = 0
    for face in range(faces.number):
        axis, bonds = faces.axis[face], shifted(faces.bonds, face * faces.room)
        stride, extent = graph.stride[axis], graph.extent[axis]
        for bond in range(bonds[0]):
            outer, inner = divmod(bonds[1 + bond], stride)
            site = (outer * extent + faces.forward[face] * (extent - 1)) * stride + inner
            seed = forest.parent[forest.label[run_of(forest, site)]]
            # A root's site has served its turn, and now marks it as a node.
            if forest.site[seed] >= 0:
                first = global_sites(clusters, splat(forest.site[seed], np.int32))
                nodes.parent[count], nodes.site[count] = count, last_lane(first)
                nodes.weight[count], nodes.energy[count] = (
                    clusters.weight[seed],
                    clusters.energy[seed],
                )
                nodes.seed[count], forest.site[seed] = seed, ~count
                count += 1
            join.ports[ports] = faces.name[face] << 32 | ~forest.site[seed]
            ports += 1
    return count, ports


@inline
def _absorb(join: Join, count: int, ports: int) -> tuple[int, int]:
    """Add a child's message: unite the nodes across common faces, and keep the other ports."""
    nodes, message, own, kept = join.nodes, join.message, join.spare_ports, 0
    new_nodes, new_ports = message[0], message[1]
    for i in range(new_nodes):
        node, entry = count + i, shifted(message, 2 + 3 * i)
        nodes.parent[node] = node
        nodes.site[node], nodes.weight[node], nodes.energy[node] = entry[0], entry[1], entry[2]
    for i in range(ports):
        own[i] = join.ports[i]
    theirs, i, j = shifted(message, 2 + 3 * new_nodes), 0, 0
    while i < ports or j < new_ports:
        if j == new_ports or (i < ports and own[i] >> 32 < theirs[j] >> 32):
            join.ports[kept] = own[i]
            i, kept = i + 1, kept + 1
        elif i == ports or theirs[j] >> 32 < own[i] >> 32:
            join.ports[kept] = theirs[j] + count
            j, kept = j + 1, kept + 1
        else:
            unite(nodes.parent, own[i] & _NODE, (theirs[j] & _NODE) + count)
            i, j = i + 1, j + 1
    return count + new_nodes, kept


@inline
def _gather_at_roots(nodes: Nodes, count: int) -> None:
    flatten(nodes.parent, count)
    for node in range(count):
        root, weight, energy = nodes.parent[node], nodes.weight[node], nodes.energy[node]
        nodes.weight[node] = nodes.energy[node] = 0
        nodes.weight[root] += weight
        nodes.energy[root] += energy
        nodes.site[root] = min(nodes.site[root], nodes.site[node])
        nodes.sent_as[node] = -1


@inline
def _compose_message(join: Join, ports: int) -> int:
    """Hand on the nodes that still have ports, with their weights; return the message's length."""
    nodes, message, sent = join.nodes, join.message, 0
    for i in range(ports):
        root = nodes.parent[join.ports[i] & _NODE]
        if nodes.sent_as[root] < 0:
            entry = shifted(message, 2 + 3 * sent)
            entry[0], entry[1], entry[2] = nodes.site[root], nodes.weight[root], nodes.energy[root]
            nodes.sent_as[root], nodes.weight[root] = sent, 0
            sent += 1
        join.ports[i] = join.ports[i] & ~_NODE | nodes.sent_as[root]
    message[0], message[1] = sent, ports
    for i in range(ports):
        message[2 + 3 * sent + i] = join.ports[i]
    return 2 + 3 * sent + ports


@kernel
def finish_join(
    join: Join, link: Link, clusters: Clusters, stream: Stream, phi: Pointer, moments: Pointer
) -> None:
    """Collective: set the flips of the roots that cross ranks, and clear their weights.

    The clusters that become whole on this rank are added to `moments`.
    """
    nodes, has_parent = join.nodes, join.parent != NO_PARENT
    wait(link)
    count, ports = _own_nodes(join, clusters)
    join.child_nodes[0] = count
    for i in range(join.children):
        receive(link, join.message, 4 * join.room, join.child[i], _UP)
        wait(link)
        count, ports = _absorb(join, count, ports)
        join.child_nodes[i + 1] = count
    _gather_at_roots(nodes, count)
    if has_parent:
        send(link, join.message, _compose_message(join, ports), join.parent, _UP)
        receive(link, join.answer, join.message[0], join.parent, _DOWN)

    add_moments(nodes.weight, count, moments)
    for at in range(0, count, LANES):
        flips = draw_flips(
            stream, load(nodes.site, at), nodes.energy, at, clusters.energy_unit, splat(0, phi)
        )
        store(nodes.flipped, at, flips)
    wait(link)
    for node in range(count):
        if nodes.sent_as[node] >= 0:
            nodes.flipped[node] = join.answer[nodes.sent_as[node]]
    spread_flips(nodes.parent, nodes.flipped, count)

    for i in range(join.children - 1, -1, -1):
        first, end = join.child_nodes[i], join.child_nodes[i + 1]
        send(link, shifted(nodes.flipped, first), end - first, join.child[i], _DOWN)
    for node in range(join.child_nodes[0]):
        seed = nodes.seed[node]
        clusters.flipped[seed], clusters.weight[seed] = nodes.flipped[node], 0
    wait(link)
