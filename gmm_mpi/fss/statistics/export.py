"""One row of averages a point, and its JSON and CSV forms."""

import csv
import io
import json
import math
from dataclasses import asdict
from itertools import groupby
from typing import Any

import numpy as np

from gmm_mpi.boxes import shape_text
from gmm_mpi.fss import jackknife
from gmm_mpi.fss.notation import update_text
from gmm_mpi.fss.statistics import correlations, quantities
from gmm_mpi.fss.statistics.averages import PointAverages, average
from gmm_mpi.fss.statistics.loading import Directories, read_points, realization_of
from gmm_mpi.fss.statistics.rounding_errors import rounding_errors, rounding_of_extra
from gmm_mpi.model.action import Model, Term
from gmm_mpi.store.parts import Arrays

Row = dict[str, Any]
ALWAYS: tuple[str, ...] = ("m", "abs_m", "m2", "m4", "phi2", "chi", "binder", "xi")
ALWAYS += ("mz", "energy", "specific_heat", "m_r", "g_r")
FEWEST_EXCITATIONS = 10
POWERS = {"m": 1, "abs_m": 1, "m2": 2, "m4": 4, "mz": 1, "abs_mz": 1, "mz2": 2, "mz4": 4}


def summarize(directories: Directories, per_realization: bool = False) -> list[Row]:
    """The rows that `export` prints. What is withheld is None, and "reason" says why."""
    groups = read_points(directories)
    if not per_realization:
        return [point_row(average(chains, reweight=False)) for chains in groups]
    return [
        {"realization": number} | point_row(average(list(chains), reweight=False))
        for group in groups
        for (_, number), chains in groupby(group, realization_of)
    ]


def model_keys(model: Model) -> Row:
    def terms(field: tuple[Term, ...]) -> list[Row]:
        return [
            {k: x for k, x in asdict(t).items() if k != "file_range" and (x or k == "strength")}
            for t in field
        ]

    keys = {"dim": model.dim, "sigma2": model.sigma2, "boundary": list(model.boundary)}
    keys |= {} if model.potential.has_signs else {"potential": model.potential.keys()}
    return keys | {"linear": terms(model.linear), "quadratic": terms(model.quadratic)}


def _with_unseen_flips(averages: PointAverages) -> Arrays:
    """The means, had one measurement caught a few sites flipped, or in 1D half of them.

    Deep in order such states may be too rare to be seen, and still outweigh the noise of φ.
    """
    point, means = averages.point, {name: x[:1] for name, x in averages.means.items()}
    if averages.diagnostics.excited_sites < FEWEST_EXCITATIONS:
        left = max(0, 1 - 8 / point.sites) if point.model.dim > 1 else 0
        for name, power in POWERS.items():
            factor = 1 - (1 - left**power) / averages.samples
            means[f"grid_{name}"] = factor * means[f"grid_{name}"]
            if (squared := f"grid_{name}_squared") in means:
                means[squared] = factor**2 * means[squared]
        if "grid_virial" in means:  # a flipped site breaks 2d links, at up to 2v² each
            jump = (
                32 * point.model.dim * (point.v * point.model.potential.radius) ** 2 / point.sites
            )
            for name, added in {"grid_virial": jump, "grid_virial2": jump**2}.items():
                means[name] = means[name] + added / averages.samples
    return means


def _listed(value: Any, error: Any) -> tuple[Any, Any]:
    """As numbers or lists, with None where either is unknown."""
    known = np.isfinite(value + error)
    if not np.ndim(known):
        return (float(value), float(error)) if known else (None, None)
    return tuple(np.ma.array([value, error], mask=[~known] * 2).tolist())


def point_row(averages: PointAverages) -> Row:
    point, checks = averages.point, averages.diagnostics
    row: Row = {"shape": list(point.shape), "v": point.v} | model_keys(point.model)
    row |= {"update": list(map(update_text, point.update)), "precision": point.precision}
    row["measure_every"] = point.measure_every
    row |= {name: getattr(averages, name) for name in ("chains", "realizations", "samples")}

    def put(name: str, value: Any, error: Any) -> None:
        row[name], row[f"{name}_err"] = _listed(value, error)

    steps = math.nan if checks.reason else point.measure_every
    put("tau_int", checks.tau * steps, checks.tau_error * steps)
    for name in ALWAYS:
        put(name, math.nan, math.nan)
    verdict = {"drift": checks.drift, "start_disagreement": checks.starts}
    last = {name: None if math.isnan(x) else x for name, x in verdict.items()}
    if history := averages.quench:
        row["time"] = history.time.tolist()
        for name, resamples in history.means.items():
            put(f"{name}_t", resamples[0], jackknife.error(resamples))
    if checks.reason:
        return row | last | {"reason": checks.reason}

    derived = correlations.derived(point, averages.means)
    if "m_vector" in averages.moments and not point.model.is_symmetric:
        derived["m_vector"] = averages.moments["m_vector"]
    extras = [*derived.items(), *correlations.measured(averages.means).items()]
    unseen = quantities.of_point(point, _with_unseen_flips(averages))
    rounding = rounding_errors(averages)
    for name, resamples in quantities.of_point(point, averages.means).items():
        systematic = np.hypot(unseen[name][0] - resamples[0], rounding[name])
        put(name, resamples[0], np.hypot(jackknife.error(resamples), systematic))
    if point.model.is_symmetric:  # the sign of M may be far slower than the blocks allow for
        put("m", row["m"], checks.symmetric_m_error)
        put("mz", row["mz"], checks.symmetric_m_error * math.sqrt(row["mz2"] / row["m2"]))
    row |= {name: x.tolist() for name, x in correlations.abscissae(point).items()}
    for name, resamples in extras:
        taken = {name, f"{name}_err"} & {*row, *last, "reason", "realization"}
        error = np.hypot(
            jackknife.error(resamples), rounding_of_extra(point, rounding, name, resamples[0])
        )
        put(f"user_{name}" if taken else name, resamples[0], error)
    return row | last | {"reason": None}


def as_json(rows: Any) -> str:
    return json.dumps(rows, indent=1, allow_nan=False) + "\n"


def as_csv(rows: list[Row]) -> str:
    """Shapes read 16x32, other lists and tables are JSON, and what is withheld is empty."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, names))
    for row in rows:
        cells = row | ({"shape": shape_text(row["shape"])} if "shape" in row else {})
        writer.writerow(_cell(cells.get(name)) for name in names)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value)
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return "'" + value  # a spreadsheet would run it as a formula
    return value
