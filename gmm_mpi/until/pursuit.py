"""One decision: analyse what has been run, and say what the targets call for next."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from gmm_mpi.campaign.capacity import free_disk
from gmm_mpi.campaign.costs import gigabytes
from gmm_mpi.campaign.critical import search
from gmm_mpi.campaign.growth import Growth
from gmm_mpi.campaign.progress import clock
from gmm_mpi.cpu.estimates import seconds_per_step
from gmm_mpi.errors import BadInput
from gmm_mpi.fss.notation import with_error
from gmm_mpi.fss.planning.plan import Plan, joined, plan
from gmm_mpi.fss.results import Estimate, ModelResult
from gmm_mpi.fss.scaling.models import analyze_chains
from gmm_mpi.gpu import worker_of
from gmm_mpi.spec import Point, digest
from gmm_mpi.store import Store
from gmm_mpi.store.manifest import GROWN
from gmm_mpi.study import Sampling, Study
from gmm_mpi.study.expansion import CRITICAL, merged
from gmm_mpi.study.writing import scan_of
from gmm_mpi.until.orders import Orders, rounds_of
from gmm_mpi.until.timing import seconds_here, seconds_left

# Without an estimate to plan from, a study may grow by this factor, or else to so many seconds.
BLIND_FACTOR, BLIND_SECONDS = 20, 20
ALLOWANCE = 1.25  # a plan may fall short, and is changed on the way
ROUGHNESS = 1.5  # the factor by which a forecast may be off
YEAR = 365 * 86400  # seconds; what would take longer on the job's ranks is out of reach


def next_growth(
    given: Study, store: Store, say: Callable[[str], None], ranks: int, device: str
) -> Growth:
    began, growth = time.thread_time(), Growth.of(store.manifest.provenance)
    study = growth.applied(given)
    samplings, unlisted = _as_run(study, store)
    if unlisted:  # their chains may differ in length, so a round evens them out first
        return _with(growth, unlisted)
    orders: list[Sampling] = []
    rescues: list[Sampling] = []
    plans, problem, disk = [], "", 0
    results = analyze_chains(store.chains, "default", study.settings)
    for result in results:
        where, own = f"{result.title}: " * (len(results) > 1), Orders(result, samplings)
        absent = Estimate(reason=result.critical.reason or "its signal is not clear")
        found = {name: result.estimates.get(name, absent) for name in growth.targets}
        if result.why_no_exponents and (
            "v_c" not in result.laws or growth.targets.keys() != {"v_c"}
        ):
            raise BadInput(f"--until cannot go on: {where}{result.why_no_exponents}")
        if lacking := next((name for name, x in found.items() if x.reason), None):
            problem = f"{where}no {lacking}: {found[lacking].reason}"
            has_searched = any(x.point.model == result.model for x in study.searches)
            if not (rescue := own.rescue(has_searched)):
                raise BadInput(f"--until cannot go on. There is {problem}")
            rescues += rescue
            continue
        missed = {name: x for name, x in growth.targets.items() if found[name].error > x}
        for name, x in found.items():
            goal = "to be brought to" if name in missed else "which meets"
            value = with_error(x.value, x.error)
            say(f"{where}{name} = {value}, {goal} ±{growth.targets[name]:g}.")
        if missed:
            plans.append(_plan(result, missed, where))
            orders += own.next_part(plans[-1])
            disk += own.disk_bytes(plans[-1])
    if plans:
        forecast = _forecast(plans, time.thread_time() - began, ranks, device)
        _require_room(disk, store.directory)
        say(forecast)
    if not orders + rescues:
        say(f"The study that repeats this is {store.directory / GROWN}.")
        return Growth(growth.scans)
    blind_since = 0.0
    if rescues:
        stages = [*samplings.values()], [*samplings.values(), *rescues]
        before, after = (_seconds(x, lambda point: seconds_per_step(point, 1)) for x in stages)
        blind_since = growth.blind_since or before
        if not before < after <= max(BLIND_FACTOR * blind_since, BLIND_SECONDS):
            raise BadInput(f"--until cannot go on. There is {problem}")
        before, after = (_seconds(x, lambda point: seconds_here(point, device)) for x in stages)
        left = clock((after - before) / ranks)
        say(f"There is as yet {problem}. Trying to mend that takes {left}.")
    return structs.replace(_with(growth, orders + rescues), blind_since=blind_since)


def _seconds(samplings: list[Sampling], of_a_step: Callable[[Point], float]) -> float:
    return sum(x.chains * x.realizations * x.steps * of_a_step(x.point) for x in merged(samplings))


def _with(growth: Growth, orders: list[Sampling]) -> Growth:
    scans = {digest(x.point.identity): scan_of(x) for x in merged(orders)}
    return structs.replace(growth, scans=growth.scans | scans)


def _as_run(study: Study, store: Store) -> tuple[dict[str, Sampling], list[Sampling]]:
    """The points by their identity, and those of which more is stored than the study asks for."""
    _, found = search(study, store, store.decisions)
    samplings = {x.point.identity: x for x in merged([*study.samplings, *study.searches, *found])}
    unlisted = {}
    for chain in (chain for chain in store.chains if not chain.pilot):
        point, key = chain.spec.point, chain.spec.point.identity
        old = samplings.get(key) or samplings[replace(point, v=CRITICAL).identity]
        if key not in samplings or chain.steps > old.steps:
            steps = max(chain.steps, old.steps)
            samplings[key] = unlisted[key] = replace(old, point=point, steps=steps)
    return samplings, list(unlisted.values())


def _plan(result: ModelResult, targets: dict[str, float], where: str) -> Plan:
    plans = {name: plan(result, name, error) for name, error in targets.items()}
    for name, reason in ((name, x.reason) for name, x in plans.items() if x.reason):
        raise BadInput(f"--until {name}={targets[name]:g} is out of reach. {where}{reason}")
    return joined(list(plans.values()))


def _require_room(need: int, directory: Path) -> None:
    """A plan is rough, so a near thing is left to the check before each round."""
    if need > ROUGHNESS * (free := free_disk(directory)):
        raise BadInput(
            f"--until is out of reach: it would write about {gigabytes(need)}, and {directory} has "
            f"{gigabytes(free)} free. Make room, store less, or ask for a larger error"
        )


def _forecast(plans: list[Plan], deciding: float, ranks: int, device: str) -> str:
    """All ranks wait for the seconds of `deciding` after each round."""
    seconds = sum(seconds_left(x, device) for x in plans)
    seconds = ALLOWANCE * (seconds + max(map(rounds_of, plans)) * deciding * ranks)
    hours = f"{seconds / 3600:.2g} {worker_of(device)}-hours"
    if seconds > YEAR * ranks:
        raise BadInput(
            f"--until is out of reach: it would take about {hours}, which is over a year on "
            f"{ranks:,} rank(s). Ask for a larger error, or take more ranks"
        )
    return f"That will take about {clock(seconds / ranks)} more on {ranks:,} rank(s), or {hours}."
