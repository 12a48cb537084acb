"""Labels of generated bond sets against SciPy's connected components."""

import numba
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gmm_mpi.cpu.kernels.labels import close_axis, flatten, label_runs, run_of
from gmm_mpi.cpu.kernels.memory import pointers
from gmm_mpi.cpu.workspace import new_graph


@numba.njit
def smallest_sites(graph, forest, room):
    bonds, labels = pointers(graph), pointers(forest)
    seeds = label_runs(bonds, labels)
    for axis in range(graph.dim):
        close_axis(bonds, labels, axis, pointers(room))
    flatten(labels.parent, seeds)
    return [labels.site[labels.parent[labels.label[run_of(labels, i)]]] for i in range(room.size)]


shapes = st.integers(1, 4).flatmap(
    lambda d: st.tuples(*[st.integers(1, [5000, 150, 24, 10][d - 1])] * d)
)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(
    shapes,
    st.lists(st.sampled_from([0, 0.1, 0.25, 0.5, 0.9, 1]), min_size=4, max_size=4),
    st.integers(0, 99),
)
def test_each_site_finds_the_smallest_of_its_cluster(shape, densities, seed):
    graph, forest = new_graph(shape)
    sites, ends = np.arange(np.prod(shape)).reshape(shape), []
    for axis in range(len(shape)):
        bonded = np.random.default_rng([seed, axis]).random(shape) < densities[axis]
        packed = np.packbits(bonded, bitorder="little")
        graph.bonds[axis].view(np.uint8)[: len(packed)] = packed
        ends.append([sites[bonded], np.roll(sites, 1, axis)[bonded]])
    ends = np.hstack(ends)
    matrix = coo_array((np.ones(ends.shape[1]), tuple(ends)), (sites.size,) * 2)
    label = connected_components(matrix, directed=False)[1]
    expected = np.unique(label, return_index=True)[1][label]
    assert smallest_sites(graph, forest, np.zeros(sites.size, np.int64)) == list(expected)
