"""The default step of each potential, beside that of two wells and beside plain C.

    python benchmarks/mixtures.py speed [DIM L]    nanoseconds a site, in one race
    python benchmarks/mixtures.py tau              τ of |M|² for the spheres in 3D, at v_c

Needs a quiet machine and a C compiler.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from gmm_mpi import Chain, Study
from gmm_mpi.bench.timing import build_baseline, chain_timer, race
from gmm_mpi.fss.statistics.autocorrelation import autocorrelation

SIGMA2 = 0.2
LINE = {"kind": "mixture", "centres": [-1.2, -0.8, -0.4, 0.4, 0.8, 1.2]}
# The table in a study; the baseline's words for it; and v near the transition in 2D and in 3D.
CASES = {
    "three wells": ({"kind": "three-wells", "weight": 0.5}, "three 0.5", 1.05, 0.79),
    "6 wells on a line": (LINE, "", 1.1, 0.85),
    "those, of 3 widths": (LINE | {"widths": [0.8, 1, 1.2, 1.2, 1, 0.8]}, "", 1.1, 0.85),
    "3 Potts states": ({"kind": "potts", "states": 3}, "potts 3", 1.055, 0.84),
    "4 Potts states": ({"kind": "potts", "states": 4}, "potts 4", 1.2, 0.96),
    "5 Potts states": ({"kind": "potts", "states": 5}, "potts 5", 1.3, 1.05),
    "6 clock states": ({"kind": "clock", "states": 6}, "clock 6", 1.3, 0.94),
    "O(2)": ({"kind": "sphere", "components": 2}, "sphere 2", 1.3, 0.9365),
    "O(3)": ({"kind": "sphere", "components": 3}, "sphere 3", 1.6, 1.151),
    "O(4)": ({"kind": "sphere", "components": 4}, "sphere 4", 1.85, 1.329),
}
TWO_WELLS = (0.8411, 0.6602)
BINS = 40  # the baseline times whole multiples of so many steps


def baseline_timer(program, dim, extent, v, words):
    def timer(steps):
        command = [program, dim, extent, SIGMA2, v, max(steps, BINS), *words.split(), 1]
        nanoseconds = subprocess.check_output(list(map(str, command))).split()[0]
        return 1e-9 * float(nanoseconds) * extent**dim * steps

    return timer


def speed(dim=3, extent=32):
    print("| Potential | ns a site | measuring | over two wells | n + 1 | C | C over ours |")
    print("|---|" + "--:|" * 6)
    lattice = {"dim": dim, "L": extent, "sigma2": SIGMA2, "update": ["heatbath", "cluster"]}
    with tempfile.TemporaryDirectory() as folder:
        program = build_baseline(Path(__file__).with_name("mixture_baseline.c"), Path(folder))
        for name, (table, words, *couplings) in CASES.items():
            keys = lattice | {"potential": table, "v": couplings[dim - 2]}
            timers = {
                "ours": chain_timer(keys),
                "measuring": chain_timer(keys, measures=True),
                "two wells": chain_timer(lattice | {"v": TWO_WELLS[dim - 2]}),
            }
            if words:
                timers["C"] = baseline_timer(program, dim, extent, keys["v"], words)
            times = race(timers, 0.2)
            ours, measuring, two, *plain = (1e9 * times[key] / extent**dim for key in timers)
            n = Study(**keys).chain().point.model.potential.components
            cells = ours, measuring, ours / two, n + 1, *plain, *(x / ours for x in plain)
            print(f"| {name} |", " | ".join(f"{x:.3g}" for x in cells), "|", flush=True)


def tau():
    for name, (table, _, _, v) in CASES.items():
        for extent in (8, 16, 32) * (table["kind"] == "sphere"):
            chain = Chain(Study(dim=3, L=extent, sigma2=SIGMA2, v=v, potential=table).chain())
            chain.advance(1000)
            m2 = np.square(chain.sample(40_000)["phi"]).sum(axis=1)
            found = autocorrelation([m2 - m2.mean()])
            print(f"{name}, L = {extent}: {found.tau:.1f} ± {found.tau_error:.1f}", flush=True)


if __name__ == "__main__":
    {"speed": speed, "tau": tau}[sys.argv[1]](*map(int, sys.argv[2:]))
