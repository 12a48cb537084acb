"""Timing chains, and the C baseline beside them."""

import math
import os
import shlex
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from gmm_mpi.boxes import Shape
from gmm_mpi.collective import Comm
from gmm_mpi.errors import BadInput
from gmm_mpi.sampling.chain import Chain
from gmm_mpi.study import Study

SIGMA2 = 0.2
NEAR_CRITICAL = {2: 0.8411, 3: 0.6607, 4: 0.594}
STEPS = {"heatbath": ["heatbath"], "default": ["heatbath", "cluster"]}
SHAPES = ((64, 64), (512, 512), (1024, 1024), (4096, 4096), (64, 64, 64), (16, 16, 16, 16))
CORE_EXTENT = {2: 1024, 3: 128, 4: 32}  # the most for a core that others are compared with
REPEATS = 5
WARM_UP_SITES = 2**24  # updated on each rank, in 4 to 100 steps
# Takes a number of steps, and returns the seconds that they took.
Timer = Callable[[int], float]


def study_keys(shape: tuple[int, ...], update: str = "default", **keys: Any) -> dict[str, Any]:
    model = {"shape": [list(shape)], "sigma2": SIGMA2, "v": NEAR_CRITICAL[len(shape)]}
    return model | {"update": STEPS[update], "start": "cold", "seed": 1} | keys


def chain_timer(
    keys: Mapping[str, Any], comm: Comm | None = None, measures: bool = False, **options: Any
) -> Timer:
    """Collective, and so is the timer, which reports the slowest rank."""
    chain = Chain(Study(**keys).chain(), comm, **options)
    # The cost of clusters settles long before the field does: to a few percent in 4 steps.
    warm_up = WARM_UP_SITES * math.prod(chain.grid) // chain.spec.point.sites
    chain.advance(min(max(warm_up, 4), 100) if "cluster" in keys["update"] else 2)

    def timer(steps: int) -> float:
        began = time.perf_counter()
        (chain.sample if measures else chain.advance)(steps)
        seconds = time.perf_counter() - began
        return seconds if comm is None else comm.allreduce(seconds, op=max)

    return timer


def build_baseline(source: Path, folder: Path) -> Path:
    program = folder / "baseline"
    compiler = shlex.split(os.environ.get("CC", "cc"))
    flags = ["-O3", "-march=native", "-ffast-math"]
    command = [*compiler, *flags, str(source.absolute()), "-lm", "-o", str(program)]
    built = subprocess.run(command, capture_output=True, text=True)
    if built.returncode:
        raise BadInput(f"cannot compile {source}: {built.stderr.strip()}")
    return program


def baseline_timer(program: Path, shape: tuple[int, ...], update: str) -> Timer:
    """By the program's own clock, which leaves out its set-up."""
    dim, extent = len(shape), shape[0]
    kind = "cluster" if update == "default" else update

    def timer(steps: int) -> float:
        arguments = map(str, (program, dim, extent, SIGMA2, NEAR_CRITICAL[dim], steps, kind, 1))
        per_site = float(subprocess.check_output(list(arguments)).split()[0])
        return 1e-9 * per_site * extent**dim * steps

    return timer


def race(timers: Mapping[str, Timer], seconds: float) -> dict[str, float]:
    """Each one's best seconds per step. They take turns, so that all meet the same disturbances."""
    steps = {}
    for name, timer in timers.items():
        count = 1
        while (taken := timer(count)) < seconds / REPEATS / 8:
            count *= 8
        steps[name] = max(1, round(count * seconds / REPEATS / taken))
    turns = [{name: timers[name](n) / n for name, n in steps.items()} for _ in range(REPEATS)]
    return {name: min(turn[name] for turn in turns) for name in timers}


def speed_rows(
    shapes: tuple[Shape, ...], baseline: Path | None, seconds: float
) -> Iterator[dict[str, Any]]:
    """Nanoseconds per site and step: alone, measuring at every step, and of the C baseline."""
    for shape in shapes:
        for update in STEPS:
            keys = study_keys(shape, update)
            timers = {"ns": chain_timer(keys), "measuring_ns": chain_timer(keys, measures=True)}
            if baseline:
                timers["baseline_ns"] = baseline_timer(baseline, shape, update)
            times = race(timers, seconds)
            per_site = {name: 1e9 * value / math.prod(shape) for name, value in times.items()}
            yield {"shape": shape, "update": update, **per_site}
