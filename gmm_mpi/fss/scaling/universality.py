"""What is known beforehand: the values of a model's class, and its corrections to scaling."""

import math

from gmm_mpi.model.action import Model, Term
from gmm_mpi.model.classes import ISING, expected_class

# Of the Ising class. 2D: Salas and Sokal. 3D: Ferrenberg, Xu and Landau; Hasenbusch. No fit sees
# them, unless the setting known_class asks for it.
RATIOS = {
    2: {"binder_star": 0.610692, "xi_over_L_star": 0.9050488},
    3: {"binder_star": 0.46547, "xi_over_L_star": 0.6431},
}
RATIO_ERRORS = {2: {"binder": 2e-6, "xi_over_L": 1e-7}, 3: {"binder": 3e-5, "xi_over_L": 1e-4}}
# The correction exponents that the fits fix, and then vary, beside that of the class.
UNKNOWN_OMEGAS = {2: 0.8, 3: 0.8, 4: 0.5}  # in its place
LATTICE_OMEGA, SURFACE_OMEGA, DISORDER_OMEGA = 2.0, 1.0, 0.4
PINNING_OMEGA = 0.55  # of a line in 3D
COUPLINGS = {2: 14.697, 3: 23.6}  # g_R*
LOCAL_DYNAMICS = {2: 2.17, 3: 2.02}  # z of the heat-bath


def leading_omega(model: Model) -> float:
    return expected_class(model).omega or UNKNOWN_OMEGAS[model.dim]


def is_ising(model: Model) -> bool:
    """Whether its ratios and amplitudes are that class's too, as well as its exponents."""
    return model.potential.components == 1 and expected_class(model) == ISING.get(model.dim)


def correction_scale(sigma2: float) -> float:
    """A generous guess at the size below which corrections are of order one. It grows with the
    range σ of the effective Ising couplings, and then as the crossover from mean field does."""
    return max(2 + 4 * math.sqrt(sigma2), 10 * sigma2)


def pinning(model: Model) -> dict[str, Term]:
    """The defects of h, by their names. They are numbered before those of r."""
    own = [term for term in model.linear if term.kind == "defect"]
    return {f"defect{i}": term for i, term in enumerate(own) if term.strength}


def correction_exponents(model: Model, leading: float | None) -> tuple[float, ...]:
    """Ascending. `leading` is the user's, and replaces all but the lattice's own."""
    omegas = {leading_omega(model)}
    if model.is_random:
        omegas.add(DISORDER_OMEGA)
    if not model.is_homogeneous:
        omegas.add(SURFACE_OMEGA)
    if model.dim == 3 and any(term.at.count(None) == 1 for term in pinning(model).values()):
        omegas.add(PINNING_OMEGA)
    return tuple(sorted({LATTICE_OMEGA, *([leading] if leading else omegas)}))


def reference_values(model: Model, shape: tuple[int, ...]) -> dict[str, float]:
    """Those of the clean model's class. U* and ξ/L* hold for periodic squares and cubes alone."""
    known = expected_class(model)
    if not known.one_over_nu or model.has_random_field:  # which is another class
        return {}
    gamma, beta, y = 2 - known.eta, (model.dim - 2 + known.eta) / 2, known.one_over_nu
    values = {"gamma_over_nu": gamma, "beta_over_nu": beta, "one_over_nu": y, "nu": 1 / y}
    values |= {"eta": 2 - gamma, "hyperscaling": model.dim, "one_over_nu_from_peak": y}
    values |= {"delta": (model.dim - beta) / beta, "one_over_delta": beta / (model.dim - beta)}
    if not is_ising(model):
        return values
    for name, term in pinning(model).items():  # a lone site only polarises its surroundings
        values[f"{name}_profile_exponent"] = beta if None in term.at else 2 * beta
    if model.dim == 3:
        values["omega"] = 0.8297
    if model.dim in COUPLINGS:
        values |= {"g_r_star": COUPLINGS[model.dim], "z_heatbath": LOCAL_DYNAMICS[model.dim]}
    if model.dim == 2 and model.is_symmetric and not model.defects:
        values |= {f"surface{axis}_exponent": 0.5 for axis in range(2)}
    if model.is_homogeneous and model.is_periodic and len(set(shape)) == 1:
        values |= RATIOS.get(model.dim, {})
    return values


def known_ratios(model: Model, shape: tuple[int, ...]) -> dict[str, float]:
    """Empty unless they are certain: disorder may change the class."""
    values = {} if model.is_random else reference_values(model, shape)
    return {n.removesuffix("_star"): values[n] for n in RATIOS.get(model.dim, ()) if n in values}
