"""One decision: analyse what has been run, and say what the targets call for next."""

import time
from collections.abc import Callable
from dataclasses import replace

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
from gmm_mpi.study.expansion import merged
from gmm_mpi.study.writing import scan_of
from gmm_mpi.until.orders import Orders, rounds_of
from gmm_mpi.until.targets import write_study
from gmm_mpi.until.timing import seconds_left

MOST_RESCUES = 5
YEAR = 365 * 86400  # seconds; what would take longer on the job's ranks is out of reach


def next_growth(given: Study, store: Store, say: Callable[[str], None], ranks: int) -> Growth:
    growth = Growth.of(store.manifest.provenance)
    study = growth.applied(given)
    samplings, longer = _as_run(study, store)
    write_study(_with(growth, longer).applied(given), store.directory)
    orders, seconds, is_blind = list(longer), 0.0, False
    began = time.thread_time()
    results = analyze_chains(store.chains, "default", study.settings)
    looking = (time.thread_time() - began) * ranks / len(results)  # while the other ranks wait
    for result in results:
        where = f"{result.title}: " * (len(results) > 1)
        found = {name: result.estimates.get(name, result.critical) for name in growth.targets}
        own = Orders(result, samplings)
        if lacking := next((name for name, x in found.items() if x.reason), None):
            problem, is_blind = f"{where}no {lacking}: {found[lacking].reason}", True
            has_searched = any(s.point.model == result.model for s in study.searches)
            if growth.rescues >= MOST_RESCUES or not (rescue := own.rescue(has_searched)):
                raise BadInput(f"--until cannot go on. There is {problem}")
            say(f"There is as yet {problem}. The study grows to mend that.")
            orders += rescue
            continue
        for name, x in found.items():
            goal = "which meets" if x.error <= growth.targets[name] else "to be brought to"
            say(
                f"{where}{name} = {with_error(x.value, x.error)}, {goal} ±{growth.targets[name]:g}."
            )
        if missed := {n: error for n, error in growth.targets.items() if found[n].error > error}:
            whole = _plan(result, missed, where)
            seconds += seconds_left(whole) + rounds_of(whole) * looking
            _require_in_reach(seconds, ranks)
            orders += own.next_part(whole)
    if len(orders) == len(longer):
        say(f"The study that repeats this is {store.directory / GROWN}.")
        return Growth(_with(growth, longer).scans)
    if seconds:
        left, hours = clock(seconds / ranks), f"{seconds / 3600:.2g} core-hours"
        say(f"That will take about {left} more on {ranks:,} rank(s), or {hours}.")
    return Growth(_with(growth, orders).scans, growth.targets, is_blind * (growth.rescues + 1))


def _with(growth: Growth, orders: list[Sampling]) -> Growth:
    return Growth(growth.scans | {digest(x.point.identity): scan_of(x) for x in merged(orders)})


def _as_run(study: Study, store: Store) -> tuple[dict[str, Sampling], list[Sampling]]:
    """The study's points by their identity, and those with more steps stored than it asks for."""
    _, found = search(study, store, store.decisions)
    samplings = {x.point.identity: x for x in merged([*study.samplings, *found])}
    longer = {}
    for chain in (chain for chain in store.chains if not chain.pilot):
        key = chain.spec.point.identity
        if chain.steps > samplings[key].steps:
            samplings[key] = longer[key] = replace(samplings[key], steps=chain.steps)
    return samplings, list(longer.values())


def _plan(result: ModelResult, targets: dict[str, float], where: str) -> Plan:
    plans = {name: plan(result, name, error) for name, error in targets.items()}
    for name, reason in ((name, x.reason) for name, x in plans.items() if x.reason):
        raise BadInput(f"--until {name}={targets[name]:g} is out of reach. {where}{reason}")
    return joined(list(plans.values()))


def _require_in_reach(seconds: float, ranks: int) -> None:
    if seconds > YEAR * ranks:
        raise BadInput(
            f"--until is out of reach: it would take about {seconds / 3600:.1g} core-hours, which "
            f"is over a year on {ranks:,} rank(s). Ask for a larger error, or take more ranks"
        )
