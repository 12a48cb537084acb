"""Joining clusters across ranks, from boundary data alone.

Each rank tells the rank behind it which links between them are bonded. Parcels of nodes then take
the hops of `route`. A cluster's flip is drawn where it becomes whole, and each parcel is answered
with the flips of its nodes, the last one first.
"""

from typing import NamedTuple

import numpy as np

from gmm_mpi.boxes import extents
from gmm_mpi.cpu.block import Block, sparse_zeros
from gmm_mpi.cpu.grid import box_of
from gmm_mpi.cpu.kernels.cluster import Clusters, add_moments, global_sites
from gmm_mpi.cpu.kernels.draws import BLOCKS, load_blocks
from gmm_mpi.cpu.kernels.labels import edge_bonds, find, seed_of
from gmm_mpi.cpu.kernels.layout import SLACK
from gmm_mpi.cpu.kernels.memory import kernel
from gmm_mpi.cpu.split.link import Link, receive, send, wait
from gmm_mpi.cpu.split.nodes import (
    HEAD,
    NODES,
    PORTS,
    Nodes,
    absorb,
    add_node,
    pack_bonds,
    pack_ports,
    parcel_length,
)
from gmm_mpi.cpu.split.route import ACROSS, NOBODY, SHIFT, Hop, route
from gmm_mpi.engine.flips import draw_flips
from gmm_mpi.engine.memory import Pointer, retyped, shifted, store
from gmm_mpi.engine.packing import strides
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import splat
from gmm_mpi.rules.random import Stream

_BONDS, _PARCEL, _ANSWER = range(16, 19)  # tags, beyond the halo's
_PARCEL_WORDS = 6  # for a node, a bond and a port


class Faces(NamedTuple):
    """One for each split axis, and so for each of the first hops."""

    number: int
    name: int  # of the first port that this rank makes
    layer_ahead: Pointer  # the axis's extent times its stride, on the rank ahead
    # For the face behind and that ahead, `room` elements each: the number of its bonds, and their
    # sites, which then give way to their nodes.
    room: int
    bonds: Pointer


class Place(NamedTuple):
    """Of the rank in the global lattice, on each axis."""

    start: Pointer
    extent: Pointer
    stride: Pointer


class Join(NamedTuple):
    faces: Faces
    place: Place
    nodes: Nodes
    seed: Pointer  # the root of each of the rank's own nodes
    hops: int
    hop: Pointer  # a `Hop` of arrays
    # For each hop, and for the end of the last:
    first_received: Pointer
    first_sent: Pointer
    sent: Pointer
    outgoing: Pointer
    incoming: Pointer


def plan_join(block: Block) -> Join:
    """With room for the worst case."""
    hops = route(block.shape, block.grid, block.rank)
    across = [hop for hop in hops if hop.kind == ACROSS]
    ahead = [extents(box_of(block.shape, block.grid, hop.source))[hop.axis :] for hop in across]
    largest = max((hop.most for hop in across), default=0) + 1
    faces = Faces(
        number=len(across),
        name=block.rank * block.dim << 32,
        layer_ahead=np.array([np.prod(sides) for sides in ahead], np.int64),
        room=largest,
        bonds=sparse_zeros(2 * len(across) * largest, np.int64),
    )
    starts = np.array([part.start for part in block.box])
    room = sum(hop.most for hop in (*across, *across, *hops) if hop.source != NOBODY) + SLACK
    longest = HEAD + _PARCEL_WORDS * max((hop.most for hop in hops), default=0) + SLACK

    def listed(dtype: type, words: int = 1) -> np.ndarray:
        return sparse_zeros(words * room, dtype)

    sums, ports = (listed(np.int64) for _ in range(3)), (listed(np.int64, 2) for _ in range(2))
    marks = listed(np.int32), listed(np.int8), listed(np.int32)
    return Join(
        faces=faces,
        place=Place(starts, np.array(block.shape), strides(block.shape)),
        nodes=Nodes._make((np.zeros(HEAD, np.int64), listed(np.int32), *sums, *marks, *ports)),
        seed=listed(np.int32),
        hops=len(hops),
        hop=Hop(*np.array(hops, np.int64).reshape(-1, len(Hop._fields)).T.copy()),
        first_received=np.zeros(len(hops) + 1, np.int64),
        first_sent=np.zeros(len(hops) + 1, np.int64),
        sent=listed(np.int32, 2),
        outgoing=sparse_zeros(longest, np.int64),
        incoming=sparse_zeros(longest, np.int64),
    )


@inline
def _bonds(faces: Faces, face: int, is_ahead: bool) -> Pointer:
    return shifted(faces.bonds, (2 * face + is_ahead) * faces.room)


@kernel
def start_join(faces: Faces, hop: Pointer, link: Link, clusters: Clusters) -> None:
    """Collective: tell the rank behind each face which of the links to it are bonded."""
    for face in range(faces.number):
        receive(link, _bonds(faces, face, True), faces.room, hop.source[face], _BONDS)
        bonds = _bonds(faces, face, False)
        bonds[0] = edge_bonds(clusters.graph, hop.axis[face], shifted(bonds, 1))
        send(link, bonds, 1 + bonds[0], hop.target[face], _BONDS)


