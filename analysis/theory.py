"""Plots the model's theory, which needs no simulation.

python analysis/theory.py [FIGURE.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from gmm_mpi.model import exact, ising, potential

SIGMA2, V_C = 0.2, 0.8411
figure, ((well, slope, curvature), (ranges, bounds, binder)) = plt.subplots(
    2, 3, figsize=(12, 7), layout="constrained"
)

phi = np.linspace(-1.4, 1.4, 401)
for v, label in [(0.25, "v = 0.25"), (SIGMA2**0.5, "v = σ"), (V_C, "v = $v_c$")]:
    (line,) = well.plot(phi, potential.potential(phi, SIGMA2, v), label=label)
    minima = potential.minima(SIGMA2, v)
    well.plot(minima, potential.potential(minima, SIGMA2, v), "o", color=line.get_color())
    slope.plot(phi, potential.slope(phi, SIGMA2, v), label=label)
    curvature.plot(phi, potential.curvature(phi, SIGMA2, v), label=label)
well.set(xlabel="φ", ylabel="V", title=f"Potential and its minima, σ² = {SIGMA2}")
slope.set(xlabel="φ", ylabel="V′", title="Slope")
curvature.set(xlabel="φ", ylabel="V″", title="Curvature")

distance = np.arange(1, 7)
for sigma2 in (0.02, 0.2, 1.0):
    coupling = ising.couplings((64, 64), sigma2, v=1.0)[distance, 0]
    ranges.semilogy(distance, coupling, "o-", label=f"σ² = {sigma2}")
ranges.set(xlabel="distance along an axis", ylabel="J/v² = G/σ⁴", title="Ising couplings in 2D")

widths = np.geomspace(1e-3, 2, 60)
for dim in (2, 3, 4):
    bounds.semilogx(widths, [ising.mean_field_bound(dim, s) for s in widths], label=f"d = {dim}")
bounds.semilogx(widths, np.sqrt(widths), "k:", label="bimodal above v = σ")
bounds.set(xlabel="σ²", ylabel="v", title="Mean-field lower bound on $v_c$")

vs = np.linspace(0.3, 1.3, 26)
for shape in [(2, 2), (2, 4), (4, 4)]:
    cumulant = [exact.moments(shape, SIGMA2, v)["binder"] for v in vs]
    binder.plot(vs, cumulant, label=f"{shape[0]} × {shape[1]}")
binder.set(xlabel="v", ylabel="U", title=f"Exact Binder cumulant, σ² = {SIGMA2}")

for axes in figure.axes:
    axes.legend(frameon=False)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "theory.png", dpi=130)
