"""Strong and weak scaling of one split lattice, and their figure."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mpi4py import MPI

from gmm_mpi.bench.timing import REPEATS, STEPS, chain_timer, race, study_keys
from gmm_mpi.boxes import Shape
from gmm_mpi.collective import Comm, rest_until_all_arrive
from gmm_mpi.cpu.grid import MAX_SITES_PER_RANK, can_split, check_grid, choose_grid, largest_share

Row = dict[str, Any]
Lattices = dict[int, Shape]  # by number of ranks
SITES_PER_SECOND = 1e8  # of a modest core; not measured, so that all machines time the same cases


def rank_counts(ranks: int) -> list[int]:
    return sorted({*(2**power for power in range(ranks.bit_length())), ranks})


def strong_lattices(shape: Shape, ranks: int, seconds: float) -> Lattices:
    """On the most ranks, and on fewer where a step fits one turn of the race."""
    counts = [n for n in rank_counts(ranks) if can_split(shape, n)]
    check_grid(shape, choose_grid(shape, counts[-1]), counts[-1])
    fewest = math.prod(shape) / min(SITES_PER_SECOND * seconds / REPEATS, MAX_SITES_PER_RANK / 2)
    return {n: shape for n in counts if n >= min(fewest, counts[-1])}


def weak_lattices(share: Shape, ranks: int) -> Lattices:
    """With about the sites of `share` on each rank."""
    grown = {
        n: tuple(2 * round(extent * n ** (1 / len(share)) / 2) for extent in share)
        for n in rank_counts(ranks)
    }
    return {n: shape for n, shape in grown.items() if can_split(shape, n)}


def side_by_side(lattices: Lattices, ranks: int) -> list[list[int]]:
    """Rounds of groups, by their sizes. The largest come first, to start on a node's first core."""
    rounds: list[list[int]] = [[]]
    for count in sorted(lattices, reverse=True):
        if sum(rounds[-1]) + count > ranks:
            rounds.append([])
        rounds[-1].append(count)
    return rounds


def split_speed(comm: Comm, shape: Shape, update: str, seconds: float) -> tuple[float, float]:
    """Collective: the nanoseconds per site and step of a split lattice, and its efficiency.

    That is its speed over that of the same ranks, each with an unsplit lattice of one share's size.
    """
    share = tuple(n + n % 2 for n in largest_share(shape, choose_grid(shape, comm.size)))
    own = chain_timer(study_keys(share, update))
    timers = {
        "split": chain_timer(study_keys(shape, update), comm),
        "unsplit": lambda steps: comm.allreduce(own(steps), op=max),
    }
    times = race(timers, seconds)
    split = times["split"] / math.prod(shape)
    return 1e9 * split, times["unsplit"] / (comm.size * math.prod(share)) / split


def scaling_rows(
    comm: Comm, kind: str, lattices: Lattices, one_core_ns: Mapping[str, float], seconds: float
) -> Iterator[Row]:
    """Collective. Rank 0 gets the rows, and alone needs `one_core_ns`, by update."""
    timed = []
    for counts in side_by_side(lattices, comm.size):
        seats = [count for count in counts for _ in range(count)]
        count = seats[comm.rank] if comm.rank < len(seats) else 0
        group = comm.Split(count)
        assert isinstance(group, MPI.Intracomm)
        if count:
            speeds = {name: split_speed(group, lattices[count], name, seconds) for name in STEPS}
            timed += [(count, speeds)] * (group.rank == 0)
        rest_until_all_arrive(comm)
        group.Free()
    for count, speeds in sorted(comm.reduce(timed) or []):
        for update, (ns, efficiency) in speeds.items():
            case = {"scaling": kind, "ranks": count, "shape": lattices[count], "update": update}
            yield case | {"ns": ns, "speedup": one_core_ns[update] / ns, "efficiency": efficiency}


def draw_scaling(rows: list[Row], path: Path, title: str = "Measured") -> None:
    """Writes `path` with the suffixes .png and .pdf. The first weak row is that of one rank."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8.5, 3.6), layout="constrained")
    strong, weak = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, kind in ((strong, "strong"), (weak, "weak")):
        axes.axhline(1, linestyle=":", color="grey")
        for update, marker in zip(STEPS, "os", strict=True):
            own = [row for row in rows if (row["scaling"], row["update"]) == (kind, update)]
            values = [row["efficiency"] for row in own]
            axes.plot([row["ranks"] for row in own], values, marker=marker, label=update)
        size = " × ".join(map(str, own[0]["shape"]))
        axes.set_title(f"{kind} scaling: {size}" + " per rank" * (kind == "weak"))
        axes.set_xscale("log", base=2)
        axes.set_xlabel("ranks")
        axes.xaxis.set_major_formatter("{x:g}")
    highest = max(1, *(row["efficiency"] for row in rows))
    strong.set(ylabel="efficiency: split speed over unsplit", ylim=(0, 1.1 * highest))
    strong.legend()
    figure.suptitle(title)
    for suffix in (".png", ".pdf"):
        figure.savefig(path.with_suffix(suffix), dpi=150)
