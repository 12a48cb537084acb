"""See which parameter a study varies, and analyse against that."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import median

from gmm_mpi.fss.parameters import Parameter, parameters_of
from gmm_mpi.fss.results import ModelResult, Scan
from gmm_mpi.fss.scaling import interpolation, isotherm
from gmm_mpi.fss.scaling.selection import by_size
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
    """Each family is compared by its estimates. If it has more members than they have couplings,
    it is also scanned at each v that they share, and those scans stand for its members."""
    scans: list[Scan] = []
    for parameter, members in families(results):
        model = max((x.model for x in members), key=lambda model: len(model.terms))
        couplings = [{p.point.v for p in member.points} for member in members]
        counts = Counter(v for own in couplings for v in own)
        shared = {v for v, count in counts.items() if count > max(1, len(members) / 2)}
        is_varied = len(members) > median(map(len, couplings)) and members[0].method == "default"
        if not is_varied or all(member.is_in_scans for member in members):
            shared = set()
        first = len(scans)
        for v in sorted(shared):
            points = [p for member in members for p in member.points if p.point.v == v]
            scans.append(Scan(model, members[0].method, points, parameter, v=v))
            _analyze(scans[-1], members, settings)
        for member, own in zip(members, couplings, strict=True):
            member.is_in_scans |= own <= shared
        if shared:
            scans[first].members = members
        elif (scan := Scan(model, members[0].method, [], parameter, members=members)).compared():
            scans.append(scan)
    return scans


def _analyze(scan: Scan, members: list[ModelResult], settings: Settings) -> None:
    scan.points.sort(key=lambda p: (p.point.sites, p.point.shape))
    sizes, axis = by_size(scan, settings), scan.axis
    hindrances = [p.point.model.why_no_transition for p in scan.points if axis.of(p.point)]
    if axis.is_uniform_field:
        clean = next((x for x in members if not axis.value_in(x.model)), members[0])
        isotherm.estimate(scan, [p for size in sizes for p in size], clean.critical, settings)
    elif axis.kind == "defect":
        return  # it does not move the bulk's transition
    elif reason := next(filter(None, hindrances), ""):
        scan.withhold(reason)
    else:
        interpolation.estimate(scan, sizes, settings)
