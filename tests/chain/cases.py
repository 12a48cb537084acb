"""Chains and fields that the tests share."""

import itertools

import numpy as np

from gmm_mpi.model.action import Model, Term
from gmm_mpi.model.wells import TWO_WELLS, Potential, Well
from gmm_mpi.spec import ChainSpec, Point, Update

HEATBATH, REFLECT, GIBBS, CLUSTER = map(Update, ("heatbath", "reflect", "gibbs", "cluster"))
QUARTER, TRAJECTORY = Update("hamiltonian", angle=np.pi / 2), Update("hamiltonian", length=0.4)
EVERY_UPDATE = (HEATBATH, CLUSTER, TRAJECTORY, REFLECT, GIBBS, HEATBATH, QUARTER, CLUSTER)
BOUNDARIES = ("periodic", "antiperiodic", "open")
RANDOM_H = (Term("gaussian", 0.2), Term("constant", 0.05))
RANDOM_R = (Term("box", 0.5), Term("gaussian", 0.2))
NEAR_CRITICAL = {1: 1.3, 2: 0.84, 3: 0.69, 4: 0.62}
POTENTIALS = {
    "three wells": Potential("three-wells", 0.5),
    "3 Potts": Potential("potts", 3),
    "5 Potts": Potential("potts", 5),
    "6 clock": Potential("clock", 6),
    "O(2)": Potential("sphere", 2),
    "O(3)": Potential("sphere", 3),
    "O(4)": Potential("sphere", 4),
    "uneven": Potential(
        "mixture",
        listed=(
            Well((1.0, 0.2), 1.0, 0.8),
            Well((-1.0, 0.2), 1.0, 0.8),
            Well((0.0, -0.5), 2.0, 1.2),
            Well((0.0, -0.5), 0.3, 0.5),
        ),
    ),
}


def spec(
    shape,
    update=(HEATBATH, CLUSTER),
    boundary=("periodic",),
    sigma2=0.2,
    v=None,
    h=(),
    r=(),
    start="hot",
    seed=1,
    realization=0,
    potential=TWO_WELLS,
    **sampling,
):
    """`boundary` repeats over the axes."""
    boundary = tuple(itertools.islice(itertools.cycle(boundary), len(shape)))
    model = Model(sigma2, boundary, h, r, potential)
    point = Point(model, shape, v or NEAR_CRITICAL[len(shape)], update, **sampling)
    return ChainSpec(point, seed, realization, start=start)


def varied(shape, **options):
    """The clean model, and then each boundary on each axis, with and without disorder."""
    yield spec(shape, EVERY_UPDATE, **options)
    for turn, (h, r) in enumerate([(RANDOM_H, ()), ((), RANDOM_R), (RANDOM_H, RANDOM_R)]):
        yield spec(shape, EVERY_UPDATE, BOUNDARIES[turn:] + BOUNDARIES[:turn], h=h, r=r, **options)


def tilted(potential):
    """Terms of h on the first component and on the last."""
    return Term("gaussian", 0.2), Term("constant", 0.1, component=potential.components - 1)


def mixtures(shape, **options):
    """Each potential, by turns clean and with each boundary and kind of disorder."""
    for turn, potential in enumerate(POTENTIALS.values(), len(shape)):
        boundary = BOUNDARIES[turn % 3 :] + BOUNDARIES[: turn % 3]
        h, r = tilted(potential) * (turn % 2), RANDOM_R * (turn % 4 > 1)
        start = ("hot", "half")[turn % 2]
        yield spec(
            shape,
            EVERY_UPDATE,
            boundary,
            v=1.0,
            h=h,
            r=r,
            start=start,
            potential=potential,
            **options,
        )


def snake(shape):
    """A path that runs along every other row, turning at alternate ends."""
    on = np.zeros(shape, bool)
    on[1:-1:2, 1:-1] = on[2:-2:4, -2] = on[4:-2:4, 1] = True
    return on


def spiral(shape):
    on = np.zeros(shape, bool)
    for ring in range(1, min(shape) // 2 - 2, 2):
        on[ring, max(ring - 2, 1) : -ring] = on[ring:-ring, -ring - 1] = True
        on[-ring - 1, ring:-ring] = on[ring + 2 : -ring, ring] = True
    return on


def mazes(shape):
    """Fields so strong that like neighbours are always bonded."""
    for on in (snake(shape), snake(shape[::-1]).T, spiral(shape), spiral(shape)[::-1, ::-1]):
        yield np.where(on, 10.0, -10.0)
