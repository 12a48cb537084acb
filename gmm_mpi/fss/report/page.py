"""report.html: one page that needs no other file."""

import base64
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from gmm_mpi import __version__
from gmm_mpi.boxes import shape_text
from gmm_mpi.cpu.estimates import seconds_per_step
from gmm_mpi.fss.notation import symbol, with_error
from gmm_mpi.fss.planning.plan import laws_of, plan, rounded_up
from gmm_mpi.fss.report import tables
from gmm_mpi.fss.results import Findings, ModelResult, Scan
from gmm_mpi.fss.statistics import diagnostics
from gmm_mpi.fss.statistics.export import Row
from gmm_mpi.model.classes import expected_class

AGREEMENT = 3  # total errors


class Picture(NamedTuple):
    path: Path
    caption: str
    wide: bool

    @property
    def encoded(self) -> str:
        return base64.b64encode(self.path.read_bytes()).decode()


class Section(NamedTuple):
    result: Findings
    name: str  # its anchor, and what the names of its files begin with
    pictures: list[Picture]


def render(
    sections: Sequence[Section], overview: list[Picture], rows: dict[int, Row], **facts: Any
) -> str:
    """`rows` are those of `export`, by the id of their point's averages."""
    source = files(__package__).joinpath("page.html.j2").read_text(encoding="utf-8")
    template = jinja2.Template(
        source, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    return template.render(
        sections=[_section(*section, rows) for section in sections],
        overview=overview,
        with_error=with_error,
        shape_text=shape_text,
        false_alarm=diagnostics.FALSE_ALARM,
        version=__version__,
        **facts,
    )


def _section(
    result: Findings, name: str, pictures: list[Picture], rows: dict[int, Row]
) -> dict[str, Any]:
    critical, found = result.critical, result.estimates
    summary = f"{symbol(result.axis.critical_name)} = {with_error(critical.value, critical.error)}"
    limited = [n for n, law in result.laws.items() if law.measured.is_finite_size]
    return {
        "name": name,
        "title": result.title,
        "critical": "" if critical.reason else summary,
        "headings": tables.headings(result),
        "lines": tables.lines(result),
        "is_scan": isinstance(result, Scan),
        "members": tables.comparison(result),
        "withheld": tables.withheld(result),
        "notes": result.notes,
        "comparison": _comparison(result),
        "limits": [_limit(result, name) for name in limited if not found[name].reason],
        "pictures": pictures,
        "axis": result.axis.text,
        "points": [rows[id(p)] | {"x": result.axis.of(p.point)} for p in result.points],
    }


def _comparison(result: Findings) -> str:
    pulls = tables.pulls(result)
    if not pulls:
        return ""
    far = [
        f"{symbol(name)} ({pull:+.1f}σ)"
        for name, (_, pull) in pulls.items()
        if abs(pull) > AGREEMENT
    ]
    known = f"the {result.model.dim}D {expected_class(result.model).name} class"
    if not far:
        return f"Every estimate lies within {AGREEMENT} total errors of {known}."
    if result.model.is_random or not result.model.is_homogeneous:
        why = "Disorder can change the class, and defects and surfaces slow the approach to it."
    else:
        why = "Corrections to scaling are the usual cause; larger sizes would tell."
    return (
        f"These differ from {known} by more than {AGREEMENT} total errors: {', '.join(far)}. {why}"
    )


def _limit(result: Findings, name: str) -> str:
    estimate = result.estimates[name]
    cause = "corrections to scaling" if estimate.systematic > estimate.statistical else "statistics"
    text = f"{symbol(name)} is limited by {cause}."
    if (
        not isinstance(result, ModelResult)
        or result.method != "default"
        or not laws_of(result, name)
    ):
        return text
    half = float(f"{estimate.error / 2:.2g}")
    if (found := plan(result, name, half)).reason:
        return f"{text} Half its error is out of reach: {found.reason}."
    unit = "realizations" if result.model.is_random else "measurements near v_c"
    sizes = ", ".join(
        f"{rounded_up(x.wanted):,} at L = {min(x.point.shape)}" for x in found.growing
    )
    chains = (chain for p in result.points for chain in p.source)
    spent = sum((c.thermalization + c.steps) * seconds_per_step(c.spec.point, 1) for c in chains)
    return (
        f"{text} To halve its error, add about {(found.cost - found.spent) / spent:.2g} times the "
        f"core time so far, for so many {unit} in all: {sizes}. "
        f"The option --until {name}={half:g} runs that, if the study has this analysis's settings."
    )
