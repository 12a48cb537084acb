"""report.html: one page that needs no other file."""

import base64
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from gmm_mpi import __version__
from gmm_mpi.boxes import shape_text
from gmm_mpi.fss import jackknife
from gmm_mpi.fss.notation import describe, symbol, with_error
from gmm_mpi.fss.report import tables
from gmm_mpi.fss.results import ModelResult
from gmm_mpi.fss.statistics import diagnostics
from gmm_mpi.fss.statistics.export import point_row

AGREEMENT = 3  # total errors


class Picture(NamedTuple):
    path: Path
    caption: str
    wide: bool

    @property
    def encoded(self) -> str:
        return base64.b64encode(self.path.read_bytes()).decode()


def render(
    results: Sequence[ModelResult],
    pictures: Sequence[list[Picture]],
    overview: list[Picture],
    **facts: Any,
) -> str:
    source = files(__package__).joinpath("page.html.j2").read_text(encoding="utf-8")
    template = jinja2.Template(
        source, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    return template.render(
        models=[_section(*pair) for pair in zip(results, pictures, strict=True)],
        overview=overview,
        headings=tables.HEADINGS,
        with_error=with_error,
        shape_text=shape_text,
        false_alarm=diagnostics.FALSE_ALARM,
        version=__version__,
        **facts,
    )


def _section(result: ModelResult, pictures: list[Picture]) -> dict[str, Any]:
    v_c = result.estimates["v_c"]
    return {
        "title": describe(result.model),
        "v_c": with_error(v_c.value, v_c.error),
        "lines": tables.lines(result),
        "withheld": tables.withheld(result),
        "notes": result.notes,
        "comparison": _comparison(result),
        "limits": [
            _limit(result, name) for name in result.laws if not result.estimates[name].reason
        ],
        "pictures": pictures,
        "points": [point_row(point) for point in result.points],
    }


def _comparison(result: ModelResult) -> str:
    pulls = tables.pulls(result)
    if not pulls:
        return ""
    far = [
        f"{symbol(name)} ({pull:+.1f}σ)"
        for name, (_, pull) in pulls.items()
        if abs(pull) > AGREEMENT
    ]
    known = f"the {result.model.dim}D Ising class"
    if not far:
        return f"Every estimate lies within {AGREEMENT} total errors of {known}."
    if result.model.is_random or not result.model.is_homogeneous:
        why = "Disorder can change the class, and defects and surfaces slow the approach to it."
    else:
        why = "Corrections to scaling are the usual cause; larger sizes would tell."
    return (
        f"These differ from {known} by more than {AGREEMENT} total errors: {', '.join(far)}. {why}"
    )


def _limit(result: ModelResult, name: str) -> str:
    estimate, measured = result.estimates[name], result.laws[name].measured
    if estimate.systematic > estimate.statistical or estimate.resamples is None:
        return (
            f"{symbol(name)} is limited by corrections to scaling. More steps would tell the "
            f"ansätze apart, and L = {2 * measured.lengths[-1]} would depend on them less."
        )
    noise, inputs = jackknife.deviations(estimate.resamples), jackknife.deviations(measured.values)
    explained = [np.linalg.norm(x @ np.linalg.lstsq(x, noise)[0]) for x in inputs.swapaxes(0, 1)]
    length = measured.lengths[np.argmax(explained)]
    more = "realizations" if result.model.is_random else "steps"
    return (
        f"{symbol(name)} is limited by statistics, most of all at L = {length}. "
        f"Four times the {more} would halve its statistical error."
    )
