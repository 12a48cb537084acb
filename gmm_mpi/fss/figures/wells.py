"""The figure of the potential."""

import math

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gmm_mpi.fss.figures import canvas
from gmm_mpi.fss.figures.canvas import styled
from gmm_mpi.fss.results import Findings
from gmm_mpi.model import potential as theory

HIGHEST = 12.0  # of V above its minimum, unless the origin lies higher


@styled
def potential(result: Findings) -> Figure | None:
    """V above its minimum, at the transition or else at a middle coupling: along a component, or in
    the plane of two of the wells. Marks are the centres that lie there."""
    wells = result.model.potential
    if wells.has_signs or not result.points:
        return None
    point = (result.showcase(result.points) or result.points)[-1].point
    v, sigma2, n = point.v, point.model.sigma2, wells.components
    reach = 1.2 * v * wells.radius + 2.5 * math.sqrt(point.model.widest_sigma2)
    x, (figure, (ax,)) = np.linspace(-reach, reach, 201), canvas.panels()
    if n == 1 or not wells.has_numbers:
        values = theory.potential(
            np.outer(x, np.eye(n)[0]).reshape(-1, *wells.shape), sigma2, v, wells
        )
        values -= values.min()
        ax.plot(x, values, color=canvas.colour(0))
        marks = v * wells.centres[abs(wells.centres[:, 1:]).sum(axis=1) == 0, 0]
        canvas.points(ax, marks, np.interp(marks, x, values), None, 1)
        ax.set(xlabel="$φ$" if n == 1 else "$φ_0$", ylabel="$V$")
    else:
        spanning = [centre for centre in wells.centres if centre.any()]
        plane = (
            np.linalg.qr(np.transpose([*spanning, *np.eye(n)]))[0][:, :2] if n > 2 else np.eye(2)
        )
        values = theory.potential(np.stack(np.meshgrid(x, x), axis=2) @ plane.T, sigma2, v, wells)
        values -= values.min()
        top = max(min(HIGHEST, values.max() / 3), 1.5 * values[100, 100])
        levels = MaxNLocator(12).tick_values(0, top)
        figure.colorbar(ax.contourf(x, x, values, levels, extend="max")).ax.set_title("$V$")
        within = wells.centres @ plane
        marks = v * within[np.isclose(within @ plane.T, wells.centres).all(axis=1)]
        canvas.points(ax, marks[:, 0], marks[:, 1], None, 1)
        ax.set(aspect="equal", xlabel="$φ_0$" * (n == 2), ylabel="$φ_1$" * (n == 2))
    ax.set_title(f"$v$ = {v:g}, $σ^2$ = {sigma2:g}")
    return figure
