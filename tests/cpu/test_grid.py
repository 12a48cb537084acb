import math

import numpy as np
import pytest

from gmm_mpi.boxes import extents, slabs
from gmm_mpi.cpu.grid import box_of, can_split, choose_grid
from gmm_mpi.cpu.split.route import NOBODY, tree_hops
from gmm_mpi.errors import BadInput


@pytest.mark.parametrize("ranks", [1, 2, 3, 6, 7, 12])
@pytest.mark.parametrize("shape", [(26,), (8, 18), (14, 4, 6), (2, 8, 4, 6)], ids=str)
def test_boxes_and_their_slabs_tile_the_lattice(shape, ranks):
    grid, covered = choose_grid(shape, ranks), np.zeros(shape, int)
    for rank in range(ranks):
        for slab in slabs(box_of(shape, grid, rank), 10):
            assert 0 < math.prod(extents(slab)) <= 10
            covered[slab] += 1
    assert (covered == 1).all()


def test_a_lattice_can_be_too_small():
    assert not can_split((4, 4), 7)
    with pytest.raises(BadInput, match="cannot be split over 7 ranks"):
        choose_grid((4, 4), 7)


def test_many_ranks_split_several_axes():
    assert choose_grid((1024, 1024), 2) == (2, 1)
    assert min(choose_grid((32768, 32768), 4096)) > 1


@pytest.mark.parametrize("grid", [(7, 1), (3, 5), (64, 64), (16, 16, 16), (3, 3, 3, 3)], ids=str)
def test_the_joining_tree_is_logarithmic(grid):
    trees = [tree_hops((256,) * len(grid), grid, rank) for rank in range(math.prod(grid))]
    up = [(rank, hop.target) for rank, hops in enumerate(trees) for hop in hops[-1:] if rank]
    heard = [(hop.source, rank) for rank, hops in enumerate(trees) for hop in hops]
    assert sorted(pair for pair in heard if pair[0] != NOBODY) == up
    assert len(up) == len(trees) - 1 and all(hop.target == NOBODY for hop in trees[0])

    def rounds(rank):
        heard = 0
        for child in (hop.source for hop in trees[rank] if hop.source != NOBODY):
            heard = max(heard, rounds(child)) + 1
        return heard

    assert rounds(0) == len(trees[0]) <= sum(math.ceil(math.log2(parts)) for parts in grid)
