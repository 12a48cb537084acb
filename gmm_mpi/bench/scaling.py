"""Strong and weak scaling of one split lattice, and their figure."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mpi4py import MPI

from gmm_mpi.bench.timing import STEPS, chain_timer, race, study_keys
from gmm_mpi.collective import Comm, rest_until_all_arrive
from gmm_mpi.cpu.grid import can_split

Row = dict[str, Any]


def rank_counts(ranks: int) -> list[int]:
    return sorted({*(2**power for power in range(ranks.bit_length())), ranks})


def _grown(shape: tuple[int, ...], ranks: int) -> tuple[int, ...]:
    """With about `ranks` times the sites."""
    return tuple(2 * round(extent * ranks ** (1 / len(shape)) / 2) for extent in shape)


def scaling_rows(comm: Comm, shape: tuple[int, ...], seconds: float) -> Iterator[Row]:
    """Collective; rank 0 gets the rows. The speed-up is in sites per second, over one rank's."""
    alone: dict[str, float] = {}
    for kind in ("strong", "weak"):
        for ranks in rank_counts(comm.size):
            lattice = shape if kind == "strong" else _grown(shape, ranks)
            group = comm.Split(comm.rank < ranks)
            if comm.rank < ranks and can_split(lattice, ranks):
                assert isinstance(group, MPI.Intracomm)
                timers = {name: chain_timer(study_keys(lattice, name), group) for name in STEPS}
                for update, step in race(timers, seconds).items():
                    per_site = 1e9 * step / math.prod(lattice)
                    speedup = alone.setdefault(update, per_site) / per_site
                    case = {"scaling": kind, "ranks": ranks, "shape": lattice, "update": update}
                    if comm.rank == 0:
                        yield case | {"ns": per_site, "speedup": speedup}
            rest_until_all_arrive(comm)
            group.Free()


def draw_scaling(rows: list[Row], path: Path, title: str = "Measured") -> None:
    """Writes `path` with the suffixes .png and .pdf."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8.5, 3.6), layout="constrained")
    strong, weak = figure.subplots(1, 2)
    counts = sorted({row["ranks"] for row in rows})
    strong.plot(counts, counts, ":", color="grey", label="ideal")
    weak.axhline(1, linestyle=":", color="grey")
    for update, marker in zip(STEPS, "os", strict=True):
        for axes, kind in ((strong, "strong"), (weak, "weak")):
            own = [row for row in rows if (row["scaling"], row["update"]) == (kind, update)]
            values = [row["speedup"] / (row["ranks"] if kind == "weak" else 1) for row in own]
            axes.plot([row["ranks"] for row in own], values, marker=marker, label=update)
            size = " × ".join(map(str, own[0]["shape"]))
            axes.set_title(f"{kind} scaling: {size}" + " per rank" * (kind == "weak"))
    strong.set(ylabel="speed-up over one rank")
    strong.set_yscale("log", base=2)
    weak.set(ylabel="efficiency", ylim=(0, 1.15))
    for axes in (strong, weak):
        axes.set_xscale("log", base=2)
        axes.set_xlabel("ranks")
        axes.xaxis.set_major_formatter("{x:g}")
    strong.yaxis.set_major_formatter("{x:g}")
    strong.legend()
    figure.suptitle(title)
    for suffix in (".png", ".pdf"):
        figure.savefig(path.with_suffix(suffix), dpi=150)
