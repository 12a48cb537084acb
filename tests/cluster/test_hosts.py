"""One lattice on several hosts, which talk over TCP under whichever MPI this Python has."""

import os
import time
from pathlib import Path

import h5py

NODE_LOCAL = Path(__file__).parents[2] / "jobscripts" / "node-local"
STUDY = """shape = [50, 64]
sigma2 = 0.2
v = 0.84
chains = 1
thermalize = 0
steps = 1_000_000
seed = 1
"""


def test_check_sees_three_nodes_and_the_messages_cross_the_network(cluster):
    output = cluster.run("n1", "mpirun -n 3 -host n1,n2,n3 python -m gmm_mpi check")
    assert "ranks: 3, nodes: 3" in output
    assert ("parallel" in output) == h5py.get_config().mpi
    assert all(cluster.bytes_sent(host) > 4e6 for host in ("n1", "n2", "n3"))  # its long message


def test_a_run_outlives_the_loss_of_hosts(cluster, status, undisturbed):
    study, out = cluster.folder / "study.toml", cluster.folder / "out"
    study.write_text(STUDY)

    def on(*hosts):
        run = f"python -m gmm_mpi run study.toml -o out --ranks-per-chain {len(hosts)}"
        return f"mpirun -n {len(hosts)} -host {','.join(hosts)} {run} --checkpoint-every 0.5"

    def start_and_commit(*hosts):
        steps, job = status(out)["steps"], cluster.start(hosts[0], on(*hosts))
        cluster.wait_for(lambda: status(out)["steps"] > steps, job)
        assert [lease["host"] for lease in status(out)["running"]] == [hosts[0]]
        return job

    job = start_and_commit("n1", "n2", "n3")
    assert "in use by another job" in cluster.run("n4", on("n4"), status=2)
    cluster.kill("n3")
    job.wait(timeout=60)  # Open MPI's status is 0 here
    assert not status(out)["complete"]

    start_and_commit("n1", "n4", "n2")
    cluster.lose("n1")  # which holds rank 0, the lease and mpirun
    for host in ("n2", "n4"):
        cluster.kill(host)  # as the scheduler would
    (lease,) = (out / "leases").glob("*.json")
    os.utime(lease, (time.time() - 61,) * 2)  # saves waiting for it to expire

    steps = f"steps={status(out)['steps'] + 20}"
    cluster.run("n4", f"{on('n4', 'n3', 'n2')} --set {steps}")
    undisturbed(out, study, "--set", steps)


def test_a_packed_environment_is_unpacked_once_and_imported_from_the_local_disk(cluster):
    (cluster.folder / "where.py").write_text(
        "import sys, gmm_mpi.check\n"
        "files = [getattr(module, '__file__', None) for module in sys.modules.values()]\n"
        "shared = [f for f in files if f and '/local/' not in f and f != __file__]\n"
        "assert not shared, shared\n"
    )
    cluster.run("n2", f"'{NODE_LOCAL}' pack env.tar")
    mpirun = f"mpirun -n 3 -host n2:2,n3:1 '{NODE_LOCAL}' env.tar python"
    cluster.run("n2", f"{mpirun} where.py")
    (cluster.folder / "small.toml").write_text(STUDY.replace("1_000_000", "10"))
    cluster.run("n2", f"{mpirun} -m gmm_mpi run small.toml -o staged --ranks-per-chain 3")
    (cluster.folder / "env.tar").unlink()
    assert len(cluster.run("n2", "ls -d local/gmm_mpi-local-*/*/ready").split()) == 1
