import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gmm_mpi.campaign.costs import Costs
from gmm_mpi.campaign.schedule import Work, make_schedule
from gmm_mpi.cpu.estimates import bytes_per_rank
from gmm_mpi.cpu.grid import can_split
from tests.trials.scheduler import STUDIES, point_of, simulate


def widths(sizes, ranks, ranks_per_chain=None, memory=1e10):
    """Of the group of each chain that has one."""
    costs = Costs(ranks, ranks_per_chain, memory)
    groups = make_schedule([Work(1000, costs.options(point_of(n))) for n in sizes], ranks).groups
    return {place: len(group.ranks) for group in groups for place in group.queue}


def test_only_a_large_lattice_that_would_end_last_is_split():
    assert widths([16], 8) == {0: 1}
    assert widths([1024], 7) == {0: 7}
    assert widths([1024] * 2, 2) == {0: 1, 1: 1}
    assert widths([16, 16, 1024], 5) == {0: 1, 1: 1, 2: 4}
    assert widths([16, 16, 1024], 4, ranks_per_chain=2) == {0: 2, 1: 2, 2: 2}


def test_a_lattice_too_large_for_one_rank_is_always_split():
    memory = bytes_per_rank(point_of(4096), 4)
    assert set(widths([4096] * 16, 8, memory=memory).values()) == {4}


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.sampled_from([2, 18, 256, 1024]), st.integers(1, 10**6)), min_size=1),
    st.integers(2, 70),
)
def test_no_rank_is_in_two_groups_and_no_chain_in_two_queues(chains, ranks):
    costs = Costs(ranks, None, bytes_per_rank(point_of(1024), 2))
    work = [Work(steps, costs.options(point_of(size))) for size, steps in chains]
    groups = make_schedule(work, ranks).groups
    used = [rank for group in groups for rank in group.ranks]
    queued = [place for group in groups for place in group.queue]
    assert used == list(range(len(used))) and 0 < len(used) <= ranks
    assert len(queued) == len(set(queued)) and all(group.queue for group in groups)
    for group in groups:
        assert all(can_split((chains[place][0],) * 2, len(group.ranks)) for place in group.queue)


@pytest.mark.parametrize(
    ("ranks", "name"),
    [(64, "sizes 16 to 1024"), (64, "3 large among small"), (4096, "sizes 16 to 16384")],
)
def test_ranks_stay_busy_though_the_estimates_are_wrong(ranks, name):
    result = simulate(STUDIES[ranks][name], ranks, factor=lambda size: 3 if size < 256 else 1.5)
    assert result.busy > 0.9
