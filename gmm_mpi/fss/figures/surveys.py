"""Figures of universal shapes and amplitudes, and of several models at once."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from gmm_mpi.fss.figures import canvas
from gmm_mpi.fss.figures.canvas import styled
from gmm_mpi.fss.notation import describe
from gmm_mpi.fss.parameters import VARIANCE
from gmm_mpi.fss.results import ModelResult, Scan
from gmm_mpi.fss.scaling import coupling, universality


@styled
def distribution(result: ModelResult) -> Figure | None:
    """The distribution of M in units of its root mean square. At v_c all sizes fall on one
    universal curve. Without h it is symmetric, and is measured for |M|, as it always is with
    several components."""
    if not result.distributions:
        return None
    figure, (ax,) = canvas.panels()
    is_vector = bool(result.model.potential.shape)
    is_mirrored = result.model.is_symmetric and not is_vector
    couplings = {found.v for found in result.distributions}
    for i, (shape, v, edges, density, error) in enumerate(result.distributions):
        x = (edges[1:] + edges[:-1]) / 2
        if is_mirrored:
            x, density, error = (
                np.r_[-x[::-1], x],
                *(np.r_[y[::-1], y] / 2 for y in (density, error)),
            )
        if is_mirrored and edges[0] > 0:  # no line across the gap between the peaks
            x, density, error = (np.insert(y, len(y) // 2, np.nan) for y in (x, density, error))
        label = canvas.size_text(shape) + f", $v$ = {v:.6g}" * (len(couplings) > 1)
        canvas.points(ax, x, density, error, i, label=label, ms=2, ls="-", lw=0.5)
    ax.set(
        xlabel=("$|M|" if is_vector else "$M") + "/⟨M^2⟩^{1/2}$",
        ylabel="probability density",
        ylim=(0, None),
    )
    if len(couplings) == 1:
        ax.set_title(f"$v$ = {'$v_c$ = ' * (v == result.critical.value)}{v:.6g}")
    canvas.legend(ax, "$L$")
    return figure


@styled
def specific_heat_scaling(result: ModelResult) -> Figure | None:
    """The specific heat at v_c. In the 2D Ising class it grows as ln L, which is straight here,
    and in 3D as L^(α/ν) on a background."""
    if not result.heats:
        return None
    figure, (ax,) = canvas.panels()
    lengths, values = list(result.heats), np.transpose(list(result.heats.values()))
    canvas.resamples(ax, lengths, values, 0, mfc="none", ms=5)
    if law := result.laws.get("specific_heat_log"):
        kept = law.measured.lengths >= law.best.min_length
        ax.plot(law.measured.lengths[kept], law.best.fitted[kept], color=canvas.colour(0))
        ax.set_title(canvas.quoted(result, "specific_heat_log"))
    canvas.length_axis(ax, lengths)
    ax.set_ylabel("$C$ at $v_c$")
    return figure


@styled
def renormalized_coupling(result: ModelResult) -> Figure | None:
    """g_R = 3U (L/ξ)^d against m_R = 1/ξ, in the symmetric phase with L ≥ 9ξ. The band is its
    extrapolation to the transition. Cluster sums make it more precise here than in the table."""
    if len(found := coupling.couplings(result)) < 2:
        return None
    figure, (ax,) = canvas.panels()
    masses = np.array([1 / x.xi[0] for x in found])
    canvas.resamples(ax, masses, np.transpose([x.g_r for x in found]), 0, mfc="none", ms=5)
    if law := result.laws.get("g_r_star"):
        grid = np.linspace(1e-6, 1 / law.best.min_length, 50)
        ax.plot(
            grid, law.best.parameters[0, 0] + law.best.corrections(1 / grid), c=canvas.colour(0)
        )
        canvas.band(ax.axhspan, result.estimates["g_r_star"])
        ax.set_title(canvas.quoted(result, "g_r_star"))
    if known := universality.reference_values(result.model, result.shape).get("g_r_star"):
        canvas.guide(ax, [0, masses.max()], [known] * 2, f"Ising: {known}")
    ax.set(xlabel="$m_R$", ylabel="$g_R$", xlim=(0, None))
    canvas.legend(ax)
    return figure


@styled
def estimates(scan: Scan) -> Figure | None:
    """What each model's own analysis found, with total errors, against the parameter."""
    compared = {n: x for n, x in scan.compared().items() if sum(not y.reason for y in x) > 1}
    if scan.axis == VARIANCE:
        compared.pop("v_c", None)  # which is the phase diagram
    if not compared:
        return None
    figure, axes = canvas.panels(len(compared))
    x = np.array([scan.axis.value_in(member.model) for member in scan.members])
    for ax, (name, found) in zip(axes, compared.items(), strict=True):
        values, errors = np.transpose([(y.value, y.error) for y in found])
        canvas.points(ax, x, values, errors, 0, ls=":")
        canvas.parameter_axis(ax, x)
        ax.set(xlabel=scan.axis.label, ylabel=canvas.tex(name))
    return figure


@styled
def phase_diagram(results: Sequence[ModelResult]) -> Figure | None:
    """The critical line v_c(σ²). The model is ordered above it. Two wells are bimodal above
    the dotted line, which is not the transition."""
    lines = defaultdict(list)
    for result in results:
        v_c, model = result.estimates["v_c"], result.model
        if not v_c.reason:
            lines[describe(model, VARIANCE.key)].append((model.sigma2, v_c.value, v_c.error))
    if max(map(len, lines.values()), default=0) < 2:
        return None
    figure, (ax,) = canvas.panels()
    for i, (label, rows) in enumerate(lines.items()):
        sigma2, values, errors = np.transpose(sorted(rows))
        canvas.points(ax, sigma2, values, errors, i, label=label, ls="-")
    if any(result.model.potential.has_signs for result in results):
        grid = np.linspace(0, ax.get_xlim()[1], 200)
        ax.plot(grid, np.sqrt(grid), color="k", lw=0.7, ls=":", label="$v^2 = σ^2$")
    ax.text(0.05, 0.9, "ordered", transform=ax.transAxes)
    ax.set(xlabel="$σ^2$", ylabel="$v_c$", ylim=(0, None))
    ax.legend(fontsize=8, frameon=False, loc="lower right")
    return figure
