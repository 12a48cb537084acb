"""What docs/architecture.md says: the order of the layers, and its two worked examples."""

import ast
import inspect
import re
import shutil
import sys

import gmm_mpi
from tests.conftest import ROOT, run_to_end

PAGE = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
TRIAL = """
import numpy as np
import gmm_mpi
from gmm_mpi.fss import summarize
from gmm_mpi.model.exact import moments

study = gmm_mpi.Study(L=4, sigma2=0.5, v=0.9, update=["overrelax", "gibbs"], block=100, seed=1)
chain = gmm_mpi.Chain(study.chain())
assert np.isclose(chain.sample(3)["phi4"][-1], (chain.read()[0] ** 4).sum())
gmm_mpi.run(study, "out")
(row,), exact = summarize("out"), moments((4, 4), 0.5, 0.9)
assert all(abs(row[n] - exact[n]) < 4 * row[n + "_err"] < 0.02 for n in ("m2", "phi2")), row
assert row["phi4"] > 16 * row["phi2"] ** 2
"""


def test_each_layer_imports_only_from_those_before_it():
    table = PAGE.partition("## Layers")[2].partition("\n## ")[0]
    rows = [re.findall(r"`(\w+)", cell) for cell in re.findall(r"^\| (`.*?) \|", table, re.M)]
    height = {name: place for place, row in enumerate(rows) for name in row}
    for path in (ROOT / "gmm_mpi").rglob("*.py"):
        layer = path.relative_to(ROOT / "gmm_mpi").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom) and not layer.startswith("__"):
                for alias in node.names:
                    name = f"{getattr(node, 'module', '')}.{alias.name}"
                    if found := re.match(r"\.?gmm_mpi\.([a-zA-Z]\w*)", name):
                        needed = height.get(found[1], len(rows) - 1)  # the API is for commands
                        assert needed <= height[layer], (path, name)


def test_the_worked_examples_need_nothing_more(tmp_path):
    shutil.copytree(ROOT / "gmm_mpi", tmp_path / "gmm_mpi")
    edits = re.findall(r"```python\n# (At the end of|In the table of) (\S+)\n(.*?)```", PAGE, re.S)
    assert len(edits) == 4
    for where, name, code in edits:
        text = (path := tmp_path / name).read_text(encoding="utf-8")
        edited = text + code if "end" in where else text.replace("\n}\n", f"\n{code}}}\n", 1)
        path.write_text(edited, encoding="utf-8")
    env = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    result = run_to_end([sys.executable, "-c", TRIAL], cwd=tmp_path, env=env, timeout=300)
    assert result.returncode == 0, result.stderr


def test_public_signatures_need_no_layer_that_is_loaded_late():
    for name in set(gmm_mpi.__all__) - {"BadInput"}:
        assert inspect.signature(getattr(gmm_mpi, name)).parameters
