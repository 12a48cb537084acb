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

if len(sys.argv) != 2:
    sys.exit(__doc__)
store = gmm_mpi.load(sys.argv[1])
SETTINGS = {
    "min_L": 0,
    "crossing_window": [0.8400, 0.8416],
    "crossing_degree": 4,
    "magnetization_window": None,  # that of the crossing
    "magnetization_degree": 4,
    "slope_window": [0.8200, 0.8420],
    "slope_degree": 6,
    "peak_fraction": 0.7,
    "peak_degree": 4,
} | store.study.get("analysis", {})


class NoFit(Exception):
    """The reason why a model's data do not support the fits."""


def moments(chains):
    """For each shape and coupling: every chain's ⟨|M|⟩, ⟨M²⟩ and ⟨M⁴⟩."""
    by_shape = defaultdict(lambda: defaultdict(list))
    for chain in chains:
        point = chain.spec.point
        if chain.block or point.model.is_random:
            raise NoFit("this script needs raw series of a model without disorder")
        m = abs(chain.series(["phi"])["phi"]) / point.sites
        by_shape[point.shape][point.v].append([np.mean(m**n) for n in (1, 2, 4)])
    if len({tuple(np.divide(shape, shape[0])) for shape in by_shape}) > 1:
        raise NoFit("the lattices differ in their aspect ratio")
    return dict(sorted(by_shape.items()))


def curves(by_v, sites, left_out):
    """v, |M|, χ and U of one size, without one of the chains."""
    v = np.array(sorted(by_v))
    m1, m2, m4 = np.transpose([np.delete(by_v[x], left_out, axis=0).mean(axis=0) for x in v])
    return v, m1, sites * (m2 - m1**2), 1 - m4 / (3 * m2**2)


def fitted(name, v, y, window=None):
    low, high = window or SETTINGS[f"{name}_window"] or SETTINGS["crossing_window"]
    inside = (low - 1e-12 <= v) & (v <= high + 1e-12)
    if inside.sum() <= SETTINGS[f"{name}_degree"]:
        raise NoFit(f"{name}_degree needs more than the {inside.sum()} couplings in {low}..{high}")
    return Polynomial.fit(v[inside], y[inside], SETTINGS[f"{name}_degree"])


def highest(name, curve, window):
    grid = np.linspace(*window, 10_001)
    best = grid[curve(grid).argmax()]
    if best in window:
        raise NoFit(f"the {name} lies outside {window[0]:g}..{window[1]:g}")
    return best


def estimates(by_shape, left_out):
    data = [curves(by_v, np.prod(shape), left_out) for shape, by_v in by_shape.items()]

    # 1. v_c is where the polynomials through U lie closest together.
    binders, window = [fitted("crossing", v, u) for v, _, _, u in data], SETTINGS["crossing_window"]
    if np.prod(binders[0](np.array(window)) - binders[-1](np.array(window))) > 0:
        raise NoFit("the smallest and the largest size do not cross in crossing_window")
    v_c = highest("crossing", lambda x: -np.var([u(x) for u in binders], axis=0), window)

    rows = []
    for v, m, chi, u in data:
        # 2. The height and place of the peak of χ.
        count = max(SETTINGS["peak_degree"] + 1, sum(chi >= SETTINGS["peak_fraction"] * chi.max()))
        top = v[np.argsort(-chi)[:count]]
        peak = fitted("peak", v, chi, around := (top.min(), top.max()))
        place = highest("peak of χ", peak, around)
        # 3. |M| at v_c, and the slope of U there, from a wider window.
        magnetization, slope = fitted("magnetization", v, m), fitted("slope", v, u).deriv()
        if not all(f.domain[0] <= v_c <= f.domain[1] for f in (magnetization, slope)):
            raise NoFit("v_c lies outside the couplings of magnetization_window or slope_window")
        rows.append([peak(place), magnetization(v_c), slope(v_c), v_c - place])

    # 4. Straight lines in log-log.
    lengths = [min(shape) for shape in by_shape]
    gamma, beta, y, y_peak = np.polyfit(np.log(lengths), np.log(np.abs(rows)), 1)[0]
    return v_c, gamma, -beta, y, -y_peak, gamma - 2 * beta


def report(model, chains):
    if model.why_no_transition:
        raise NoFit(model.why_no_transition)
    if not model.potential.has_signs:
        raise NoFit("this script is for the paper's two wells")
    by_shape = moments(chains)
    count = min(len(found) for by_v in by_shape.values() for found in by_v.values())
    if count < 2 or len(by_shape) < 2:
        raise NoFit("it takes two sizes or more, and two chains or more at each point")
    # The errors come from leaving out one chain of every point, and doing it all again.
    values = estimates(by_shape, [])
    errors = np.sqrt(count - 1) * np.std([estimates(by_shape, [i]) for i in range(count)], axis=0)
    names = ("v_c", "γ/ν", "β/ν", "1/ν", "1/ν from the peak", "2β/ν + γ/ν")
    for name, value, error in zip(names, values, errors, strict=True):
        print(f"  {name:18} {with_error(value, error)}")


by_model = defaultdict(list)
for chain in store.chains:
    if chain.rows and not chain.pilot and min(chain.spec.point.shape) >= SETTINGS["min_L"]:
        by_model[chain.spec.point.model].append(chain)
for model, chains in by_model.items():
    print(describe(model))
    try:
        report(model, chains)
    except NoFit as reason:
        print(f"  No fit: {reason}.")
