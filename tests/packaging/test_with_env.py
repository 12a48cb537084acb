"""run/with-env, with a stand-in for conda. CI and .ci/installs use the real thing."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CONDA = """#!/bin/sh
echo chatter
echo build >> log
test ! -e offline || exit 1
test ! -e fatal || { rm fatal; kill -$SIGNAL 0; }
sleep 0.2
mkdir -p .env/bin .env/conda-meta
echo '#!/bin/sh' > .env/bin/python
echo 'echo chatter; case $* in *editable*) echo install >> log; esac' >> .env/bin/python
chmod +x .env/bin/python
"""


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "a checkout"
    (folder / "run").mkdir(parents=True)
    for name in ("run/with-env", "environment.yml", "pyproject.toml", ".python-version"):
        shutil.copy(ROOT / name, folder / name)
    (tmp_path / "micromamba").write_text(CONDA)
    (tmp_path / "micromamba").chmod(0o755)
    return folder


def shell(checkout, script):
    """The script's output, and what has been built so far."""
    path = f"{checkout.parent}:/usr/bin:/bin"
    result = subprocess.run(
        ["bash", "-c", script],
        cwd=checkout,
        env={"PATH": path},
        capture_output=True,
        text=True,
        timeout=50,
    )
    return result.stdout.split(), (checkout / "log").read_text().split()


def test_the_command_keeps_its_input_output_and_status(checkout):
    output, _ = shell(checkout, "echo in | run/with-env sh -c 'cat; exit 75'; echo $?")
    assert output == ["in", "75"]


def test_first_uses_at_once_build_once_without_file_locks(checkout):
    (checkout.parent / "flock").symlink_to(shutil.which("false"))
    script = "for i in 1 2 3; do run/with-env echo ran & done; wait"
    assert shell(checkout, script) == (["ran"] * 3, ["build", "install"])


def test_only_what_changed_is_rebuilt(checkout):
    edits = ["true", "echo '# a tool' >> pyproject.toml"]
    edits += ["sed -i.old s/click/clack/ pyproject.toml", "echo '  - h5glance' >> environment.yml"]
    counts = [len(shell(checkout, f"{edit}; run/with-env true")[1]) for edit in edits]
    assert counts == [2, 2, 3, 5]


def test_a_failed_build_is_tried_again(checkout):
    assert shell(checkout, "touch offline; run/with-env echo ran") == ([], ["build"])
    assert shell(checkout, "rm offline; run/with-env echo ran")[0] == ["ran"]


@pytest.mark.parametrize(
    ("signal", "later"), [("TERM", "true"), ("KILL", "touch -d '61 seconds ago' .env.claim.*")]
)
def test_a_killed_build_does_not_block_the_next(checkout, signal, later):
    script = f"touch fatal; SIGNAL={signal} setsid -w run/with-env echo first; {later} &&"
    assert shell(checkout, f"{script} run/with-env echo ran") == (
        ["ran"],
        ["build", "build", "install"],
    )


def test_a_read_only_checkout_is_named(checkout):
    user = "setpriv --bounding-set=-dac_override" if os.geteuid() == 0 else ""
    script = f"touch log; chmod a-w .; {user} run/with-env true 2>&1; echo $?; chmod u+w ."
    output, built = shell(checkout, script)
    assert " ".join(output).endswith("a checkout is not writable 1")
    assert not built


def test_an_environment_that_cannot_be_rebuilt_is_kept(checkout):
    script = "run/with-env true; rm ../micromamba; echo 3.99 > .python-version"
    output, _ = shell(checkout, f"{script}; run/with-env true 2>&1; ls .env/bin")
    assert " ".join(output).endswith("needs micromamba, mamba, conda or python3.99 python")
