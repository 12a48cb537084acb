import itertools

import numpy as np
import pytest
from scipy.special import ellipk

from gmm_mpi.errors import BadInput
from gmm_mpi.model import exact, ising, potential


@pytest.mark.parametrize(("sigma2", "v"), [(0.2, 0.3), (0.2, 0.84), (2.0, 1.5), (1e-4, 0.66)])
def test_potential_is_the_mixture_and_its_derivatives_agree(sigma2, v):
    phi, step = np.linspace(-1.5, 1.5, 30), 1e-5
    mixture = np.logaddexp(-((phi - v) ** 2) / (2 * sigma2), -((phi + v) ** 2) / (2 * sigma2))
    assert np.ptp(potential.potential(phi, sigma2, v) + mixture) < 1e-9
    for f, df in [(potential.potential, potential.slope), (potential.slope, potential.curvature)]:
        difference = (f(phi + step, sigma2, v) - f(phi - step, sigma2, v)) / (2 * step)
        np.testing.assert_allclose(df(phi, sigma2, v), difference, rtol=1e-5, atol=1e-6)
    minima = potential.minima(sigma2, v)
    assert len(minima) == 1 + potential.is_bimodal(sigma2, v) == 1 + (v * v > sigma2)
    np.testing.assert_allclose(potential.slope(minima, sigma2, v), 0, atol=1e-9)
    assert (potential.curvature(minima, sigma2, v) > 0).all()


def test_green_inverts_the_lattice_operator():
    kinetic, _ = exact.link_matrices((4, 6), ["periodic"] * 2)
    np.testing.assert_allclose(
        ising.green((4, 6), 0.3).ravel(), np.linalg.inv(kinetic + np.eye(24) / 0.3)[0]
    )


def test_couplings_tend_to_nearest_neighbours():
    coupling = ising.couplings((8, 8), 1e-5, 0.5)
    assert coupling[0, 1] == pytest.approx(0.25, rel=1e-3)
    assert coupling.sum() == pytest.approx(1.0, rel=1e-3)


@pytest.mark.parametrize("sigma2", [1e-3, 0.2, 1.0, 100.0])
def test_mean_field_bound_matches_the_elliptic_integral(sigma2):
    diagonal = 4 + 1 / sigma2
    at_origin = 2 / (np.pi * diagonal) * ellipk((4 / diagonal) ** 2)
    assert ising.mean_field_bound(2, sigma2) == pytest.approx(sigma2 / np.sqrt(sigma2 - at_origin))


def test_mean_field_bound_makes_the_couplings_sum_to_one():
    assert ising.couplings((24,) * 3, 0.2, ising.mean_field_bound(3, 0.2)).sum() == pytest.approx(1)


@pytest.mark.parametrize(("boundary", "seam"), [("periodic", 1), ("antiperiodic", -1), ("open", 0)])
def test_exact_moments_match_quadrature_of_the_action(boundary, seam):
    sigma2, v, h, r = 0.3, 0.7, (0.2, -0.5), (0.4, -1.0)
    a, b = np.meshgrid(*[np.linspace(-6, 6, 601)] * 2, indexing="ij")
    sums = {}
    for za, zb in itertools.product([1, -1], repeat=2):
        action = (a - b) ** 2 / 2 + abs(seam) * (b - seam * a) ** 2 / 2
        for phi, z, hx, rx in zip((a, b), (za, zb), h, r, strict=True):
            action += (phi - v * z) ** 2 / (2 * sigma2) - hx * phi + rx * phi**2 / 2
        m, k = (a + b) / 2, np.pi if seam == 1 else np.pi / 2
        values = {
            "norm": 1,
            "m": m,
            "abs_m": abs(m),
            "m4": m**4,
            "mz4": (za + zb) ** 4 / 16,
            "phi2": (a * a + b * b) / 2,
            "z_phi": (za * a + zb * b) / 2,
            "z_links": za * zb * (1 + seam) / 2,
            "action": action / 2,
            "phi_mode2_0": abs(a + b * np.exp(1j * k)) ** 2,
            "z_mode2_0": abs(za + zb * np.exp(1j * k)) ** 2,
        }
        for name, value in values.items():
            sums[name] = sums.get(name, 0) + (value * np.exp(-action)).sum()
    norm, found = sums.pop("norm"), exact.moments((2,), sigma2, v, h, r, [boundary])
    for name, total in sums.items():
        assert found[name] == pytest.approx(total / norm, abs=1e-4 if name == "abs_m" else 1e-9)


def test_exact_moments_reach_the_ising_ring():
    n, t = 18, np.tanh(0.8**2)
    expected = (t + t ** (n - 1)) / (1 + t**n)
    assert exact.moments((n,), 1e-6, 0.8)["z_links"] == pytest.approx(expected, rel=1e-4)


def test_exact_moments_refuse_what_they_cannot_sum():
    with pytest.raises(BadInput, match="sites"):
        exact.moments((8, 8), 0.2, 0.8)
    with pytest.raises(BadInput, match="unbounded"):
        exact.moments((2, 2), 0.2, 0.8, r=-6)
