"""Sort chains into models and sizes, and decide whether a model can be analysed at all."""

from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction
from itertools import groupby

from gmm_mpi.boxes import shape_text
from gmm_mpi.fss.jackknife import RESAMPLES
from gmm_mpi.fss.notation import with_error
from gmm_mpi.fss.results import ALWAYS, Estimate, ModelResult
from gmm_mpi.fss.scaling import default, paper
from gmm_mpi.fss.statistics.averages import PointAverages, average
from gmm_mpi.fss.statistics.loading import group_by_point
from gmm_mpi.model.action import Model
from gmm_mpi.store import StoredChain
from gmm_mpi.study.settings import Settings

FEWEST_BLOCKS = 10  # for a point's error to be good enough as a fit's weight


def analyze_chains(
    chains: Iterable[StoredChain], method: str, settings: Settings
) -> list[ModelResult]:
    def model_of(group: list[StoredChain]) -> Model:
        return group[0].spec.point.model.without_paths()

    results = []
    for model, found in groupby(group_by_point(chains), model_of):
        groups = list(found)
        if method == "paper":
            count = RESAMPLES if model.is_random else min(max(map(len, groups)), RESAMPLES)
            points = [average(group, reweight=False, chain_resamples=count) for group in groups]
        else:
            points = [average(group) for group in groups]
        results.append(analyze_points(model, points, method, settings))
    return results


def analyze_points(
    model: Model, points: list[PointAverages], method: str, settings: Settings
) -> ModelResult:
    result = ModelResult(model, method, points)
    flaws = [(p, flaw) for p in points if (flaw := _flaw(p))]
    if flaws:
        point, flaw = flaws[-1][0].point, flaws[-1][1]
        flaw = f"at {shape_text(point.shape)}, v = {point.v:g}, {flaw}"
        result.notes.append(f"{len(flaws)} of {len(points)} points are left out; {flaw}.")
    sound = [p for p in points if not _flaw(p) and min(p.point.shape) >= settings.min_L]
    by_size = _similar_sizes(sound, result)
    result.shape = by_size[-1][0].point.shape if by_size else ()
    if method == "default":
        default.reweight(result, by_size)

    if reason := model.why_no_transition:
        result.withhold(reason)
    elif len(by_size) >= 2 and method == "paper":
        paper.estimate(result, by_size, settings)
    elif len(by_size) >= 2:
        default.estimate(result, settings)
    elif flaws:
        result.withhold(f"fewer than two sizes have sound data: {flaw}")
    elif by_size:
        length = min(by_size[0][0].point.shape)
        result.withhold(f"one size cannot show scaling: add L = {2 * length} and {4 * length}")
    else:
        result.withhold(f"no size reaches min_L = {settings.min_L}: lower it")

    if result.estimates["v_c"].reason:
        for length, (place, _) in result.peaks.items():
            peak = Estimate(place)
            result.notes.append(
                f"χ of L = {length} peaks at v = {with_error(peak.value, peak.error)}."
            )
    result.estimates = {name: result.estimates[name] for name in (*ALWAYS, *result.estimates)}
    return result


def _flaw(p: PointAverages) -> str:
    if p.diagnostics.reason:
        return p.diagnostics.reason
    if p.point.model.is_random and p.realizations < FEWEST_BLOCKS:
        return f"{p.realizations} realizations are too few: raise `realizations` to 100 or more"
    if p.blocks < FEWEST_BLOCKS:
        return f"{p.blocks} blocks are too few: raise `steps`, or lower `block` in a new directory"
    return ""


def _similar_sizes(points: list[PointAverages], result: ModelResult) -> list[list[PointAverages]]:
    """Scaling compares lattices of one aspect ratio; the one with the most sizes is taken."""
    families = defaultdict(list)
    for shape, group in groupby(points, lambda p: p.point.shape):
        families[tuple(Fraction(n, min(shape)) for n in shape)].append(list(group))
    chosen = max(families.values(), key=len, default=[])
    others = [size for family in families.values() if family is not chosen for size in family]
    if others:
        shapes = ", ".join(shape_text(size[0].point.shape) for size in others)
        result.notes.append(f"Shapes {shapes} have other aspect ratios, and are left out.")
    return chosen
