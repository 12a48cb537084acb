"""Fits a Gaussian mixture to your own V(φ), and prints a study that samples it rejection-free.

python analysis/fit_potential.py [WELLS [BETA [LAMBDA]]] > study.toml

Edit `potential`. The action is ½ Σ_links (φ_x − φ_y)² + Σ V(φ_x), and is yours at v = 1. As it
stands it is lattice φ⁴, −β Σ_links ψ_x ψ_y + Σ [ψ² + λ(ψ² − 1)²], with φ = √β ψ.
"""

import sys

import numpy as np
from scipy.optimize import least_squares, nnls
from scipy.special import logsumexp

from gmm_mpi.study.writing import as_toml

WELLS, BETA, LAMBDA = (*map(float, sys.argv[1:]), *(16, 0.3751, 1.1)[len(sys.argv) - 1 :])
DIM = 3
SEARCHED = 20.0  # the largest |φ| that is looked at
DEPTH = 16.0  # the fit covers all φ at which V lies less than this above its minimum


def potential(phi):
    psi2 = phi**2 / BETA
    return psi2 + LAMBDA * (psi2 - 1) ** 2 - DIM * phi**2


def fitted(phi, wanted, count):
    """Centres, ln of the weights, and σ²; and the mixture's V. An even V gets even wells."""
    is_even = np.allclose(wanted, wanted[::-1], rtol=0, atol=1e-9) and np.isclose(phi[0], -phi[-1])
    half = count // 2 if is_even else 0

    def wells(parameters):
        centres, logs = parameters[1:].reshape(2, -1)
        if is_even:  # the second half mirrors the first, and a middle well stays at 0
            centres = np.r_[centres[:half], [0.0] * (count % 2), -centres[:half][::-1]]
            logs = np.r_[logs, logs[:half][::-1]]
        return centres, logs, np.exp(parameters[0])

    def mixture(parameters):
        centres, logs, sigma2 = wells(parameters)
        return -logsumexp(logs - (phi[:, None] - centres) ** 2 / (2 * sigma2), axis=1)

    def fit_from(depth, width):
        """Evenly spaced wells over the φ within that depth, with their best weights."""
        likely = phi[wanted < depth]
        centres = np.linspace(likely[0], likely[-1], count)
        sigma2 = (width * np.ptp(likely) / max(count - 1, 1)) ** 2
        shapes = np.exp(-((phi[:, None] - centres) ** 2) / (2 * sigma2) + wanted[:, None] / 2)
        weights = nnls(shapes, np.exp(-wanted / 2), maxiter=10_000)[0]
        logs = np.log(weights + 1e-6 * weights.max())
        first = np.r_[np.log(sigma2), centres[: count - half], logs[: count - half]]
        return least_squares(residuals, first, method="lm", max_nfev=3000)

    def residuals(parameters):
        return np.exp(-wanted / 2) * (mixture(parameters) - wanted)

    tries = (fit_from(depth, width) for depth in (2, 4, 8) for width in (0.5, 0.8))
    best = min(tries, key=lambda fit: fit.cost)
    return *wells(best.x), mixture(best.x)


wide = np.linspace(-SEARCHED, SEARCHED, 400_001)
covered = wide[potential(wide) - potential(wide).min() < DEPTH]
if max(abs(covered)) == SEARCHED or not 1 <= WELLS <= 64:
    sys.exit(f"V must rise by {DEPTH:g} before |φ| = {SEARCHED:g}, and there are 1 to 64 wells")
phi = np.linspace(covered[0], covered[-1], 301)
wanted = potential(phi) - potential(phi).min()
centres, logs, sigma2, found = fitted(phi, wanted, int(WELLS))

probability = np.exp(-wanted) / np.exp(-wanted).sum()
error = found - wanted - probability @ (found - wanted)  # a constant in V changes nothing
rms, worst = np.sqrt(probability @ error**2), abs(error[wanted < 8]).max()
print(f"# The fit's V differs from yours by {rms:.1e}, as a root mean square under exp(−V),")
print(f"# and by at most {worst:.1e} where yours lies within 8 of its minimum.")
weights = np.exp(logs - logs.max())
kept = weights > 1e-12
table = {"kind": "mixture", "centres": centres[kept].tolist(), "weights": weights[kept].tolist()}
study = {"dim": DIM, "L": [8, 12, 16, 24], "sigma2": float(sigma2), "v": 1.0, "potential": table}
print(as_toml(study), end="")
