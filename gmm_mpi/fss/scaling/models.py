"""Sort chains into models, and analyse each as far as its data allow."""

from collections.abc import Iterable
from itertools import groupby

from gmm_mpi.fss.jackknife import RESAMPLES
from gmm_mpi.fss.notation import with_error
from gmm_mpi.fss.results import ALWAYS, Estimate, ModelResult
from gmm_mpi.fss.scaling import at_transition, coupling, default, order, paper
from gmm_mpi.fss.scaling.selection import by_size, why_too_few
from gmm_mpi.fss.statistics.averages import PointAverages, average
from gmm_mpi.fss.statistics.loading import group_by_point
from gmm_mpi.model.action import Model
from gmm_mpi.model.classes import why_no_exponents
from gmm_mpi.store import StoredChain
from gmm_mpi.study.settings import Settings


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
    result = ModelResult(model, method, points, min_L=settings.min_L)
    sizes = by_size(result, settings)
    if method == "default":
        default.reweight(result, sizes)
    _estimate(result, sizes, settings)
    if method == "default":
        if any(p.is_too_steep and p.source[0].block for p in points if p.means):
            result.notes.append(
                "Some block sums are too coarse in v to reweight: run without `block`."
            )
        at_transition.specific_heats(result)
        at_transition.distributions(result)
        coupling.estimate(result, settings.omega)

    if result.estimates["v_c"].reason:
        for length, (place, _) in result.peaks.items():
            peak = Estimate(place)
            result.notes.append(
                f"χ of L = {length} peaks at v = {with_error(peak.value, peak.error)}."
            )
    result.estimates = {name: result.estimates[name] for name in (*ALWAYS, *result.estimates)}
    return result


def _estimate(result: ModelResult, sizes: list[list[PointAverages]], settings: Settings) -> None:
    model, is_papers = result.model, result.method == "paper"
    if reason := model.why_no_transition:
        return result.withhold(reason)
    if is_papers and (model.potential.has_numbers or why_no_exponents(model)):
        return result.withhold(
            "the paper's method cannot tell a transition's order: use the default"
        )
    if not order.judge(result):
        return None
    if reason := why_too_few(result, sizes, settings):
        return result.withhold(reason)
    if is_papers:
        return paper.estimate(result, sizes, settings)
    default.estimate(result, settings)
    return order.confirm(result)