@inline
def _list_own_nodes(join: Join, clusters: Clusters) -> None:
    faces, nodes, graph, forest = join.faces, join.nodes, clusters.graph, clusters.forest
    nodes.count[NODES] = nodes.count[PORTS] = 0
    for face in range(faces.number):
        axis, bonds = join.hop.axis[face], _bonds(faces, face, True)
        layer, theirs = graph.extent[axis] * graph.stride[axis], faces.layer_ahead[face]
        for bond in range(1, 1 + bonds[0]):  # from the first layer there to the last one here
            layers = 1 + bonds[bond] // theirs if layer != theirs else 1
            bonds[bond] += layers * (layer - theirs) + theirs - graph.stride[axis]
    for side in range(2 * faces.number):
        bonds = shifted(faces.bonds, side * faces.room)
        for bond in range(1, 1 + bonds[0]):
            seed = find(forest.parent, seed_of(forest, bonds[bond]))
            # A root's site has served its turn, and from now on names its node.
            if forest.site[seed] >= 0:
                energy = clusters.energy[seed] if clusters.energy_unit else 0
                node = add_node(nodes, forest.site[seed], forest.weight[seed], energy)
                join.seed[node], forest.site[seed], forest.weight[seed] = seed, ~node, 0
            bonds[bond] = ~forest.site[seed]
            nodes.ties[bonds[bond]] += 1
    for at in range(0, nodes.count[NODES], BLOCKS):
        store(nodes.site, at, global_sites(clusters, load_blocks(nodes.site, at)))


@inline
def _choose_ports(join: Join, hop: int, depth: int) -> int:
    """Move those that leave to the spare ports, and return how many.

    A shift takes the nodes that begin in the block's first `depth` layers, if a parcel has room.
    """
    nodes, place, axis = join.nodes, join.place, join.hop.axis[hop]
    is_shift, leaving, staying = join.hop.kind[hop] == SHIFT, 0, 0
    depth *= nodes.count[PORTS] <= join.hop.most[hop]
    for port in range(nodes.count[PORTS]):
        name, root = nodes.ports[2 * port], find(nodes.parent, nodes.ports[2 * port + 1])
        layer = nodes.site[root] // place.stride[axis] % place.extent[axis] - place.start[axis]
        if is_shift and not 0 <= layer < depth:
            nodes.ports[2 * staying], nodes.ports[2 * staying + 1] = name, root
            staying += 1
        else:
            nodes.spare_ports[2 * leaving], nodes.spare_ports[2 * leaving + 1] = name, root
            leaving += 1
    nodes.count[PORTS] = staying
    return leaving


@inline
def _take_hop(join: Join, link: Link, clusters: Clusters, hop: int) -> None:
    nodes, faces, parcel = join.nodes, join.faces, join.outgoing
    target, source, axis = join.hop.target[hop], join.hop.source[hop], join.hop.axis[hop]
    sent, face = shifted(join.sent, join.first_sent[hop]), min(hop, faces.number - 1)
    parcel[NODES] = 0
    if source != NOBODY:
        receive(link, join.incoming, HEAD + _PARCEL_WORDS * join.hop.most[hop], source, _PARCEL)
    if target != NOBODY:
        if join.hop.kind[hop] == ACROSS:
            bonds, name = _bonds(faces, face, False), faces.name + (axis << 32)
            pack_bonds(nodes, shifted(bonds, 1), bonds[0], name, parcel, sent)
        else:
            count = _choose_ports(join, hop, clusters.graph.extent[axis] // 2)
            pack_ports(nodes, count, parcel, sent)
        send(link, parcel, parcel_length(parcel), target, _PARCEL)
    wait(link)
    if source != NOBODY:
        absorb(nodes, join.incoming, shifted(_bonds(faces, face, True), 1))
    join.first_sent[hop + 1] = join.first_sent[hop] + parcel[NODES]
    join.first_received[hop + 1] = nodes.count[NODES]


@inline
def _answer_hop(join: Join, link: Link, hop: int) -> None:
    nodes, target, source = join.nodes, join.hop.target[hop], join.hop.source[hop]
    answer, sent = retyped(join.incoming, nodes.flipped), shifted(join.sent, join.first_sent[hop])
    count, first = join.first_sent[hop + 1] - join.first_sent[hop], join.first_received[hop]
    if target != NOBODY:
        receive(link, answer, count, target, _ANSWER)
    if source != NOBODY:
        own, received = retyped(join.outgoing, nodes.flipped), join.first_received[hop + 1] - first
        for i in range(received):
            own[i] = nodes.flipped[find(nodes.parent, first + i)]
        send(link, own, received, source, _ANSWER)
    wait(link)
    for i in range(count):
        nodes.flipped[sent[i]] = answer[i]


@kernel
def finish_join(
    join: Join, link: Link, clusters: Clusters, stream: Stream, phi: Pointer, moments: Pointer
) -> None:
    """Collective: set the flips of the roots that cross ranks, and clear their weights.

    The clusters that become whole on this rank are added to `moments`.
    """
    nodes, unit, like = join.nodes, clusters.energy_unit, splat(0, phi)
    wait(link)
    _list_own_nodes(join, clusters)
    join.first_received[0] = nodes.count[NODES]
    for hop in range(join.hops):
        _take_hop(join, link, clusters, hop)
    for at in range(0, nodes.count[NODES], BLOCKS):
        flips = draw_flips(stream, load_blocks(nodes.site, at), nodes.energy, at, unit, like)
        store(nodes.flipped, at, flips)
    for hop in range(join.hops - 1, -1, -1):
        _answer_hop(join, link, hop)
    add_moments(nodes.weight, nodes.count[NODES], moments)
    for node in range(join.first_received[0]):
        clusters.flipped[join.seed[node]] = nodes.flipped[find(nodes.parent, node)]
