"""Labels of generated bond sets against SciPy's connected components."""

import numba
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gmm_mpi.cpu.kernels.labels import close_axis, gather_at_roots, label_runs, seed_of
from gmm_mpi.cpu.kernels.memory import pointers
from gmm_mpi.cpu.workspace import new_graph


@numba.njit
def clusters_of(graph, forest, room):
    """For each site, the smallest site of its cluster, and the cluster's Σz."""
    bonds, labels = pointers(graph), pointers(forest)
    seeds = label_runs(bonds, labels, True)
    for axis in range(graph.dim):
        close_axis(bonds, labels, axis, pointers(room))
    gather_at_roots(labels.parent, labels.weight, seeds)
    found = np.empty((2, room.size), np.int64)
    for site in range(room.size):
        if forest.singles[site >> 5] >> (site & 31) & 1:
            found[:, site] = site, 2 * (graph.up[site >> 5] >> (site & 31) & 1) - 1
        else:
            root = seed_of(labels, site)
            found[:, site] = labels.site[root], labels.weight[root]
    return found


def pack(bits, words):
    packed = np.packbits(bits, bitorder="little")
    words.view(np.uint8)[: len(packed)] = packed


shapes = st.integers(1, 4).flatmap(
    lambda d: st.tuples(*[st.integers(1, [5000, 150, 24, 10][d - 1])] * d)
)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(
    shapes,
    st.lists(st.sampled_from([0, 0.1, 0.25, 0.5, 0.9, 1]), min_size=4, max_size=4),
    st.integers(0, 99),
    st.booleans(),
)
def test_each_site_finds_the_smallest_of_its_cluster_and_its_sum(shape, densities, seed, singles):
    graph, forest = new_graph(shape, singles)
    sites, ends = np.arange(np.prod(shape)).reshape(shape), []
    for axis in range(len(shape)):
        bonded = np.random.default_rng([seed, axis]).random(shape) < densities[axis]
        pack(bonded, graph.bonds[axis])
        ends.append([sites[bonded], np.roll(sites, 1, axis)[bonded]])
    ends = np.hstack(ends)
    matrix = coo_array((np.ones(ends.shape[1]), tuple(ends)), (sites.size,) * 2)
    label = connected_components(matrix, directed=False)[1]
    z = np.random.default_rng(seed).choice([-1, 1], sites.size)
    pack(z > 0, graph.up)
    expected = np.unique(label, return_index=True)[1][label], np.bincount(label, z)[label]
    found = clusters_of(graph, forest, np.zeros(sites.size, np.int64))
    np.testing.assert_array_equal(found, expected)
