"""One decision: analyse what has been run, and say what the targets call for next."""

import time
from collections.abc import Callable
from dataclasses import replace

from msgspec import structs

from gmm_mpi.campaign.critical import search
from gmm_mpi.campaign.growth import Growth
from gmm_mpi.campaign.progress import clock
from gmm_mpi.errors import BadInput
from gmm_mpi.fss.notation import with_error
from gmm_mpi.fss.planning.plan import Plan, joined, plan
from gmm_mpi.fss.results import ModelResult
from gmm_mpi.fss.scaling.models import analyze_chains
from gmm_mpi.spec import digest
from gmm_mpi.store import Store
from gmm_mpi.store.manifest import GROWN
from gmm_mpi.study import Sampling, Study
from gmm_mpi.study.expansion import CRITICAL, merged
from gmm_mpi.study.writing import scan_of
from gmm_mpi.until.orders import Orders, rounds_of
from gmm_mpi.until.targets import write_study
from gmm_mpi.until.timing import seconds_left

MOST_RESCUES = 5
YEAR = 365 * 86400  # seconds; what would take longer on the job's ranks is out of reach


def next_growth(given: Study, store: Store, say: Callable[[str], None], ranks: int) -> Growth:
    began, growth = time.thread_time(), Growth.of(store.manifest.provenance)
    study = growth.applied(given)
    samplings, unlisted = _as_run(study, store)
    growth = _with(growth, unlisted)
    write_study(growth.applied(given), store.directory)
    orders: list[Sampling] = []
    plans, rescues = [], 0
    results = analyze_chains(store.chains, "default", study.settings)
    for result in results:
        where, own = f"{result.title}: " * (len(results) > 1), Orders(result, samplings)
        found = {name: result.estimates.get(name, result.critical) for name in growth.targets}
        if lacking := next((name for name, x in found.items() if x.reason), None):
            problem, rescues = f"{where}no {lacking}: {found[lacking].reason}", growth.rescues + 1
            has_searched = any(s.point.model == result.model for s in study.searches)
            if rescues > MOST_RESCUES or not (rescue := own.rescue(has_searched)):
                raise BadInput(f"--until cannot go on. There is {problem}")
            say(f"There is as yet {problem}. The study grows to mend that.")
            orders += rescue
            continue
        missed = {name: x for name, x in growth.targets.items() if found[name].error > x}
        for name, x in found.items():
            goal = "to be brought to" if name in missed else "which meets"
            say(
                f"{where}{name} = {with_error(x.value, x.error)}, {goal} ±{growth.targets[name]:g}."
            )
        if missed:
            plans.append(_plan(result, missed, where))
            orders += own.next_part(plans[-1])
    if not orders:
        say(f"The study that repeats this is {store.directory / GROWN}.")
        return Growth(growth.scans)
    if plans:
        say(_forecast(plans, time.thread_time() - began, ranks))
    return structs.replace(_with(growth, orders), rescues=rescues)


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


def _forecast(plans: list[Plan], deciding: float, ranks: int) -> str:
    """All ranks wait for the seconds of `deciding` after each round."""
    seconds = sum(map(seconds_left, plans)) + max(map(rounds_of, plans)) * deciding * ranks
    hours = f"{seconds / 3600:.2g} core-hours"
    if seconds > YEAR * ranks:
        raise BadInput(
            f"--until is out of reach: it would take about {hours}, which is over a year on "
            f"{ranks:,} rank(s). Ask for a larger error, or take more ranks"
        )
    return f"That will take about {clock(seconds / ranks)} more on {ranks:,} rank(s), or {hours}."
