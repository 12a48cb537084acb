"""See which parameter a study varies, and analyse against that."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from statistics import median

from gmm_mpi.fss.parameters import Parameter, parameters_of
from gmm_mpi.fss.results import ModelResult, Scan
from gmm_mpi.fss.scaling import interpolation, isotherm
from gmm_mpi.fss.scaling.selection import by_size
from gmm_mpi.model.action import Model
from gmm_mpi.study.settings import Settings


def families(results: list[ModelResult]) -> Iterator[tuple[Parameter, list[ModelResult]]]:
    """Models that differ in one parameter alone, in its order. The largest family is first."""
    found: dict[tuple[Parameter, str], list[ModelResult]] = defaultdict(list)
    for result in results:
        for parameter in parameters_of(result.model):
            found[parameter, parameter.rest_of(result.model)].append(result)
    by_model: dict = {result.model: result for result in results}
    for (parameter, _), members in found.items():
        if clean := by_model.get(parameter.without_field(members[0].model)):
            members.append(clean)
    for (parameter, _), members in sorted(found.items(), key=lambda item: -len(item[1])):
        if len(members) > 1:
            yield parameter, sorted(members, key=lambda x: parameter.value_in(x.model))


def find_scans(results: list[ModelResult], settings: Settings) -> list[Scan]:
    """Each family is compared by its estimates. If it is what the study varies, it is also scanned
    at each v that most of its members share."""
    scans: list[Scan] = []
    scanned: dict[ModelResult, int] = {}  # the size of the largest family that has done so
    for parameter, members in families(results):
        model = max((x.model for x in members), key=lambda model: len(model.terms))
        new = partial(Scan, model, members[0].method, axis=parameter)
        own: dict[float, Scan] = {}
        is_lesser = all(scanned.get(member, 0) > len(members) for member in members)
        for v in [] if is_lesser else _shared_couplings(parameter, members):
            own[v] = new([p for x in members for p in x.points if p.point.v == v], v=v)
            _analyze(own[v], members, settings)
        has_crossing = any(not scan.critical.reason for scan in own.values())
        for member in members:
            if all(p.point.v in own for p in member.points):
                scanned.setdefault(member, len(members))
                member.is_in_scans |= has_crossing or bool(member.critical.reason)
        first = next(iter(own.values()), new([]))
        first.members = members
        is_comparable = sum(not member.critical.reason for member in members) > 1
        scans += own.values() or ([first] if is_comparable else [])
    return scans


def _shared_couplings(parameter: Parameter, members: list[ModelResult]) -> list[float]:
    """None unless there are more members than they have couplings."""
    couplings = [{p.point.v for p in member.points} for member in members]
    fewest = 2 if parameter.is_uniform_field else 3  # two may as well be meant as two models
    is_varied = len(members) >= fewest and len(members) > median(map(len, couplings))
    if not is_varied or members[0].method != "default":
        return []
    counts = Counter(v for own in couplings for v in own)
    return sorted(v for v, count in counts.items() if 2 * count > len(members))


def _why_not_critical(model: Model, members: list[ModelResult]) -> str:
    """A scan cannot tell a transition's order, so listed wells need a member that can."""
    if model.potential.has_numbers and all(x.estimates["nu"].reason for x in members):
        return 'the transition is not known to be continuous: add one model with `v = "critical"`'
    return next(filter(None, (x.why_no_exponents for x in members)), "")


def _analyze(scan: Scan, members: list[ModelResult], settings: Settings) -> None:
    scan.points.sort(key=lambda p: (p.point.sites, p.point.shape))
    sizes, axis = by_size(scan, settings), scan.axis
    hindrances = [p.point.model.why_no_transition for p in scan.points if axis.of(p.point)]
    if reason := _why_not_critical(scan.model, members):
        scan.withhold(reason)
    elif axis.is_uniform_field:
        clean = next((x for x in members if not axis.value_in(x.model)), members[0])
        isotherm.estimate(scan, [p for size in sizes for p in size], clean.critical, settings)
    elif axis.kind == "defect":
        return  # it does not move the bulk's transition
    elif reason := next(filter(None, hindrances), ""):
        scan.withhold(reason)
    else:
        interpolation.estimate(scan, sizes, settings)
