"""Fits a Gaussian mixture to your own V(φ), and prints a study that samples it rejection-free.

python analysis/fit_potential.py [--wells 16] [--beta 0.3751] [--lambda 1.1] > study.toml

Edit `potential`. The action is ½ Σ_links (φ_x − φ_y)² + Σ V(φ_x), and is yours at v = 1. As it
stands it is lattice φ⁴, −β Σ_links ψ_x ψ_y + Σ [ψ² + λ(ψ² − 1)²], with φ = √β ψ.
"""

import argparse
import sys

import numpy as np
from scipy.optimize import least_squares, nnls
from scipy.special import logsumexp, softmax

from gmm_mpi.model.wells import MAX_WELLS
from gmm_mpi.study.writing import as_toml

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument(
    "--wells", type=int, default=16, choices=range(1, MAX_WELLS + 1), metavar=f"1..{MAX_WELLS}"
)
parser.add_argument("--beta", type=float, default=0.3751)
parser.add_argument("--lambda", type=float, default=1.1, dest="quartic")
options = parser.parse_args()
if not options.beta > 0:
    parser.error("--beta must be positive")

DIM = 3
SEARCHED = 20.0  # the largest |φ| that is looked at
DEPTH = 16.0  # the fit covers all φ at which V lies less than this above its minimum
POOR = 0.05  # the largest error that is accepted


def potential(phi):
    """Of a NumPy array."""
    psi2 = phi**2 / options.beta
    return psi2 + options.quartic * (psi2 - 1) ** 2 - DIM * phi**2


def mixture(phi, centres, logs, sigma2):
    return -logsumexp(logs - (phi[:, None] - centres) ** 2 / (2 * sigma2), axis=1)


def fitted(phi, wanted, count):
    """Centres, ln of the weights, and σ². An even V gets even wells."""
    is_even = np.allclose(wanted, wanted[::-1], rtol=0, atol=1e-9) and np.isclose(phi[0], -phi[-1])
    half = count // 2 if is_even else 0

    def wells(parameters):
        centres, logs = parameters[1:].reshape(2, -1)
        if is_even:  # the second half mirrors the first, and a middle well stays at 0
            centres = np.r_[centres[:half], [0.0] * (count % 2), -centres[:half][::-1]]
            logs = np.r_[logs, logs[:half][::-1]]
        return centres, logs, np.exp(parameters[0])

    def fit_from(depth, width):
        """Evenly spaced wells over the φ within that depth, with their best weights."""
        likely = phi[wanted < depth]
        centres = np.linspace(likely[0], likely[-1], count)
        sigma2 = (width * np.ptp(likely) / max(count - 1, 1)) ** 2
        shapes = np.exp(-((phi[:, None] - centres) ** 2) / (2 * sigma2) + wanted[:, None] / 2)
        weights = nnls(shapes, np.exp(-wanted / 2), maxiter=10_000)[0]
        logs = np.log(weights + 1e-6 * weights.max())
        first = np.r_[np.log(sigma2), centres[: count - half], logs[: count - half]]
        # Outside the fitted range a well would do harm unseen.
        counts, widest = (1, count - half, count - half), 2 * np.log(np.ptp(phi))
        limits = np.repeat([[widest - 16, phi[0], -40], [widest, phi[-1], 40]], counts, axis=1)
        return least_squares(residuals, np.clip(first, *limits), bounds=limits, max_nfev=300)

    def residuals(parameters):
        return np.exp(-wanted / 2) * (mixture(phi, *wells(parameters)) - wanted)

    tries = (fit_from(depth, width) for depth in (2, 4, 8) for width in (0.5, 0.8))
    best = min(tries, key=lambda fit: fit.cost)
    return wells(best.x)


wide = np.linspace(-SEARCHED, SEARCHED, 100_001)
heights = potential(wide)
heights = heights - (lowest := heights.min())
covered = wide[heights < DEPTH]
if not 0 < abs(covered).max(initial=0) < SEARCHED:
    sys.exit(f"V must be finite, and rise by {DEPTH:g} before |φ| = {SEARCHED:g}")
phi = np.linspace(covered[0], covered[-1], 301)
centres, logs, sigma2 = fitted(phi, potential(phi) - lowest, options.wells)

found, probability = mixture(wide, centres, logs, sigma2), softmax(-heights)
error = found - heights - probability @ (found - heights)  # a constant in V changes nothing
rms, worst = np.sqrt(probability @ error**2), abs(error[heights < 8]).max()
misplaced = abs(softmax(-found) - probability).sum() / 2
if max(rms, misplaced) > POOR:
    sys.exit(f"{options.wells} wells miss V by {max(rms, misplaced):.2g}: take more")
print(f"# The fit's V differs from yours by {rms:.1e}, as a root mean square under exp(−V),")
print(f"# and by at most {worst:.1e} where yours lies within 8 of its minimum.")
print(f"# It misplaces {misplaced:.1e} of that probability.")
centres, same = np.unique(centres.round(9), return_inverse=True)  # wells may have met
weights = np.bincount(same, softmax(logs))
table = {"kind": "mixture", "centres": centres.tolist(), "weights": weights.tolist()}
study = {"dim": DIM, "L": [8, 12, 16, 24], "sigma2": float(sigma2), "v": 1.0, "potential": table}
print(as_toml(study), end="")
