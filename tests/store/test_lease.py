import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import msgspec
import pytest

from gmm_mpi.errors import BadInput
from gmm_mpi.store import lease
from gmm_mpi.store.lease import Holder, Lease, live_holders


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    for name, seconds in {"HEARTBEAT": 0.05, "GRACE": 0.1}.items():
        monkeypatch.setattr(lease, name, seconds)


@contextmanager
def held(directory, shard=lease.WHOLE, machine=None, say=print):
    mine = Lease(directory, shard)
    mine.holder.machine = machine or mine.holder.machine
    try:
        while not mine.acquire(say):
            pass
        yield mine
    finally:
        mine.release()


@pytest.mark.parametrize("machine", [None, "another"])
def test_a_second_job_is_refused_until_the_first_ends(tmp_path, machine):
    with held(tmp_path, machine=machine):
        with pytest.raises(BadInput, match="in use by another job"), held(tmp_path):
            pass
        assert len(live_holders(tmp_path)) == 1
    with held(tmp_path) as second:
        second.require_held()
    assert not list(tmp_path.iterdir())


def test_only_shards_of_one_array_run_side_by_side(tmp_path):
    with held(tmp_path, (0, 3)), held(tmp_path, (1, 3)):
        allowed = [s for s in [(1, 3), (2, 4), (0, 1), (2, 3)] if not Lease(tmp_path, s)._rivals()]
    assert allowed == [(2, 3)]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_killed_job_on_this_machine_holds_nothing(tmp_path):
    code = (
        "import os, sys, pathlib; from gmm_mpi.store.lease import Lease;"
        "Lease(pathlib.Path(sys.argv[1])).acquire(print); os.kill(os.getpid(), 9)"
    )
    with subprocess.Popen([sys.executable, "-c", code, tmp_path]) as job:
        os.waitid(os.P_PID, job.pid, os.WEXITED | os.WNOWAIT)  # dead, but not yet reaped
        assert len(lease.read_leases(tmp_path)) == 1 and not live_holders(tmp_path)
        successor = Lease(tmp_path)
        assert successor.acquire(print)
        successor.release()


def test_a_silent_lease_of_another_machine_expires_by_the_file_systems_clock(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY", 1.0)
    monkeypatch.setattr(time, "time", lambda: 0.0)
    (tmp_path / "leases").mkdir()
    stale = tmp_path / "leases/stale.json"
    stale.write_bytes(msgspec.json.encode(Holder("node7", 1, "another", None, lease.WHOLE)))
    beat = stale.stat().st_mtime
    with held(tmp_path) as mine:
        assert mine.path.stat().st_mtime > beat + 1.0 and not stale.exists()


def test_a_job_notices_that_it_has_lost_its_lease(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "HEARTBEAT", 60)
    with held(tmp_path) as mine:
        mine.path.unlink()
        with pytest.raises(OSError, match="lost its lease"):
            mine.require_held()


@pytest.mark.parametrize("machine", [None, "another"])
def test_a_copy_of_a_running_directory_is_free(tmp_path, machine):
    with held(tmp_path / "first", machine=machine):
        copy = shutil.copytree(
            tmp_path / "first",
            tmp_path / "copy",
            ignore=lambda _, names: [n for n in names if n.endswith(".tmp")],
        )
        (link := tmp_path / "link").symlink_to("first")
        assert not live_holders(copy) and live_holders(link)
        with held(copy):
            assert len(lease.read_leases(copy)) == 1


def test_a_suspended_shard_loses_its_lease_to_a_rival_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "HEARTBEAT", 60)
    with held(tmp_path, (0, 2), machine="another") as suspended:
        os.utime(suspended.path, (0, 0))
        with held(tmp_path, (1, 2)):
            suspended.require_held()
        with held(tmp_path, (0, 2)), pytest.raises(OSError, match="lost its lease"):
            suspended.require_held()
