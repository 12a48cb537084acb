"""Damage is named, costs only the chains that it touches, and is healed by running again."""

import json
import random
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from click.testing import CliRunner

from gmm_mpi import BadInput, Study, analyze, load, run
from gmm_mpi.campaign.running_chain import RunningChain
from gmm_mpi.cli import program
from gmm_mpi.fss import summarize
from gmm_mpi.store import Damage
from gmm_mpi.store.directory import OutputDirectory
from tests.comparison import SINCE_0_3, require_same

FIXTURES = Path(__file__).parents[1] / "fixtures"
KEYS = {"L": [4, 6], "sigma2": 0.2, "v": 0.8, "chains": 2, "steps": 600, "thermalize": 10}
KEYS |= {"seed": 3, "snapshot_every": 300}
STUDY = Study(**KEYS)


def files(directory, kind):
    return sorted(directory.glob(f"data/{kind}-*.h5"))


def flip(path, place):
    data = bytearray(path.read_bytes())
    data[place % len(data)] ^= 1 << place % 8
    path.write_bytes(data)


def truncate(path, place):
    path.write_bytes(path.read_bytes()[: place % path.stat().st_size])


def spoil(path, stream, chain, column="phi", first=None):
    """Flips a bit of one chain's data, which plain h5py finds."""
    with h5py.File(path) as file:
        table, offset = next(
            (table, offset)
            for owner, table, start, _, offset in file["pieces"][:]
            if owner.decode() == chain and table.decode().startswith(stream)
            if first in (None, start)
        )
        data = file[table][column]
        place = data.id.get_offset() + offset * data.nbytes // len(data)
    flip(path, int(place))


def status(directory, *options):
    return CliRunner().invoke(program, ["status", str(directory), *options]).output


@pytest.mark.parametrize("harm", [flip, truncate])
@pytest.mark.parametrize("pattern", ["study.json", "data/series-*", "data/checkpoint-*"])
def test_damage_anywhere_is_named_and_gives_no_wrong_row(copy, finished, pattern, harm):
    (path,) = copy.glob(pattern)
    sound, rng = path.read_bytes(), random.Random(1)
    expected = {chain.id: chain.series() for chain in load(finished).chains}
    for place in [*range(-40, 60), *(rng.randrange(len(sound)) for _ in range(200))]:
        harm(path, place)
        report = json.loads(status(copy, "--json"))
        assert not report["complete"] and path.name in report["damage"][0]
        whole = [chain for chain in load(copy).intact().chains if chain.steps]
        assert len(whole) >= 3 or (harm is truncate and not -100 < place < 0)
        for chain in whole:
            np.testing.assert_equal(chain.series(), expected[chain.id])
        path.write_bytes(sound)


@pytest.mark.parametrize(
    ("kind", "stream"), [("series", "series"), ("series", "snapshots"), ("checkpoint", "field")]
)
def test_only_the_chain_that_was_hit_is_recomputed(
    copy, finished, steps_taken, capsys, kind, stream
):
    hit, *others = load(copy).chains
    spoil(path := files(copy, kind)[0], stream, hit.id)
    with pytest.raises(Damage, match=path.name):
        hit.series(), list(hit.snapshots()), hit.field()
    assert all(len(chain.series()["z"]) == 600 and chain.field() for chain in others)
    assert "complete" not in status(copy) and path.name in status(copy)
    assert run(STUDY, copy).complete
    assert steps_taken == {hit.id: 610}
    assert f"{path.name} is damaged" in (said := capsys.readouterr().err) and "3 done" in said
    assert "is complete" in status(copy) and path.with_suffix(".damaged").exists()
    require_same(copy, finished)


@pytest.mark.parametrize("pattern", ["study.json", "data/series-*", "data/checkpoint-*"])
def test_a_lost_last_byte_costs_no_step(copy, finished, steps_taken, capsys, pattern):
    truncate(path := next(copy.glob(pattern)), -1)
    assert summarize(copy) == summarize(finished)
    assert run(STUDY, copy).complete and not steps_taken
    assert path.name in capsys.readouterr().err and "is complete" in status(copy)
    require_same(copy, finished)


@pytest.mark.parametrize("kind", ["series", "checkpoint"])
def test_a_file_of_which_nothing_is_left_is_recomputed(copy, finished, kind):
    truncate(files(copy, kind)[0], 10)
    assert run(STUDY, copy).complete and "is complete" in status(copy)
    require_same(copy, finished)


def test_the_analysis_takes_the_intact_chains_and_says_so(copy, caplog):
    spoil(path := files(copy, "series")[0], "series", load(copy).chains[0].id)
    assert not load(copy).complete
    assert [row["chains"] for row in summarize(copy)] == [1, 2]
    assert not analyze(copy, write=False).complete
    assert caplog.text.count(path.name) == 2


def test_each_shard_heals_its_own_chains(copy, finished, steps_taken):
    for chain in load(copy).chains:
        spoil(files(copy, "series")[0], "series", chain.id)
    for index in range(4):
        assert run(STUDY, copy, shard=(index, 4)).complete and len(steps_taken) == index + 1
    require_same(copy, finished)


def test_a_stop_does_not_make_a_run_forget_a_damaged_field(copy, finished):
    spoil(files(copy, "checkpoint")[0], "field", load(copy).chains[0].id)
    assert not run(STUDY, copy, walltime=1e-3).complete
    assert run(STUDY, copy).complete
    require_same(copy, finished)


