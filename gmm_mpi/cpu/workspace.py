"""The working memory of the kernels on one block."""

import math

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gmm_mpi.boxes import Shape
from gmm_mpi.cpu.block import Block, aligned_zeros
from gmm_mpi.cpu.kernels.bits import MARGIN
from gmm_mpi.cpu.kernels.cluster import Clusters
from gmm_mpi.cpu.kernels.labels import CHUNK, MARKS, Forest, Graph
from gmm_mpi.cpu.kernels.layout import ROOM, SLACK, TILE, Scratch
from gmm_mpi.engine.packing import strides
from gmm_mpi.rules.lanes import LANES
from gmm_mpi.spec import Point


def new_scratch(real: DTypeLike, components: int) -> Scratch:
    low, normals, near = (aligned_zeros(ROOM * components, x) for x in (np.uint32, real, real))
    high, wide = aligned_zeros(ROOM, np.uint32), aligned_zeros(4 * TILE, np.float64)
    return Scratch(low, high, normals, near, wide)


def _layer_bits(extents: Shape, axis: int, layer: int, bits: NDArray) -> None:
    """Set those of one layer, without a whole array of sites."""
    stride = strides(extents)[axis]
    firsts = np.arange(layer * stride, math.prod(extents), stride * extents[axis])
    sites = np.add.outer(firsts, np.arange(stride)).ravel()
    np.bitwise_or.at(bits, sites >> 5, (1 << (sites & 31)).astype(np.uint32))


def new_graph(extents: Shape, has_singles: bool = True) -> tuple[Graph, Forest]:
    """With room for the worst case, a seed at every site. Only what is used takes memory."""
    dim, sites = len(extents), math.prod(extents)
    words = -(-sites // LANES)
    bonds, edge = np.zeros((2, dim, words + MARGIN), np.uint32)
    in_runs, up = np.zeros((2, words + MARGIN), np.uint32)
    for axis, extent in enumerate(extents):
        _layer_bits(extents, axis, 0, edge[axis])
        _layer_bits(extents, axis, extent - 1, in_runs)
    if not has_singles:
        in_runs[:words] = 2**LANES - 1
        in_runs[words - 1] >>= LANES * words - sites
    graph = Graph(
        dim,
        words,
        np.array(extents),
        strides(extents),
        bonds,
        edge,
        np.invert(in_runs, out=in_runs),
        up,
    )
    singles, starts, runs_before = np.zeros((3, words + 2 * MARGIN), np.uint32)[:, MARGIN:]
    parent, label, site, weight = np.zeros((4, LANES * (words + 1)), np.int32)
    lists = *np.zeros((3, 2 * LANES * CHUNK * dim + SLACK), np.int32), np.zeros(MARKS, np.uint32)
    by_word = singles, starts, runs_before.view(np.int32)
    return graph, Forest(*by_word, parent, site, weight, label, *lists)


def new_clusters(point: Point, block: Block, energy_unit: float) -> Clusters:
    """For a step without them, a token of the same type."""
    extents = block.extents if point.has_clusters else (2,) * block.dim
    graph, forest = new_graph(extents, has_singles=not energy_unit)
    stride = strides(block.shape)
    origin = int(stride @ [part.start for part in block.box])
    gaps = stride[:-1] - np.multiply(block.extents, stride)[1:], max(block.split_axes, default=0)
    edge_sites = np.zeros(math.prod(extents) // min(extents), np.int64)
    energy, flipped = (np.zeros(len(forest.site), kind) for kind in (np.int64, np.int8))
    projects = point.has_clusters and point.model.potential.components > 1
    along = (block.new_array(point.precision, int(projects and x)) for x in (1, energy_unit > 0))
    sums = graph.up, energy, flipped
    return Clusters(graph, forest, origin, *gaps, energy_unit, edge_sites, *sums, *along)
