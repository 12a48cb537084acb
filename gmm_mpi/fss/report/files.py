"""The files of an analysis: its numbers, its figures and its report."""

import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from gmm_mpi.fss import figures
from gmm_mpi.fss.report import page, tables
from gmm_mpi.fss.results import Joint, ModelResult, Scan
from gmm_mpi.fss.statistics.export import Row, as_csv, as_json

if TYPE_CHECKING:
    from gmm_mpi.fss.pipeline import Analysis

FIGURES: dict[type, tuple[Callable, ...]] = {
    ModelResult: figures.OF_A_MODEL,
    Scan: figures.OF_A_SCAN,
    Joint: figures.OF_A_JOINT_FIT,
}
MOST_PROCESSES = 8  # a login node has many cores, and many users
Job = tuple[Callable, Any, Path]  # a figure's function, its subject, and its files' stem
_inherited: list[Job] = []  # by a forked process, which saves sending it the results


def write(analysis: Analysis, processes: int) -> None:
    out = analysis.out
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out, prefix=".unfinished-") as name:
        folder, shown = Path(name), analysis.shown()
        jobs: list[Job] = [(figures.phase_diagram, analysis.models, folder / "phase_diagram")]
        for prefix, result in shown.items():
            functions = FIGURES[type(result)]
            jobs += [(draw, result, folder / f"{prefix}{draw.__name__}") for draw in functions]
        if processes > 1:
            pool = ProcessPoolExecutor(
                min(processes, MOST_PROCESSES), get_context("fork"), _inherited.extend, (jobs,)
            )
            with pool:
                drawing = pool.map(_draw_inherited, reversed(range(len(jobs))))  # slowest first
                rows, drawn = _write_numbers(analysis, folder), list(drawing)[::-1]
        else:
            rows, drawn = _write_numbers(analysis, folder), [_draw(*job) for job in jobs]

        def pictures(subject: Any) -> list[page.Picture]:
            return [x for job, x in zip(jobs, drawn, strict=True) if x and job[1] is subject]

        sections = [page.Section(x, prefix[:-1], pictures(x)) for prefix, x in shown.items()]
        facts = {name: getattr(analysis, name) for name in ("method", "directories", "complete")}
        html = page.render(sections, pictures(analysis.models), rows, **facts)
        (folder / "report.html").write_text(html, encoding="utf-8")
        _remove_earlier(out, folder)
        for path in folder.iterdir():
            path.replace(out / path.name)


def _draw(function: Callable, subject: Any, stem: Path) -> page.Picture | None:
    if not (figure := function(subject)):
        return None
    figure.set_layout_engine(None)
    figures.save(figure, stem)
    caption = " ".join((function.__doc__ or "").split())
    return page.Picture(Path(f"{stem}.png"), caption, len(figure.axes) > 1)


def _draw_inherited(number: int) -> page.Picture | None:
    return _draw(*_inherited[number])


def _write_numbers(analysis: Analysis, folder: Path) -> dict[int, Row]:
    """Returns the rows of `export`, by the id of their point's averages."""
    entries, named = analysis.to_json(), analysis.named()
    rows = [row for entry in entries for row in entry["points"]]
    texts = {
        "results.json": as_json(entries),
        "results.csv": tables.spreadsheet([*analysis.models, *analysis.scans, *analysis.joint]),
        "results.tex": tables.latex([*analysis.models, *analysis.scans, *analysis.joint]),
        "points.csv": as_csv(rows),
    }
    if analysis.scans:
        texts["scans.json"] = as_json([scan.to_json() for scan in analysis.scans])
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
    resamples: dict[str, Any] = {
        prefix + name: estimate.resamples
        for prefix, result in named.items()
        for name, estimate in result.estimates.items()
        if not estimate.reason
    }
    np.savez(folder / "resamples.npz", **resamples)
    points = (id(p) for result in analysis.models for p in result.points)
    return dict(zip(points, rows, strict=True))


def _remove_earlier(out: Path, folder: Path) -> None:
    """A file left by an earlier analysis would pass for a part of this one."""
    every = (*sum(FIGURES.values(), ()), figures.phase_diagram)
    ours = (
        rf"((model|scan|joint)\d+_)?({'|'.join(f.__name__ for f in every)})\.(png|pdf)|scans\.json"
    )
    for path in out.iterdir() if (out / "report.html").exists() else ():
        if re.fullmatch(ours, path.name) and not (folder / path.name).exists():
            path.unlink(missing_ok=True)
