"""What a chain takes on a GPU, and which chains a GPU refuses."""

from gmm_mpi.cpu import estimates
from gmm_mpi.errors import BadInput
from gmm_mpi.gpu.layout import Layout
from gmm_mpi.spec import Point

# Assumed for planning, until a run has timed its own chains:
CORES = 90  # that a full GPU is worth
STEP_SECONDS = 3e-5  # of a step's launches, however few the sites
MOST_SITES = 2**31  # with padding; their numbers have 32 bits
USABLE = 0.9  # of the free memory; code, records and copies take the rest


def seconds_per_step(point: Point) -> float:
    """If the chain has company enough to fill the GPU."""
    return estimates.seconds_per_step(point, 1) / CORES


def require_room(point: Point, free_bytes: float) -> None:
    if point.precision != "float32":
        raise BadInput("a GPU runs float32 alone, and a point is in float64: use --device cpu")
    layout = Layout(point)
    needed, usable = layout.nbytes(), USABLE * free_bytes
    if 2 * layout.span > MOST_SITES or needed > usable:
        raise BadInput(
            f"a lattice of shape {list(point.shape)} does not fit on a GPU: it needs "
            f"{needed / 1e9:.3g} GB, and a chain may take {usable / 1e9:.3g} GB and 2^31 sites. "
            "Split it over CPU ranks, with --device cpu."
        )
