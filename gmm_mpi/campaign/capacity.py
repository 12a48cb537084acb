"""The memory and disk that there are, and the disk that a study takes. Not collective."""

import math
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from gmm_mpi.campaign.costs import gigabytes
from gmm_mpi.errors import BadInput
from gmm_mpi.sampling.states import state_types
from gmm_mpi.sampling.walls import column_widths
from gmm_mpi.spec import Point
from gmm_mpi.store.blocksums import NODES, bin_edges
from gmm_mpi.store.manifest import Entry
from gmm_mpi.store.segment import Mark
from gmm_mpi.study import Sampling

BLOCK_ROW_BYTES = 1250  # more than a raw row
RECORD_BYTES = 1000  # of a chain in the indexes, their spares and study.json


def cgroup_limits() -> Iterator[int]:
    """Batch systems and containers confine a job's memory this way."""
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            group = Path(line.split(":", 2)[2])
            for folder in (group, *group.parents):
                for pattern in ("{}/memory.max", "/memory{}/memory.limit_in_bytes"):
                    with suppress(OSError, ValueError):
                        yield int(Path("/sys/fs/cgroup" + pattern.format(folder)).read_text())


def node_memory() -> int:
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *cgroup_limits()])


@cache
def row_bytes(point: Point) -> int:
    return 8 * sum(column_widths(point).values())


def field_bytes(point: Point) -> int:
    return point.sites * sum(kind.itemsize for kind in state_types(point).values())


def chain_bytes(point: Point, steps: int, snapshot_every: int, block: int, checkpoints: int) -> int:
    rows, row = steps // point.measure_every, row_bytes(point)
    histogram = 8 * len(NODES) * len(bin_edges(point)) if "distribution" in point.measure else 0
    vectors = 2 * 8 * len(NODES) * sum(point.model.potential.shape)
    summed = BLOCK_ROW_BYTES + row + histogram + vectors
    series = math.ceil(rows / block) * summed if block else rows * row
    fields = checkpoints + (snapshot_every and steps // snapshot_every)
    return RECORD_BYTES + series + fields * field_bytes(point)


def sampling_bytes(s: Sampling) -> int:
    """With the two checkpoints that a chain has while the study runs."""
    return s.chains * s.realizations * chain_bytes(s.point, s.steps, s.snapshot_every, s.block, 2)


def bytes_left(point: Point, entry: Entry, mark: Mark | None) -> int:
    steps = entry.steps - (mark.steps if mark else 0)
    if steps <= 0:
        return 0
    return chain_bytes(point, steps, entry.snapshot_every, entry.block, 1 if mark else 2)


def free_disk(directory: Path) -> int:
    return shutil.disk_usage(next(p for p in (directory, *directory.parents) if p.exists())).free


def require_disk(directory: Path, need: int) -> None:
    if need > (free := free_disk(directory)):
        raise BadInput(
            f"not enough disk space: the study has {gigabytes(need)} to write, and {directory} has "
            f"{gigabytes(free)} free. Make room, or store less with measure_every or block."
        )
