"""The names of the series that every chain records. All are sums over the lattice."""

from gmm_mpi.spec import Point

SUMS = (
    "phi",  # Σ φ
    "z",  # Σ z, an integer
    "phi2",  # Σ φ²
    "z_phi",  # Σ zφ
    "z_force",  # Σ z (Kφ + rφ − h)
    "z_stiffness",  # z·(K + r)z
    "z_links",  # Σ ±z_x z_y over links, an integer
    "z_flips",  # changes of z by local updates within the measured step, an integer
)
# Σ W² and Σ W⁴ over the clusters of the step's last update, with W = Σ_C z.
CLUSTER_SUMS = ("cluster_z2", "cluster_z4")


def mode_names(axis: int) -> tuple[str, ...]:
    """Σ φ cos k(x + ½) and its kin, with k = 2π/L on a periodic axis and π/L on any other."""
    return tuple(f"{field}_{wave}_{axis}" for field in ("phi", "z") for wave in ("cos", "sin"))


def has_cluster_sums(point: Point) -> bool:
    """They estimate moments only if flips are fair and nothing moves φ before it is measured."""
    return point.update[-1].kind == "cluster" and not point.model.linear


def standard_names(point: Point) -> tuple[str, ...]:
    modes = tuple(name for axis in range(point.model.dim) for name in mode_names(axis))
    return SUMS + modes + (CLUSTER_SUMS if has_cluster_sums(point) else ())
