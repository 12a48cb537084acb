"""The whole benchmark: printed as it runs, and kept in a folder."""

import json
import tempfile
from pathlib import Path

from llvmlite.binding import get_host_cpu_name

from gmm_mpi import __version__
from gmm_mpi.bench.scaling import Row, draw_scaling, scaling_rows, strong_lattices, weak_lattices
from gmm_mpi.bench.timing import CORE_EXTENT, SHAPES, build_baseline, speed_rows, study_keys
from gmm_mpi.boxes import shape_text
from gmm_mpi.collective import Comm, on_root, rest_until_all_arrive
from gmm_mpi.sampling.compiling import compile_kernels
from gmm_mpi.study import Study

DEVICE_TITLE = """Near v_c on {}, and the cores ({}) that would do as much.
The default step is measured every step. Many chains are a whole run, with block sums."""
SPLIT_TITLE = """
One lattice, split. The speed-up is over the one core above. The efficiency is the speed over that
of the same ranks, each running an unsplit lattice of one share's size."""


def _line(row: Row) -> str:
    line = f"{shape_text(row['shape']):>14} {row['update']:>9} {row['ns']:9.3f}"
    if "scaling" in row:
        line += f" {row['scaling']:>10} {row['ranks']:9}"
        return f"{line} {row['speedup']:8.2f}x {row['efficiency']:10.2f}"
    line += f" {row['measuring_ns']:10.3f}"
    if "baseline_ns" in row:
        line += f" {row['baseline_ns']:9.2f} {row['baseline_ns'] / row['ns']:8.1f}x"
    return line


def run_bench(
    comm: Comm, output: Path, dim: int, extent: int | None, seconds: float, baseline: Path | None
) -> None:
    """Collective. Ranks that are not being timed sleep."""
    split = (CORE_EXTENT[dim] if extent is None else extent,) * dim
    # While others wait, no rank steps through more than this.
    small = (min(split[0], CORE_EXTENT[dim]),) * dim
    shapes = (small,) if comm.size > 1 else SHAPES if extent is None else (split,)
    compile_kernels([Study(**study_keys(shape)).chain().point for shape in (*shapes, split)], comm)
    strong, weak = strong_lattices(split, comm.size, seconds), weak_lattices(small, comm.size)
    on_root(comm, lambda: output.mkdir(parents=True, exist_ok=True))
    rows, head = [], f"{'shape':>14} {'step':>9} {'ns':>9}"

    def keep(row: Row) -> None:
        rows.append(row)
        print(_line(row), flush=True)

    with tempfile.TemporaryDirectory() as folder:
        program = on_root(comm, lambda: baseline and build_baseline(baseline, Path(folder)))
        if comm.rank == 0:
            print(f"Nanoseconds per site and step near v_c, on one core ({get_host_cpu_name()})")
            print(f"{head} {'measuring':>10}" + f" {'C':>9} {'ratio':>9}" * bool(program))
            for row in speed_rows(shapes, program, seconds):
                keep(row)
    rest_until_all_arrive(comm)
    if comm.size > 1:
        if comm.rank == 0:
            print(SPLIT_TITLE)
            print(f"{head} {'scaling':>10} {'ranks':>9} {'speed-up':>9} {'efficiency':>10}")
        one_core_ns = {row["update"]: row["ns"] for row in rows}
        for kind, lattices in (("strong", strong), ("weak", weak)):
            for row in scaling_rows(comm, kind, lattices, one_core_ns, seconds):
                keep(row)
    if comm.rank == 0:
        if comm.size > 1:
            draw_scaling([row for row in rows if "scaling" in row], output / "scaling")
        _save(output, rows=rows)


def _save(output: Path, **found: object) -> None:
    record = {"version": __version__, "cpu": get_host_cpu_name(), **found}
    (output / "bench.json").write_text(json.dumps(record, indent=1))
    print(f"\nSaved in {output}")


def bench_device(output: Path, device: str, dim: int, extent: int | None, seconds: float) -> None:
    from gmm_mpi.bench.gpu import device_rows
    from gmm_mpi.gpu.device import open_device

    name, rows = open_device(device).name, []
    output.mkdir(parents=True, exist_ok=True)
    print(DEVICE_TITLE.format(name, get_host_cpu_name()))
    print(f"{'shape':>14} {'chains':>7} {'step':>9} {'sites/ns':>9} {'cores':>9}")
    for row in device_rows(device, dim, extent, seconds):
        rows.append(row)
        case = f"{shape_text(row['shape']):>14} {row['chains']:7} {row['update']:>9}"
        print(f"{case} {row['sites_per_ns']:9.3g} {row['cores']:9.3g}", flush=True)
    _save(output, device=name, rows=rows)