def test_only_a_gap_is_recomputed_and_not_the_rows_after_it(tmp_path, steps_taken, monkeypatch):
    study = Study(**KEYS | {"L": 4, "chains": 1, "snapshot_every": 0})
    run(study, tmp_path / "calm")
    advance = RunningChain.advance
    monkeypatch.setattr(RunningChain, "advance", lambda job, _: advance(job, 100))
    with monkeypatch.context() as patch:
        patch.setattr(OutputDirectory, "compact", lambda *_, **__: True)
        run(study, out := tmp_path / "out", checkpoint_every=0)
    files(out, "series")[3].unlink()
    steps_taken.clear()
    run(study, out, checkpoint_every=0)
    assert list(steps_taken.values()) == [100]
    require_same(out, tmp_path / "calm")


def test_deleted_rows_are_recomputed_with_a_word(copy, finished, capsys):
    files(copy, "series")[0].unlink()
    assert run(STUDY, copy).complete
    assert "4 chain(s) lack rows" in capsys.readouterr().err
    require_same(copy, finished)


def test_a_finished_study_needs_no_checkpoints_until_it_grows(copy, tmp_path, steps_taken, capsys):
    files(copy, "checkpoint")[0].unlink()
    assert run(STUDY, copy).complete and not steps_taken and "is complete" in status(copy)
    run(grown := Study(**KEYS | {"steps": 700}), copy)
    assert "0 done" in (said := capsys.readouterr().err) and "4 chain(s) lack" in said
    run(grown, tmp_path / "fresh")
    require_same(copy, tmp_path / "fresh")


def test_damage_that_arises_during_a_run_is_healed_by_it(tmp_path, finished, monkeypatch):
    repair, harmed = OutputDirectory.repair, []

    def harming(output, stop):
        if not harmed:
            harmed.append(files(tmp_path, "series")[0])
            with h5py.File(harmed[0]) as file:
                chain = file["pieces"][0]["chain"].decode()
            spoil(harmed[0], "series", chain)
        return repair(output, stop)

    run(Study(**KEYS | {"steps": 300}), tmp_path)
    monkeypatch.setattr(OutputDirectory, "repair", harming)
    assert run(STUDY, tmp_path).complete and harmed[0].with_suffix(".damaged").exists()
    require_same(tmp_path, finished)


def test_a_damaged_checkpoint_falls_back_on_the_one_before(tmp_path, monkeypatch):
    study = Study(L=4, sigma2=0.2, v=0.8, chains=1, steps=10**9, measure_every=10**6, thermalize=0)
    steps = []
    for _ in range(4):
        assert not run(study, tmp_path, walltime=0.6).complete
        steps.append(load(tmp_path).chains[0].steps)
    assert len(files(tmp_path, "checkpoint")) == 2
    spoil(files(tmp_path, "checkpoint")[-1], "field", load(tmp_path).chains[0].id)
    starts = []
    monkeypatch.setattr(RunningChain, "advance", lambda job, _: starts.append(job.steps))
    run(study, tmp_path, walltime=0.01)
    assert starts[0] == steps[-2] > 0


def test_a_checkpoint_is_no_use_without_its_unfinished_block(tmp_path):
    keys = KEYS | {"L": 4, "block": 70, "snapshot_every": 0}
    run(Study(**keys | {"steps": 100}), out := tmp_path / "out")
    spoil(files(out, "checkpoint")[0], "carry", load(out).chains[0].id)
    for directory in (out, tmp_path / "calm"):
        run(Study(**keys), directory)
    require_same(out, tmp_path / "calm")


def test_a_field_that_several_ranks_wrote_has_its_own_checksums(mpirun, tmp_path, steps_taken):
    (study := tmp_path / "study.toml").write_text(
        "shape = [2, 600]\nsigma2 = 0.2\nv = 0.8\nchains = 3\nsteps = 5\nthermalize = 0"
    )
    line = ["-m", "gmm_mpi", "run", study, "-o", tmp_path, "--ranks-per-chain", 3]
    assert mpirun(3, *line).returncode == 0
    spoil(files(tmp_path, "checkpoint")[0], "field", hit := load(tmp_path).chains[1].id)
    run(Study.from_file(study), tmp_path)
    assert steps_taken == {hit: 5}


def test_a_search_for_the_critical_point_is_read_without_its_manifest(tmp_path):
    run(Study(dim=4, L=4, sigma2=0.2, v="critical", chains=1, steps=100, seed=1), tmp_path)
    rows = summarize(tmp_path)
    flip(tmp_path / "study.json", 500)
    assert summarize(tmp_path) == rows


@pytest.mark.parametrize(("harm", "place", "left"), [(truncate, -1, 4), (flip, 20_000, 0)])
def test_files_of_the_first_release_are_healed_too(tmp_path, harm, place, left):
    """They have checksums of slabs only, and no spare footer."""
    old = shutil.copytree(FIXTURES / "format1", tmp_path / "old")
    harm(files(old, "series")[0], place)
    assert sum(bool(chain.rows) for chain in load(old).intact().chains) == left
    for directory in (old, tmp_path / "fresh"):
        run(Study.from_file(FIXTURES / "format1.toml"), directory)
    require_same(old, tmp_path / "fresh", newer=SINCE_0_3)


def test_a_users_files_are_left_alone(tmp_path):
    names = ["data/my-notes.tmp", "data/series-my-1.h5", "data/series-all-000001.h5.old.tmp"]
    names += ["study.json.mine.tmp", "leases/flat.json", "leases/flat.tmp"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("mine")
    (draft := tmp_path / "data/series-all-000007.h5.0123abcd.tmp").write_text("a dead job's")
    assert run(STUDY, tmp_path).complete and load(tmp_path).complete
    assert all((tmp_path / name).read_text() == "mine" for name in names) and not draft.exists()


def test_a_users_study_json_is_not_taken_for_a_damaged_one(tmp_path):
    (tmp_path / "study.json").write_text("{}")
    with pytest.raises(BadInput, match="move it away"):
        run(STUDY, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["{}"]
