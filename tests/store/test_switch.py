"""Chains that go on in block sums after raw rows."""

import json
import shutil

import numpy as np
import pytest

from gmm_mpi import BadInput, Study, load, run
from gmm_mpi.campaign import compatibility
from gmm_mpi.fss import summarize
from tests.comparison import require_same

KEYS = {"L": [4, 8], "sigma2": 0.2, "v": 0.8, "chains": 2, "seed": 5, "measure_every": 2}
KEYS |= {"snapshot_every": 100, "measure": ["correlator"]}
OWN = {"corner": lambda chain: chain.read()[0][0, :2]}


def go(directory, steps, block=0, **options):
    run(Study(**KEYS, steps=steps, block=block), directory, observables=OWN, quiet=True, **options)


def version(directory):
    return json.loads((directory / "study.json").read_text())["format_version"]


@pytest.mark.parametrize(("raw", "block", "kept"), [(420, 70, 210), (333, 70, 210), (101, 1, 50)])
def test_they_read_as_if_they_had_always_had_blocks(tmp_path, steps_taken, raw, block, kept):
    grown, fresh = tmp_path / "grown", tmp_path / "fresh"
    go(grown, raw)
    before = [chain.series() for chain in load(grown).chains]
    assert version(grown) == 1
    for steps in (raw, raw + 30, 1000, 1500):
        go(grown, steps, block, checkpoint_every=0)
        assert {chain.rows for chain in load(grown).chains} == {steps // 2 // block}
    for chain, rows in zip(load(grown).chains, before, strict=True):
        assert steps_taken[chain.id] == chain.thermalization + 1500
        assert (chain.raw.rows, chain.raw.block) == (kept, 0)
        np.testing.assert_equal(chain.raw.series(stop=raw // 2), rows)
    go(fresh, 1500, block)
    require_same(grown, fresh)
    assert (version(grown), version(fresh)) == (2, 1)
    ours, theirs = (load(x).chains[0].series(["grid_m2"], 2, 60) for x in (grown, fresh))
    np.testing.assert_allclose(ours["grid_m2"], theirs["grid_m2"])
    for ours, theirs in zip(summarize(grown), summarize(fresh), strict=True):
        assert ours["m2"] == pytest.approx(theirs["m2"])


def test_any_file_may_be_lost(tmp_path, monkeypatch):
    whole, fresh = tmp_path / "whole", tmp_path / "fresh"
    go(fresh, 1500, 70)
    with monkeypatch.context() as patch:
        patch.setattr("gmm_mpi.store.directory.choose_merges", lambda *_: [])
        for steps, block in [(333, 0), (1000, 70), (1200, 70)]:
            go(whole, steps, block)
    for number, path in enumerate(sorted(whole.glob("data/series-*"))):
        for also in ("nothing", "study.json"):
            copy = shutil.copytree(whole, tmp_path / f"{number}-{also}")
            (copy / "data" / path.name).unlink()
            (copy / also).unlink(missing_ok=True)
            go(copy, 1500, 70)
            require_same(copy, fresh)
    assert number >= 2


def test_the_switch_is_made_by_a_lone_job_and_stands_once_it_has_summed(tmp_path, monkeypatch):
    for block in (0, 100, 7, 0):
        go(tmp_path, 300, block)
        assert load(tmp_path).chains[0].rows == 150 // (block or 1)
    with monkeypatch.context() as patch:
        other = type("Job", (), {"pid": -1})
        patch.setattr(compatibility, "live_holders", lambda _: [other])
        with pytest.raises(BadInput, match="only a job that is alone"):
            go(tmp_path, 600, 10)
    go(tmp_path, 600, 10)
    for block in (0, 20):
        with pytest.raises(BadInput, match=f"block = 10, not {block}"):
            go(tmp_path, 600, block)


@pytest.mark.parametrize("later", [[(1100, 50)], [(1100, 0), (1500, 0)], [(1100, 20), (1140, 20)]])
def test_a_killed_jobs_unfinished_block_is_not_taken_up(tmp_path, monkeypatch, later):
    """Its checkpoint was published, and its marks were not. 550 rows leave 50 of 100 carried."""
    go(tmp_path / "out", 200)
    before = {*tmp_path.glob("out/data/series-*")}
    with monkeypatch.context() as patch:
        patch.setattr("gmm_mpi.store.directory.choose_merges", lambda *_: [])
        go(tmp_path / "out", 1100, 100)
    for path in {*tmp_path.glob("out/data/series-*")} - before:
        path.unlink()
    block = later[-1][1] or 50
    for steps, own in [*later, (2000, block)]:
        go(tmp_path / "out", steps, own)
    go(tmp_path / "fresh", 2000, block)
    require_same(tmp_path / "out", tmp_path / "fresh")


def test_an_open_directory_keeps_its_raw_rows_through_a_switch(tmp_path):
    go(tmp_path, 300)
    early = load(tmp_path)
    go(tmp_path, 1000, 50)
    assert {len(chain.series(["phi"])["phi"]) for chain in early.chains} == {150}
    assert {len(chain.series()["grid_m2"]) for chain in early.intact().chains} == {10}
