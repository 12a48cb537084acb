"""The paper's four fits, step by step, from the raw series of a grid in v such as run/paper.toml.

    python analysis/paper_fits.py DIR

The study's [analysis] table may change the windows and degrees. `analyze --method paper` does the
same fits, and also judges each point and each fit.
"""

import sys
from collections import defaultdict

import numpy as np
from numpy.polynomial import Polynomial

import gmm_mpi
from gmm_mpi.fss.notation import describe, with_error

store = gmm_mpi.load(sys.argv[1])
SETTINGS = {
    "min_L": 0,
    "crossing_window": [0.8400, 0.8416],
    "crossing_degree": 4,
    "slope_window": [0.8200, 0.8420],
    "slope_degree": 6,
    "peak_fraction": 0.7,
} | store.study.get("analysis", {})

# For each model, size and coupling: every chain's ⟨|M|⟩, ⟨M²⟩ and ⟨M⁴⟩.
moments = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
for chain in store.chains:
    point = chain.spec.point
    if chain.block or point.model.is_random:
        sys.exit("This script needs raw series of models without disorder.")
    if chain.rows and not chain.pilot and point.shape[0] >= SETTINGS["min_L"]:
        m = abs(chain.series(["phi"])["phi"]) / point.sites
        moments[point.model][point.shape[0]][point.v].append([np.mean(m**n) for n in (1, 2, 4)])


def curves(by_v, sites, left_out):
    """v, |M|, χ and U of one size, without one of the chains."""
    v = np.array(sorted(by_v))
    m1, m2, m4 = np.transpose([np.delete(by_v[x], left_out, axis=0).mean(axis=0) for x in v])
    return v, m1, sites * (m2 - m1**2), 1 - m4 / (3 * m2**2)


def fitted(v, y, window, degree):
    inside = (window[0] - 1e-12 <= v) & (v <= window[1] + 1e-12)
    if inside.sum() <= degree:
        sys.exit(f"Degree {degree} needs more than the {inside.sum()} couplings in {window}.")
    return Polynomial.fit(v[inside], y[inside], degree)


def estimates(dim, by_size, left_out):
    data = {n: curves(by_v, n**dim, left_out) for n, by_v in sorted(by_size.items())}
    near = SETTINGS["crossing_window"], SETTINGS["crossing_degree"]
    wide = SETTINGS["slope_window"], SETTINGS["slope_degree"]

    # 1. v_c is where the polynomials through U lie closest together.
    grid = np.linspace(*near[0], 10_001)
    v_c = grid[np.argmin(np.var([fitted(v, u, *near)(grid) for v, _, _, u in data.values()], 0))]

    rows = []
    for v, m, chi, u in data.values():
        # 2. The height and place of the peak of χ, and |M| at v_c.
        top = v[np.argsort(-chi)[: max(5, sum(chi >= SETTINGS["peak_fraction"] * chi.max()))]]
        grid = np.linspace(top.min(), top.max(), 10_001)
        peak = fitted(v, chi, (top.min(), top.max()), 4)(grid)
        # 3. The slope of U at v_c, from a wider window.
        slope = fitted(v, u, *wide).deriv()(v_c)
        rows.append([peak.max(), fitted(v, m, *near)(v_c), slope, v_c - grid[peak.argmax()]])

    # 4. Straight lines in log-log.
    gamma, beta, y, y_peak = np.polyfit(np.log(list(data)), np.log(np.abs(rows)), 1)[0]
    return v_c, gamma, -beta, y, -y_peak, gamma - 2 * beta


for model, by_size in moments.items():
    chains = min(len(found) for by_v in by_size.values() for found in by_v.values())
    if chains < 2 or len(by_size) < 2:
        sys.exit("The fits need two sizes or more, and two chains or more at each point.")
    # The errors come from leaving out one chain of every point, and doing it all again.
    values = estimates(model.dim, by_size, [])
    again = [estimates(model.dim, by_size, [index]) for index in range(chains)]
    errors = np.sqrt(chains - 1) * np.std(again, axis=0)
    print(describe(model))
    names = ("v_c", "γ/ν", "β/ν", "1/ν", "1/ν from the peak", "2β/ν + γ/ν")
    for name, value, error in zip(names, values, errors, strict=True):
        print(f"  {name:18} {with_error(value, error)}")
