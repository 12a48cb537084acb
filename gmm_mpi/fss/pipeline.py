"""From output directories to results, and from those to files."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from gmm_mpi.errors import BadInput
from gmm_mpi.fss.report import tables
from gmm_mpi.fss.results import ModelResult
from gmm_mpi.fss.scaling.models import analyze_chains
from gmm_mpi.fss.statistics.export import as_csv, as_json, point_row
from gmm_mpi.fss.statistics.loading import Directories, as_paths, read_stores
from gmm_mpi.study.settings import read_settings

METHODS = ("default", "paper")


@dataclass(frozen=True)
class Analysis:
    directories: list[str]
    method: str
    complete: bool
    models: list[ModelResult]
    out: Path

    def table(self) -> str:
        parts = [tables.terminal(result) for result in self.models]
        if not self.complete:
            parts.append("The run is unfinished: resume it for the rest of the data.")
        return "\n\n".join(parts)

    def to_json(self) -> list[dict[str, Any]]:
        return [result.to_json() for result in self.models]

    def write(self) -> None:
        """The numbers, the figures and the report, into `out`. Each file appears whole."""
        self.out.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=self.out, prefix=".unfinished-") as folder:
            self._write_numbers(Path(folder))
            self._write_report(Path(folder))
            for path in Path(folder).iterdir():
                path.replace(self.out / path.name)

    def _write_numbers(self, folder: Path) -> None:
        texts = {
            "results.json": as_json(self.to_json()),
            "results.csv": tables.spreadsheet(self.models),
            "results.tex": tables.latex(self.models),
            "points.csv": as_csv([point_row(p) for result in self.models for p in result.points]),
        }
        for name, text in texts.items():
            (folder / name).write_text(text, encoding="utf-8")
        resamples: dict[str, Any] = {
            self._prefix(i) + name: estimate.resamples
            for i, result in enumerate(self.models)
            for name, estimate in result.estimates.items()
            if not estimate.reason
        }
        np.savez(folder / "resamples.npz", **resamples)

    def _prefix(self, index: int) -> str:
        return f"model{index + 1}_" if len(self.models) > 1 else ""

    def _write_report(self, folder: Path) -> None:
        from gmm_mpi.fss import figures  # Matplotlib takes a while to import
        from gmm_mpi.fss.report import page

        def draw(function: Callable, subject: Any, prefix: str = "") -> list[page.Picture]:
            if not (figure := function(subject)):
                return []
            stem = folder / f"{prefix}{function.__name__}"
            figures.save(figure, stem)
            caption = " ".join((function.__doc__ or "").split())
            return [page.Picture(Path(f"{stem}.png"), caption, len(figure.axes) > 1)]

        pictures = [
            [x for function in figures.OF_A_MODEL for x in draw(function, result, self._prefix(i))]
            for i, result in enumerate(self.models)
        ]
        facts = {"method": self.method, "directories": self.directories, "complete": self.complete}
        html = page.render(self.models, pictures, draw(figures.phase_diagram, self.models), **facts)
        (folder / "report.html").write_text(html, encoding="utf-8")
        # A figure left by an earlier analysis would pass for a part of this one.
        names = "|".join(f.__name__ for f in (*figures.OF_A_MODEL, figures.phase_diagram))
        for path in self.out.iterdir() if (self.out / "report.html").exists() else ():
            is_ours = re.fullmatch(rf"(model\d+_)?({names})\.(png|pdf)", path.name)
            if is_ours and not (folder / path.name).exists():
                path.unlink(missing_ok=True)


def analyze(
    directories: Directories,
    method: str = "default",
    out: str | os.PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    write: bool = True,
) -> Analysis:
    """Finite-size scaling of one or several output directories, finished or not. One process
    calls this. `settings` replace keys of the first study's [analysis] table. Files go to `out`,
    by default the first directory's analysis/, unless `write` is false."""
    if method not in METHODS:
        raise BadInput(f"unknown method {method!r}: choose {' or '.join(METHODS)}")
    paths = as_paths(directories)
    stores = read_stores(paths)
    chosen = read_settings(stores[0].study.get("analysis") or {}, settings or {})
    folder = Path(paths[0], "analysis") if out is None else Path(out)
    if write and folder.exists() and not folder.is_dir():
        raise BadInput(f"{folder} is a file: name a directory for the results")
    models = analyze_chains((chain for store in stores for chain in store.chains), method, chosen)
    analysis = Analysis(paths, method, all(store.complete for store in stores), models, folder)
    if write:
        analysis.write()
    return analysis
