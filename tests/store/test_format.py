"""The files: what plain h5py finds in them, and how they are read and merged."""

import json

import h5py
import numpy as np
import pytest

from gmm_mpi import BadInput, Study, __version__, load, run
from gmm_mpi.store import manifest
from gmm_mpi.store.directory import OutputDirectory
from tests.comparison import require_same

KEYS = {"L": [4, 6], "sigma2": 0.2, "v": 0.8, "chains": 2, "steps": 300, "thermalize": 10}
STUDY = Study(**KEYS, seed=3, snapshot_every=100, measure=["profile"])


@pytest.fixture
def unmerged(tmp_path, monkeypatch):
    """The same study as many commits leave it."""
    with monkeypatch.context() as patch:
        patch.setattr(OutputDirectory, "compact", lambda *_, **__: True)
        run(STUDY, tmp_path / "unmerged", checkpoint_every=0)
    return tmp_path / "unmerged"


def files(directory, kind):
    return sorted(directory.glob(f"data/{kind}-*.h5"))


def test_plain_h5py_reads_the_same_as_the_store(finished):
    chains = {chain.id: chain for chain in load(finished).chains}
    streams = set()
    for path in files(finished, "*"):
        with h5py.File(path) as file:
            assert file.attrs["format_version"] == 1
            assert file.attrs["code_version"].decode() == __version__
            assert Study.from_dict(json.loads(file.attrs["study"])) == STUDY
            for name, table, first, rows, offset in file["pieces"][:]:
                chain, stream = chains[name.decode()], table.decode().split("/")[0]
                found = {key: data[offset : offset + rows] for key, data in file[table].items()}
                streams.add(stream)
                if stream == "series":
                    np.testing.assert_equal(found, chain.series(None, first, first + rows))
                else:
                    field = chain.field() if stream == "field" else [*chain.snapshots()][first][1:]
                    np.testing.assert_equal((found["phi"][0], found["z"][0]), field)
    assert streams == {"series", "snapshots", "field"}


def test_a_lost_manifest_is_rebuilt_with_its_drawn_seed(tmp_path):
    run(Study(**KEYS), tmp_path)
    before = (tmp_path / "study.json").read_bytes()
    (tmp_path / "study.json").unlink()
    with pytest.raises(BadInput, match="incompatible"):
        run(Study(**KEYS | {"sigma2": 0.3}), tmp_path)
    assert run(Study(**KEYS), tmp_path).sampling_seconds == 0
    assert (tmp_path / "study.json").read_bytes() == before


def test_a_newer_format_is_refused(copy, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(manifest, "FORMAT_VERSION", 4)
        manifest.write_manifest(copy, manifest.read_manifest(copy))
    with pytest.raises(BadInput, match="format version 4"):
        load(copy)


def test_a_reader_outlives_a_compaction(unmerged, finished):
    early = load(unmerged).chains[-1]
    early.field()
    assert len(files(unmerged, "*")) > 20
    run(STUDY, unmerged)
    assert len(files(unmerged, "*")) == 2
    expected = load(finished).chains[-1]
    np.testing.assert_equal((early.series(), early.field()), (expected.series(), expected.field()))


def test_a_compaction_cut_short_leaves_no_row_twice(unmerged, finished, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(OutputDirectory, "_delete", lambda _, paths: None)
        run(STUDY, unmerged)
    require_same(unmerged, finished)
    run(STUDY, unmerged)
    require_same(unmerged, finished)
    sizes = [files(directory, "series")[0].stat().st_size for directory in (unmerged, finished)]
    assert sizes[0] < 1.1 * sizes[1]


def test_rows_are_read_by_name_and_range(unmerged):
    chain = load(unmerged).chains[1]
    whole = chain.series()
    assert whole["profile_phi_0"].shape == (300, 6)
    for start, stop in [(0, 1), (95, 205), (299, 999), (300, None), (-7, None), (9, 3)]:
        part = chain.series(["z", "profile_phi_0"], start, stop)
        np.testing.assert_equal(part, {name: whole[name][start:stop] for name in part})
    with pytest.raises(BadInput, match="no column 'zz'"):
        chain.series(["zz"])


def test_what_is_not_an_output_directory_is_refused(tmp_path):
    with pytest.raises(BadInput, match="not an output directory"):
        load(tmp_path)
