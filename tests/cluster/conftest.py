"""Several hosts on one machine: network namespaces that can reach each other and nothing else."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import gmm_mpi

ISOLATE = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])


class Cluster:
    def __init__(self, folder, hosts):
        self.folder, self.hosts, self.started = folder, hosts, []
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("SLURM_", "PBS_"))}
        self.env |= {
            "PATH": f"{folder}:{PATH}",  # for its ssh
            "TMPDIR": str(folder / "local"),
            # Each MPI ignores the other's variables.
            "PRTE_MCA_hwloc_default_binding_policy": "none",  # the hosts share their cores
            "OMPI_MCA_btl": "self,sm,tcp",
            "UCX_TLS": "self,tcp",
            "FI_PROVIDER": "tcp",
        }
        self.env.pop("PRTE_MCA_rmaps_default_mapping_policy")  # puts all ranks on the first host
        command = [*ISOLATE, Path(__file__).with_name("hosts.sh"), folder, *hosts]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.switch = subprocess.Popen(command, env=self.env, **pipes)
        self.started.append(self.switch)
        assert self.switch.stdout.readline() == b"ready\n"

    def close(self):
        while self.started:
            self.started.pop(0).communicate(timeout=60)  # the switch is first, and ends the rest

    def start(self, host, command):
        """Starts a shell command on a host, or on the switch if that is None."""
        spaces = f"/proc/{self.switch.pid}/ns"
        enter = [f"--net={spaces}/net", f"--mount={spaces}/mnt", f"--pid={spaces}/pid_for_children"]
        if host:
            command = "exec " + shlex.join([str(self.folder / "ssh"), host, command])
        process = subprocess.Popen(
            ["nsenter", *enter, f"--wdns={self.folder}", "sh", "-c", command],
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.started.append(process)
        return process

    def run(self, host, command, status=0):
        process = self.start(host, command)
        output, _ = process.communicate(timeout=300)
        self.started.remove(process)
        assert process.returncode == status, f"{command}\n{output}"
        return output

    def bytes_sent(self, host):
        return int(self.run(host, "cat /sys/class/net/eth0/statistics/tx_bytes"))

    def kill(self, host):
        """Kills what runs on a host. Its first process, which only holds the namespaces, stays."""
        first = (self.folder / f"{host}.pid").read_text().strip()
        its_own = f"[ $p/ns/net -ef /proc/{first}/ns/net ] && [ $p != /proc/{first} ]"
        self.run(None, f"for p in /proc/[0-9]*; do {its_own} && kill -9 ${{p#/proc/}}; done; :")

    def lose(self, host):
        """As in a power cut, the host falls silent without closing its connections."""
        self.run(None, f"ip link set {host} down")
        self.kill(host)

    @staticmethod
    def wait_for(condition, job=None, seconds=200):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert not job or job.poll() is None, job.stdout.read()
            assert time.monotonic() < deadline, "timed out"
            time.sleep(0.5)
        return result


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Hosts n1 to n4."""
    tools = all(shutil.which(tool, path=PATH) for tool in ("ip", "unshare", "nsenter"))
    if not tools or subprocess.run([*ISOLATE, "true"], capture_output=True).returncode:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("needs iproute2, util-linux, and the right to make namespaces")
    cluster = Cluster(tmp_path_factory.mktemp("cluster"), ["n1", "n2", "n3", "n4"])
    yield cluster
    cluster.close()


@pytest.fixture(scope="session")
def status(gmm):
    """What `status --json` says of a directory, with the least of its chains' committed steps."""

    def ask(directory):
        result = gmm("status", directory, "--json")
        found = {"running": [], "chains": []} if result.returncode else json.loads(result.stdout)
        return found | {"steps": min((chain["steps"] for chain in found["chains"]), default=0)}

    return ask


@pytest.fixture(scope="session")
def undisturbed(gmm, tmp_path_factory):
    """Asserts that a directory holds what one rank alone makes of a study."""

    def compare(directory, study, *options):
        folder = tmp_path_factory.mktemp("alone")
        result = gmm("run", study, "-o", folder, *options)
        assert result.returncode == 0, result.stderr
        found, expected = gmm_mpi.load(directory), gmm_mpi.load(folder)
        assert found.complete
        for ours, theirs in zip(found.chains, expected.chains, strict=True):
            assert (ours.id, ours.checksum) == (theirs.id, theirs.checksum)
            np.testing.assert_array_equal(ours.field(), theirs.field())
            np.testing.assert_array_equal(ours.series()["z"], theirs.series()["z"])

    return compare
