"""What may be asked for, and where a study starts from."""

import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gmm_mpi.campaign.growth import HEADING
from gmm_mpi.errors import BadInput
from gmm_mpi.measurements import layers
from gmm_mpi.model.classes import why_no_exponents
from gmm_mpi.spec import Point
from gmm_mpi.store.lease import WHOLE, Shard
from gmm_mpi.store.manifest import GROWN
from gmm_mpi.study import Study
from gmm_mpi.study.conversion import spelling
from gmm_mpi.study.settings import Settings

NAMES = ("v_c", "gamma_over_nu", "beta_over_nu", "one_over_nu", "nu", "eta", "hyperscaling")
JOINT_NAMES = ("omega", "sigma2_star", "binder_fixed")
FIRST_STEPS, FIRST_STEPS_WITH_DISORDER = 5000, 500
FIRST_REALIZATIONS = 40
FIRST_ROWS = 16  # of a chain, at least


def names_at(point: Point, settings: Settings) -> list[str]:
    """The estimates that grow sharper with more data near v_c."""
    from gmm_mpi.fss.scaling import universality  # one rank alone loads the analysis

    model, names = point.model, [*NAMES]
    if not (settings.known_class and universality.known_ratios(model, point.shape)):
        names += ["binder_star"] + ["xi_over_L_star"] * ("periodic" in model.boundary)
    names += ["gamma_bar_over_nu"] * model.has_random_field
    own = [x.name for x in layers(point) if x.name.startswith(point.measure)]
    own += [f"{x}_profile" for x in universality.pinning(model) if "radial" in point.measure]
    return names + [f"{x}_exponent" for x in own]


def checked_targets(
    given: Mapping[str, Any], study: Study, directory: Path, shard: Shard
) -> dict[str, float]:
    if not isinstance(given, Mapping):
        raise BadInput('until takes names and errors, such as {"v_c": 1e-4}')
    if not given:
        return {}
    if shard != WHOLE:
        raise BadInput("--until decides from all the chains, and so takes one job: drop --shard")
    points = [sampling.point for sampling in study.samplings + study.searches]
    for model in {point.model for point in points}:
        if reason := model.why_no_transition:
            raise BadInput(f"--until needs a transition in every model, and {reason}")
        if reason := why_no_exponents(model):
            raise BadInput(f"--until needs a critical point in every model, and {reason}")
        if any(term.kind == "file" for term in model.terms):
            raise BadInput("--until needs several sizes, and a file term has one")
    if (path := directory / GROWN).exists() and not path.read_bytes().startswith(HEADING.encode()):
        raise BadInput(f"--until would replace {path}, which it did not write: move that away")
    offered = [names_at(point, study.settings) for point in points]
    known = [name for name in offered[0] if all(name in names for names in offered)]
    targets = {}
    for name, error in given.items():
        try:
            targets[_offered(name, known)] = _positive(error)
        except BadInput as problem:
            raise BadInput(f"--until {name}={error}: {problem}") from None
    return targets


def _offered(name: str, known: list[str]) -> str:
    if name in JOINT_NAMES:
        raise BadInput("estimates of --joint cannot be asked for")
    if name in ("binder_star", "xi_over_L_star") and "binder_star" not in known:
        raise BadInput("known_class holds it at its known value")
    return spelling(name, known, "estimate")


def _positive(error: Any) -> float:
    with suppress(TypeError, ValueError):
        if 0 < float(error) < math.inf:
            return float(error)
    raise BadInput("the error must be a positive number, such as 2e-4")


def first_study(study: Study) -> Study:
    """Where it gives no steps or realizations, a short first look is enough to plan from."""
    samplings = study.samplings + study.searches
    random = [sampling.point.model.is_random for sampling in samplings]
    rows = (max(FIRST_ROWS * s.point.measure_every * s.block, s.snapshot_every) for s in samplings)
    every = max(sampling.point.measure_every for sampling in samplings)
    steps = max(every * (FIRST_STEPS_WITH_DISORDER if all(random) else FIRST_STEPS), *rows)
    first = {"steps": steps} | ({"realizations": FIRST_REALIZATIONS} if any(random) else {})
    return Study.from_dict(first | study.to_dict())
