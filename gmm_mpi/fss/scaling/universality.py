"""What is known beforehand: the Ising class's values, and its corrections to scaling."""

from gmm_mpi.model.action import Model

# 2D: exact, and Salas and Sokal. 3D: the conformal bootstrap; Ferrenberg, Xu and Landau;
# Hasenbusch. 4D: mean field. These serve for comparison only; no fit sees them.
EXPONENTS = {2: (7 / 4, 1 / 8, 1.0), 3: (1.963702, 0.518149, 1.587375), 4: (2.0, 1.0, 2.0)}
RATIOS = {
    2: {"binder_star": 0.610692, "xi_over_L_star": 0.9050488},
    3: {"binder_star": 0.46547, "xi_over_L_star": 0.643},
}
# The correction exponents that the fits fix, and then vary. In 4D, 0.5 stands in for logarithms.
OMEGAS = {2: 1.75, 3: 0.83, 4: 0.5}
LATTICE_OMEGA, SURFACE_OMEGA, DISORDER_OMEGA = 2.0, 1.0, 0.4


def correction_exponents(model: Model, leading: float | None) -> tuple[float, ...]:
    """Ascending. `leading` is the user's, and replaces all but the lattice's own."""
    omegas = {OMEGAS[model.dim]}
    if model.is_random:
        omegas.add(DISORDER_OMEGA)
    if not model.is_homogeneous:
        omegas.add(SURFACE_OMEGA)
    return tuple(sorted({LATTICE_OMEGA, *([leading] if leading else omegas)}))


def reference_values(model: Model, shape: tuple[int, ...]) -> dict[str, float]:
    """The clean Ising class's values. U* and ξ/L* hold for periodic squares and cubes alone."""
    if model.dim not in EXPONENTS or model.has_random_field:  # which is another class
        return {}
    gamma, beta, y = EXPONENTS[model.dim]
    values = {"gamma_over_nu": gamma, "beta_over_nu": beta, "one_over_nu": y, "nu": 1 / y}
    values |= {"eta": 2 - gamma, "hyperscaling": model.dim, "one_over_nu_from_peak": y}
    if model.dim == 2:
        values |= {f"surface{axis}_exponent": 0.5 for axis in range(2)}
    if model.is_homogeneous and set(model.boundary) == {"periodic"} and len(set(shape)) == 1:
        values |= RATIOS.get(model.dim, {})
    return values
