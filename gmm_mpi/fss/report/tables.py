"""The estimates as tables: for the terminal, the report, a spreadsheet and LaTeX."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gmm_mpi.fss.notation import describe, exponents_text, symbol, with_error
from gmm_mpi.fss.results import ModelResult
from gmm_mpi.fss.scaling import universality
from gmm_mpi.fss.statistics.export import as_csv

WIDTH = 100


class Line(NamedTuple):
    symbol: str
    estimate: str
    statistical: str
    systematic: str
    ising: str
    pull: str
    fit: str


HEADINGS = Line("", "estimate", "stat.", "syst.", "Ising", "off by", "best fit")


def pulls(result: ModelResult) -> dict[str, tuple[float, float]]:
    """The Ising class's value of each estimate, and by how many total errors we differ."""
    known = universality.reference_values(result.model, result.shape)
    return {
        name: (known[name], (estimate.value - known[name]) / estimate.error)
        for name, estimate in result.estimates.items()
        if name in known and not estimate.reason
    }


def lines(result: ModelResult) -> list[Line]:
    """Of the estimates that are not withheld."""
    found, compared = [], pulls(result)
    for name, x in result.estimates.items():
        if x.reason:
            continue
        reference = pull = fit = ""
        if name in compared:
            reference, pull = f"{compared[name][0]:.7g}", f"{compared[name][1]:+.1f}σ"
        if name in result.laws:
            best = result.laws[name].best
            fit = f"L ≥ {best.min_length}, χ²/dof = {best.chi2[0]:.1f}/{max(best.dof, 0):.1f}"
            fit += f", {exponents_text(best.omegas)}" if best.omegas else ""
        errors = (f"{part:.1e}" if part else "" for part in (x.statistical, x.systematic))
        found.append(
            Line._make([symbol(name), with_error(x.value, x.error), *errors, reference, pull, fit])
        )
    return found


def withheld(result: ModelResult) -> list[str]:
    by_reason = defaultdict(list)
    for name, estimate in result.estimates.items():
        if estimate.reason:
            by_reason[estimate.reason].append(symbol(name))
    return [f"No {', '.join(names)}: {reason}." for reason, names in by_reason.items()]


def terminal(result: ModelResult) -> str:
    lengths = ", ".join(dict.fromkeys(str(min(p.point.shape)) for p in result.points))
    samples = sum(p.samples for p in result.points)
    text = [
        f"{describe(result.model)}; L = {lengths}; {samples:,} measurements; {result.method} method"
    ]
    if rows := lines(result):
        widths = [max(map(len, column)) for column in zip(HEADINGS, *rows, strict=True)]
        text += [
            "  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in (HEADINGS, *rows)
        ]
    for remark in withheld(result) + result.notes:
        text += textwrap.wrap(remark, WIDTH, initial_indent="  ", subsequent_indent="    ")
    return "\n".join(text)


def spreadsheet(results: Sequence[ModelResult]) -> str:
    rows = []
    for result in results:
        model = {"model": describe(result.model), "sigma2": result.model.sigma2}
        for name, x in result.estimates.items():
            rows.append(model | {"quantity": name} | x.to_json() | {"reason": x.reason})
    return as_csv(rows)


def latex(results: Sequence[ModelResult]) -> str:
    """A `tabular` that needs no package. Models are described in our words, never in users'."""
    rows = [r"\begin{tabular}{lll}", r"\hline", r"Quantity & Estimate & Ising class \\"]
    for result in results:
        title = describe(result.model).replace("σ²", r"$\sigma^2$").replace("×", r"$\times$")
        rows += [r"\hline", rf"\multicolumn{{3}}{{l}}{{{title}}} \\"]
        compared = pulls(result)
        for name, x in result.estimates.items():
            value = "--" if x.reason else f"${with_error(x.value, x.error)}$"
            reference = f"${compared[name][0]:.7g}$" if name in compared else ""
            rows.append(rf"${symbol(name, latex=True)}$ & {value} & {reference} \\")
    return "\n".join([*rows, r"\hline", r"\end{tabular}", ""])
