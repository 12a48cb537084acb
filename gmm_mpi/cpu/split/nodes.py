"""The clusters that touch other ranks, as a graph that ranks pass on and merge.

A *node* is such a cluster, or a part of one. A *port* is a loose end of it, whose name exactly one
other port has. Where the two meet on one rank, their nodes are united. Ports are sorted by name.

A *parcel* is an int64 message: the numbers of its nodes, bonds and ports; each node's smallest
site, weight and energy; the node of each bond across a face; and each port's name and node.
"""

from typing import NamedTuple

from gmm_mpi.cpu.kernels.labels import find
from gmm_mpi.cpu.kernels.memory import kernel
from gmm_mpi.engine.memory import Pointer, shifted
from gmm_mpi.rules.jit import inline

NODES, BONDS, PORTS, HEAD = range(4)  # places in a parcel, and in `Nodes.count`
_UNSENT = -1


class Nodes(NamedTuple):
    count: Pointer
    parent: Pointer
    # Whole at the roots:
    site: Pointer
    weight: Pointer
    energy: Pointer
    ties: Pointer  # its ports, and the bonds that have yet to be followed
    flipped: Pointer
    place_in_parcel: Pointer
    # Two words each:
    ports: Pointer
    spare_ports: Pointer


@inline
def add_node(nodes: Nodes, site: int, weight: int, energy: int) -> int:
    node = nodes.count[NODES]
    nodes.parent[node], nodes.place_in_parcel[node], nodes.ties[node] = node, _UNSENT, 0
    nodes.site[node], nodes.weight[node], nodes.energy[node] = site, weight, energy
    nodes.count[NODES] += 1
    return node


@inline
def _unite(nodes: Nodes, a: int, b: int) -> int:
    """Return the root."""
    a, b = find(nodes.parent, a), find(nodes.parent, b)
    root, other = min(a, b), max(a, b)
    weight, energy, ties = nodes.weight[other], nodes.energy[other], nodes.ties[other]
    nodes.weight[other] = nodes.energy[other] = nodes.ties[other] = 0
    nodes.weight[root] += weight
    nodes.energy[root] += energy
    nodes.ties[root] += ties
    nodes.parent[other], nodes.site[root] = root, min(nodes.site[a], nodes.site[b])
    return root


@kernel
def _add_ports(nodes: Nodes, ports: Pointer, count: int, first_node: int) -> None:
    """Their nodes count from `first_node`."""
    own, held, kept = nodes.spare_ports, 2 * nodes.count[PORTS], 0
    for i in range(held):
        own[i] = nodes.ports[i]
    i = j = 0
    while i < held or j < 2 * count:
        if j == 2 * count or (i < held and own[i] < ports[j]):
            nodes.ports[kept], nodes.ports[kept + 1] = own[i], own[i + 1]
            i, kept = i + 2, kept + 2
        elif i == held or ports[j] < own[i]:
            node = ports[j + 1] + first_node
            nodes.ports[kept], nodes.ports[kept + 1] = ports[j], node
            nodes.ties[find(nodes.parent, node)] += 1
            j, kept = j + 2, kept + 2
        else:
            nodes.ties[_unite(nodes, own[i + 1], ports[j + 1] + first_node)] -= 1
            i, j = i + 2, j + 2
    nodes.count[PORTS] = kept // 2


@inline
def _bonds_of(parcel: Pointer) -> Pointer:
    return shifted(parcel, HEAD + 3 * parcel[NODES])


@inline
def _ports_of(parcel: Pointer) -> Pointer:
    return shifted(_bonds_of(parcel), parcel[BONDS])


@inline
def parcel_length(parcel: Pointer) -> int:
    return HEAD + 3 * parcel[NODES] + parcel[BONDS] + 2 * parcel[PORTS]


@kernel
def _pack_nodes(
    nodes: Nodes, ends: Pointer, count: int, step: int, parcel: Pointer, sent: Pointer
) -> None:
    """Begin a parcel with the roots of `count` ends, which lie `step` apart, and renumber those.

    The roots give up their sums, and are listed in `sent`.
    """
    size = 0
    for i in range(0, count * step, step):
        root = find(nodes.parent, ends[i])
        if nodes.place_in_parcel[root] == _UNSENT:
            entry = shifted(parcel, HEAD + 3 * size)
            entry[0], entry[1], entry[2] = nodes.site[root], nodes.weight[root], nodes.energy[root]
            nodes.weight[root] = nodes.energy[root] = 0
            nodes.place_in_parcel[root], sent[size] = size, root
            size += 1
        nodes.ties[root] -= 1
        ends[i] = nodes.place_in_parcel[root]
    for i in range(size):
        nodes.place_in_parcel[sent[i]] = _UNSENT
    parcel[NODES], parcel[BONDS], parcel[PORTS] = size, 0, 0


@inline
def pack_bonds(
    nodes: Nodes, ends: Pointer, count: int, name: int, parcel: Pointer, sent: Pointer
) -> None:
    """The nodes at the `ends` of a face's bonds. One with further ties stays too, and a new pair
    of ports, from `name` on, links it to its copy."""
    _pack_nodes(nodes, ends, count, 1, parcel, sent)
    parcel[BONDS] = count
    bonds, ports, tied = _bonds_of(parcel), _ports_of(parcel), 0
    for i in range(count):
        bonds[i] = ends[i]
    for i in range(parcel[NODES]):
        ports[2 * tied], ports[2 * tied + 1] = name + i, sent[i]
        tied += nodes.ties[sent[i]] > 0
    _add_ports(nodes, ports, tied, 0)
    for i in range(0, 2 * tied, 2):
        ports[i + 1] = ports[i] - name
    parcel[PORTS] = tied


@inline
def pack_ports(nodes: Nodes, count: int, parcel: Pointer, sent: Pointer) -> None:
    """The first `count` of the spare ports, which must be all that their nodes have."""
    _pack_nodes(nodes, shifted(nodes.spare_ports, 1), count, 2, parcel, sent)
    parcel[PORTS], ports = count, _ports_of(parcel)
    for i in range(2 * count):
        ports[i] = nodes.spare_ports[i]


@inline
def absorb(nodes: Nodes, parcel: Pointer, ends: Pointer) -> None:
    """Add a parcel's nodes and ports. Its bonds lead to the nodes `ends`."""
    first, bonds = nodes.count[NODES], _bonds_of(parcel)
    for i in range(parcel[NODES]):
        entry = shifted(parcel, HEAD + 3 * i)
        add_node(nodes, entry[0], entry[1], entry[2])
    for i in range(parcel[BONDS]):
        nodes.ties[_unite(nodes, ends[i], first + bonds[i])] -= 1
    _add_ports(nodes, _ports_of(parcel), parcel[PORTS], first)
