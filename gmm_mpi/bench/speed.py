"""The speed of one core."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gmm_mpi.bench.timing import UPDATES, baseline_timer, chain_timer, race, study_keys

SHAPES = ((64, 64), (512, 512), (1024, 1024), (4096, 4096), (64, 64, 64), (16, 16, 16, 16))


def speed_rows(
    shapes: tuple[tuple[int, ...], ...], baseline: Path | None, seconds: float
) -> Iterator[dict[str, Any]]:
    """Nanoseconds per site and step: alone, measuring at every step, and of the C baseline."""
    for shape in shapes:
        for update in UPDATES:
            keys = study_keys(shape, update)
            timers = {"ns": chain_timer(keys), "measuring_ns": chain_timer(keys, measures=True)}
            if baseline:
                timers["baseline_ns"] = baseline_timer(baseline, shape, update)
            times = race(timers, seconds)
            per_site = {name: 1e9 * value / math.prod(shape) for name, value in times.items()}
            yield {"shape": shape, "update": update, **per_site}
