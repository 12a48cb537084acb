"""The speed of each path, through the Python API and `gmm_mpi run`, beside the alternatives.

    python benchmarks/speed.py [WORD]    the cases whose names hold WORD; all take 15 minutes

Needs a quiet machine, a C compiler, and the extra `bench` (mcising and peapods).
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ["RAYON_NUM_THREADS"] = "1"  # peapods would take every core

import numpy as np
from mcising._core import IsingSimulation
from peapods import Ising

from gmm_mpi.bench.timing import baseline_timer, build_baseline, chain_timer, race, study_keys

np.seterr(invalid="ignore")  # peapods divides by its count of measurements, which may be 0
ISING_TEMPERATURE = {2: 2.269185, 3: 4.511523}
RARELY = THERMALIZE = 100
RUN_SECONDS = 1.5
SIZES = {
    2: (8, 16, 18, 32, 50, 64, 130, 256, 1024, 4096),
    3: (8, 18, 50, 64, 130),
    4: (8, 18, 32),
}
RIVALS = ((64, 64), (256, 256), (1024, 1024), (64, 64, 64))
SPLIT = ((256, 256), (1024, 1024), (64, 64, 64))
VARIANTS = {
    "open": {"boundary": "open"},
    "random h": {"linear": [{"kind": "gaussian", "strength": 0.02}]},
    "random r": {"quadratic": [{"kind": "gaussian", "strength": 0.2}]},
    "defect line": {"quadratic": [{"kind": "defect", "strength": 1.0, "at": {"x": "L/2"}}]},
}
OTHER_STEPS = {
    "hamiltonian, gibbs": {"update": ["hamiltonian", "gibbs"]},
    "heatbath, reflect": {"update": ["heatbath", "reflect"]},
    "default, float64": {"precision": "float64"},
}


def stopwatch(function):
    def timer(steps):
        began = time.perf_counter()
        function(steps)
        return time.perf_counter() - began

    return timer


def rival_timers(shape, update):
    """The plain Ising model at its critical point, from an ordered start."""
    temperature, clusters = ISING_TEMPERATURE[len(shape)], update == "default"
    algorithm, lattice = (
        "swendsen_wang" if clusters else "metropolis",
        ("square", "cubic")[len(shape) - 2],
    )
    mcising = IsingSimulation(shape[0], 1.0, 0.0, 0.0, 0.0, 1, algorithm, lattice)
    mcising.sweep(50, temperature=0.5 * temperature)
    mcising.sweep(100, temperature=temperature)
    peapods = Ising(shape, temperatures=np.array([temperature]))
    options = {"cluster_update_interval": 1 if clusters else None, "warmup_ratio": 0.99}
    peapods.sample(100, **options)
    return {
        "mcising": stopwatch(lambda steps: mcising.sweep(steps, temperature=temperature)),
        "peapods": stopwatch(lambda steps: peapods.sample(steps, **options)),
    }


def command_seconds(keys, steps, ranks):
    with tempfile.TemporaryDirectory() as folder:
        study = Path(folder, "study.toml")
        table = keys | {"chains": 1, "thermalize": THERMALIZE, "steps": steps}
        study.write_text(
            "".join(f"{k} = {json.dumps(v, separators=(',', '='))}\n" for k, v in table.items())
        )
        command = ["mpirun", "-n", str(ranks), sys.executable, "-m", "gmm_mpi", "run", study]
        command += ["-o", Path(folder, "out"), "--ranks-per-chain", str(ranks)]
        began = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - began


def through_run(keys, guesses, ranks=1):
    """Seconds per step, for each `measure_every` in `guesses`, less those of a run of one step."""
    start_up = min(command_seconds(keys, 1, ranks) for _ in range(2))  # the first may compile
    for every, guess in guesses.items():
        steps = max(math.ceil(RUN_SECONDS / guess), THERMALIZE)  # or its noise would swamp them
        whole = command_seconds(keys | {"measure_every": every}, 1 + steps, ranks)
        yield (whole - start_up) / steps


def cases():
    for update in ("heatbath", "default"):
        for shape in ((extent,) * dim for dim, extents in SIZES.items() for extent in extents):
            yield update, study_keys(shape, update), update
        for shape in ((256, 256), (64, 64, 64)):
            for name, keys in VARIANTS.items():
                yield f"{update}, {name}", study_keys(shape, update, **keys), None
    for name, keys in OTHER_STEPS.items():
        yield name, study_keys((256, 256)) | keys, None


def main(word=""):
    columns = (
        "API",
        "API, measuring",
        "run",
        "run, measuring",
        "run, 2 ranks",
        "C",
        "mcising",
        "peapods",
    )
    print("| step | lattice |", " | ".join(columns), "|\n|---|---|" + "--:|" * len(columns))
    with tempfile.TemporaryDirectory() as folder:
        baseline = build_baseline(Path(__file__).with_name("baseline.c"), Path(folder))
        for name, keys, plain_update in cases():
            shape = tuple(keys["shape"][0])
            title = f"{name} | {shape[0]}{' ²³⁴'[len(shape) - 1]}"
            if word not in title:
                continue
            timers = {"API": chain_timer(keys), "API, measuring": chain_timer(keys, measures=True)}
            if plain_update:
                timers["C"] = baseline_timer(baseline, shape, plain_update)
                timers |= rival_timers(shape, plain_update) if shape in RIVALS else {}
            times = race(timers, 0.3)
            guesses = {RARELY: times["API"], 1: times["API, measuring"]}
            times["run"], times["run, measuring"] = through_run(keys, guesses)
            if plain_update and shape in SPLIT:
                (times["run, 2 ranks"],) = through_run(keys, {RARELY: times["API"] / 2}, 2)
            cells = (
                f"{1e9 * times[c] / math.prod(shape):.2f}" if c in times else "" for c in columns
            )
            print(f"| {title} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
