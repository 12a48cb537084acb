"""Figures of the chains' course in time."""

from collections import defaultdict

import numpy as np
from matplotlib.figure import Figure

from gmm_mpi.fss.figures import canvas
from gmm_mpi.fss.figures.canvas import MOST_CURVES, styled
from gmm_mpi.fss.notation import step_text, with_error
from gmm_mpi.fss.results import Findings, ModelResult
from gmm_mpi.fss.statistics.quench import start_of

MOST_PICTURES, WIDEST_PICTURE = 6, 512


@styled
def autocorrelation(result: ModelResult) -> Figure | None:
    """The integrated autocorrelation time of M² for each step, at the coupling nearest to v_c, or
    else at the one named. Lines are the fits of τ ~ L^z with corrections."""
    by_step = defaultdict(list)
    for p in result.points:
        by_step[step_text(p.point)].append(p)
    shown = {step: result.showcase(points) for step, points in by_step.items()}
    if sum(map(len, shown.values())) < 2:
        return None
    figure, (ax,) = canvas.panels()
    for i, (step, points) in enumerate(item for item in shown.items() if item[1]):
        lengths = [min(p.point.shape) for p in points]
        times = np.array([(p.diagnostics.tau, p.diagnostics.tau_error) for p in points])
        tau, error = times.T * [p.point.measure_every for p in points]
        label = step
        if law := result.laws.get(f"z_{step}"):
            z, kept = result.estimates[f"z_{step}"], law.measured.lengths >= law.best.min_length
            ax.plot(law.measured.lengths[kept], np.exp(law.best.fitted[kept]), c=canvas.colour(i))
            label += f": $z$ = {with_error(z.value, z.error)}"
        canvas.points(ax, lengths, tau, error, i, label=label)
    points = [p for own in shown.values() for p in own]
    couplings = sorted({p.point.v for p in points})
    ax.set_title("$v$ = " + " to ".join(f"{v:g}" for v in canvas.spread_out(couplings, 2)))
    canvas.length_axis(ax, (min(p.point.shape) for p in points))
    canvas.log_axis(ax)
    ax.set_ylabel(r"$τ_\mathrm{int}$ in steps")
    canvas.legend(ax)
    return figure


@styled
def quench(result: Findings) -> Figure | None:
    """Averages over the chains, against the steps since their start. ξ is connected after a cold
    start or with h. For two wells the last panel is the share of links whose signs differ."""
    quenched = [p for p in result.points if p.quench]
    if not quenched:
        return None
    shown = canvas.spread_out(quenched, MOST_CURVES)
    labels, common = canvas.point_labels(result, [p.point for p in shown])
    names = {"abs_m": "$|M|$"} if result.model.is_symmetric else {"m": "$M$"}
    names |= {"m2": "$M^2$", "xi": "$ξ$"}
    names |= {"z_links": "broken links"} if result.model.potential.has_signs else {}
    histories = [(p.point, p.quench) for p in shown if p.quench]
    known = {n for _, own in histories for n, y in own.means.items() if np.isfinite(y[0]).any()}
    names = {name: label for name, label in names.items() if name in known}
    figure, axes = canvas.panels(len(names))
    for ax, (name, ylabel) in zip(axes, names.items(), strict=True):
        for i, ((point, history), label) in enumerate(zip(histories, labels, strict=True)):
            if (y := history.means.get(name)) is not None:
                y = (1 - y * point.sites / point.links) / 2 if name == "z_links" else y
                label = f"{label}, {history.start}"
                canvas.resamples(ax, history.time, y, i, label=label, ms=2, ls="-")
        canvas.log_axis(ax, "x")
        if ax.dataLim.y0 > 0:
            canvas.log_axis(ax)
        ax.set(xlabel="steps", ylabel=ylabel)
    canvas.add_title(axes[0], common, canvas.share_text(len(shown), len(quenched), "points"))
    canvas.legend(axes[0])
    return figure


@styled
def snapshots(result: Findings) -> Figure | None:
    """φ in stored snapshots, red where it is positive: the first plane of the lattice, and at most
    512 sites of each axis. With several components the hue is the angle of the first two."""
    having = [p for p in result.points if p.source and p.source[0].snapshot_count]
    if not having:
        return None
    chains = [p.source[0] for p in canvas.spread_out(having, MOST_PICTURES)]
    pictures = []
    for chain in chains:
        point, count = chain.spec.point, chain.snapshot_count
        each = MOST_PICTURES // len(chains) if start_of([chain]) else 1
        box = tuple(
            slice(0, min(n, WIDEST_PICTURE) if a < 2 else 1) for a, n in enumerate(point.shape)
        )
        for number in np.unique(np.geomspace(count, 1, each).round().astype(int)):
            pictures.append((point, chain.snapshot(number - 1, box)))
    figure, axes = canvas.panels(len(pictures), 3, canvas.PICTURE)
    for ax, (point, (step, phi, _)) in zip(axes, pictures, strict=True):
        plane, limit, colours = phi, float(abs(phi).max()), "RdBu_r"
        if point.model.potential.shape:
            plane, limit, colours = np.arctan2(phi[..., 1], phi[..., 0]), np.pi, "twilight"
        plane = plane.reshape(len(phi), -1).T
        ax.imshow(plane, colours, interpolation="none", vmin=-limit, vmax=limit, origin="lower")
        ax.set_aspect("auto" if point.model.dim == 1 else "equal")
        where = f"{result.axis.label} = {result.axis.of(point):g}"
        ax.set_title(f"$L$ = {canvas.size_text(point.shape)}, {where}\nstep {step:,}", fontsize=9)
        ax.set(xticks=[], yticks=[])
    return figure
