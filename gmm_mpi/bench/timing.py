"""Timing chains, and the C baseline beside them."""

import os
import shlex
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gmm_mpi.chain import Chain
from gmm_mpi.spec import BadInput
from gmm_mpi.study import Study

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

SIGMA2 = 0.2
NEAR_CRITICAL = {2: 0.8411, 3: 0.6607, 4: 0.594}
UPDATES = {"heatbath": ["heatbath"], "default": ["heatbath", "cluster"]}
REPEATS = 5
# Takes a number of steps, and returns the seconds that they took.
Timer = Callable[[int], float]


def study_keys(shape: tuple[int, ...], update: str = "default", **keys: Any) -> dict[str, Any]:
    model = {"shape": [list(shape)], "sigma2": SIGMA2, "v": NEAR_CRITICAL[len(shape)]}
    return model | {"update": UPDATES[update], "start": "cold", "seed": 1} | keys


def chain_timer(
    keys: Mapping[str, Any], comm: "Intracomm | None" = None, measures: bool = False
) -> Timer:
    """Collective, and so is the timer, which reports the slowest rank."""
    chain = Chain(Study(**keys).chain(), comm)
    # Clusters cost what they do in equilibrium only once the start is forgotten.
    chain.advance(100 if "cluster" in keys["update"] else 2)

    def timer(steps: int) -> float:
        began = time.perf_counter()
        (chain.sample if measures else chain.advance)(steps)
        seconds = time.perf_counter() - began
        return seconds if comm is None else comm.allreduce(seconds, op=max)

    return timer


def build_baseline(source: Path, folder: Path) -> Path:
    program = folder / "baseline"
    compiler = shlex.split(os.environ.get("CC", "cc"))
    command = [
        *compiler,
        "-O3",
        "-march=native",
        "-ffast-math",
        str(source.absolute()),
        "-lm",
        "-o",
        str(program),
    ]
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
