"""The estimates as tables: for the terminal, the report, a spreadsheet and LaTeX."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gmm_mpi.fss.notation import exponents_text, symbol, with_error
from gmm_mpi.fss.parameters import VARIANCE
from gmm_mpi.fss.results import Findings, Joint, Scan
from gmm_mpi.fss.scaling import universality
from gmm_mpi.fss.statistics.export import as_csv
from gmm_mpi.model.classes import expected_class

WIDTH = 100


class Line(NamedTuple):
    symbol: str
    estimate: str
    statistical: str
    systematic: str
    known: str
    pull: str
    fit: str


def headings(result: Findings) -> Line:
    known = (expected_class(result.model).name, "off by") if pulls(result) else ("", "")
    return Line("", "estimate", "stat.", "syst.", *known, "best fit")


def pulls(result: Findings) -> dict[str, tuple[float, float]]:
    """The expected class's value of each estimate, and by how many total errors we differ."""
    known = universality.reference_values(result.model, result.shape)
    return {
        name: (known[name], (estimate.value - known[name]) / estimate.error)
        for name, estimate in result.estimates.items()
        if name in known and not estimate.reason
    }


def lines(result: Findings) -> list[Line]:
    """Of the estimates that are not withheld."""
    found, compared = [], pulls(result)
    for name, x in result.estimates.items():
        if x.reason:
            continue
        reference = pull = fit = ""
        if name in compared:
            reference, pull = f"{compared[name][0]:.7g}", f"{compared[name][1]:+.1f}σ"
        if name in result.laws:
            best, length = result.laws[name].best, result.laws[name].measured.length
            fit = f"{length} ≥ {round(best.min_length, 1)}, "
            fit += f"χ²/dof = {best.chi2[0]:.1f}/{max(best.dof, 0):.1f}"
            fit += f", {exponents_text(best.omegas)}" if best.omegas else ""
        errors = (f"{part:.1e}" if part else "" for part in (x.statistical, x.systematic))
        found.append(
            Line._make([symbol(name), with_error(x.value, x.error), *errors, reference, pull, fit])
        )
    return found


def withheld(result: Findings) -> list[str]:
    by_reason = defaultdict(list)
    for name, estimate in result.estimates.items():
        if estimate.reason:
            by_reason[estimate.reason].append(symbol(name))
    remarks = [f"No {', '.join(names)}: {reason}." for reason, names in by_reason.items()]
    if not isinstance(result, Scan) or result.estimates:
        return remarks
    if lacking := [member for member in result.members if member.is_in_scans]:
        values = ", ".join(f"{result.axis.value_in(x.model):g}" for x in lacking)
        why = lacking[0].critical.reason
        remarks.append(f"No v_c or exponents at {result.axis.text} = {values}. First: {why}.")
    return remarks


def comparison(result: Findings) -> list[list[str]]:
    """The estimates of its member models, one row each, under their headings."""
    if not isinstance(result, Scan | Joint) or not (compared := result.compared()):
        return []
    rows = [[result.axis.text, *map(symbol, compared)]]
    for member, *found in zip(result.members, *compared.values(), strict=True):
        value = f"{result.axis.value_in(member.model):g}"
        if any(not x.reason for x in found):
            rows.append([value, *(with_error(x.value, x.error) for x in found)])
    return rows


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]


def terminal(result: Findings) -> str:
    text = [result.title]
    if result.points:
        lengths = ", ".join(dict.fromkeys(str(min(p.point.shape)) for p in result.points))
        samples = sum(p.samples for p in result.points)
        text[0] += f"; L = {lengths}; {samples:,} measurements"
        text[0] += "" if isinstance(result, Scan) else f"; {result.method} method"
    if rows := lines(result):
        text += _aligned([headings(result), *rows])
    text += _aligned(comparison(result))
    for remark in withheld(result) + result.notes:
        text += textwrap.wrap(remark, WIDTH, initial_indent="  ", subsequent_indent="    ")
    return "\n".join(text)


def spreadsheet(results: Sequence[Findings]) -> str:
    rows = []
    for result in results:
        sigma2 = None if result.axis == VARIANCE else result.model.sigma2
        model = {"model": result.title, "sigma2": sigma2}
        for name, x in result.estimates.items():
            rows.append(model | {"quantity": name} | x.to_json() | {"reason": x.reason})
    return as_csv(rows)


def latex(results: Sequence[Findings]) -> str:
    """A `tabular` that needs no package. Models are described in our words, never in users'."""
    names = {expected_class(result.model).name for result in results if pulls(result)}
    known = f"{names.pop()} class" if len(names) == 1 else "Known"
    rows = [r"\begin{tabular}{lll}", r"\hline", rf"Quantity & Estimate & {known} \\"]
    for result in filter(lambda result: result.estimates, results):
        title = result.title.replace("σ²", r"$\sigma^2$").replace("×", r"$\times$")
        rows += [r"\hline", rf"\multicolumn{{3}}{{l}}{{{title}}} \\"]
        compared = pulls(result)
        for name, x in result.estimates.items():
            value = "--" if x.reason else f"${with_error(x.value, x.error)}$"
            reference = f"${compared[name][0]:.7g}$" if name in compared else ""
            rows.append(rf"${symbol(name, latex=True)}$ & {value} & {reference} \\")
    return "\n".join([*rows, r"\hline", r"\end{tabular}", ""])
