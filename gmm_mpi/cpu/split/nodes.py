"""The clusters that touch other ranks, as a graph that ranks pass on and merge.

A *node* is such a cluster, or a part of one. A *port* is a loose end of it: name << 32 | node.
Two ranks each hold the same number of ports of one name, in the same order, and where both lists
meet, their nodes are united pair by pair. Lists of ports are sorted by name.

A *parcel* of nodes is an int64 message: the number of nodes and of ports; each node's smallest
site, weight and energy; and the ports.
"""

from typing import NamedTuple

from gmm_mpi.cpu.kernels.labels import flatten, unite
from gmm_mpi.cpu.kernels.memory import Pointer, kernel, shifted
from gmm_mpi.rules.jit import inline

NODE = 2**32 - 1  # the part of a port
_UNSENT = -1


class Nodes(NamedTuple):
    parent: Pointer
    site: Pointer
    weight: Pointer
    energy: Pointer
    flipped: Pointer
    place_in_parcel: Pointer
    ports: Pointer
    spare_ports: Pointer


@inline
def set_node(nodes: Nodes, node: int, site: int, weight: int, energy: int) -> None:
    nodes.parent[node], nodes.place_in_parcel[node] = node, _UNSENT
    nodes.site[node], nodes.weight[node], nodes.energy[node] = site, weight, energy


@inline
def parcel_ports(parcel: Pointer) -> Pointer:
    return shifted(parcel, 2 + 3 * parcel[0])


@inline
def parcel_length(parcel: Pointer) -> int:
    return 2 + 3 * parcel[0] + parcel[1]


@kernel
def pack(nodes: Nodes, ports: Pointer, count: int, parcel: Pointer, sent: Pointer) -> None:
    """Make a parcel of `count` ports and their roots, which give up their sums and go in `sent`."""
    size = 0
    for i in range(count):
        root = nodes.parent[ports[i] & NODE]
        if nodes.place_in_parcel[root] == _UNSENT:
            entry = shifted(parcel, 2 + 3 * size)
            entry[0], entry[1], entry[2] = nodes.site[root], nodes.weight[root], nodes.energy[root]
            nodes.weight[root] = nodes.energy[root] = 0
            nodes.place_in_parcel[root], sent[size] = size, root
            size += 1
    parcel[0], parcel[1] = size, count
    packed = parcel_ports(parcel)
    for i in range(count):
        packed[i] = ports[i] & ~NODE | nodes.place_in_parcel[nodes.parent[ports[i] & NODE]]
    for i in range(size):
        nodes.place_in_parcel[sent[i]] = _UNSENT


@kernel
def absorb(nodes: Nodes, count: int, ports: int, parcel: Pointer) -> int:
    """Add a parcel's nodes after the first `count`, and pair its ports with the rank's `ports`.

    Return how many ports are left.
    """
    for i in range(parcel[0]):
        entry = shifted(parcel, 2 + 3 * i)
        set_node(nodes, count + i, entry[0], entry[1], entry[2])
    own, theirs, their_ports = nodes.spare_ports, parcel_ports(parcel), parcel[1]
    for i in range(ports):
        own[i] = nodes.ports[i]
    i = j = kept = 0
    while i < ports or j < their_ports:
        if j == their_ports or (i < ports and own[i] >> 32 < theirs[j] >> 32):
            nodes.ports[kept] = own[i]
            i, kept = i + 1, kept + 1
        elif i == ports or theirs[j] >> 32 < own[i] >> 32:
            nodes.ports[kept] = theirs[j] + count
            j, kept = j + 1, kept + 1
        else:
            unite(nodes.parent, own[i] & NODE, (theirs[j] & NODE) + count)
            i, j = i + 1, j + 1
    return kept


@inline
def gather_at_roots(nodes: Nodes, count: int) -> None:
    flatten(nodes.parent, count)
    for node in range(count):
        root, weight, energy = nodes.parent[node], nodes.weight[node], nodes.energy[node]
        nodes.weight[node] = nodes.energy[node] = 0
        nodes.weight[root] += weight
        nodes.energy[root] += energy
        nodes.site[root] = min(nodes.site[root], nodes.site[node])


@inline
def take_flips(nodes: Nodes, parcel: Pointer, sent: Pointer, answer: Pointer) -> None:
    """From the answer to a parcel."""
    for i in range(parcel[0]):
        nodes.flipped[sent[i]] = answer[i]
