"""Runs the fenced examples of the manual that follow a line `<!-- test -->`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from gmm_mpi import Study

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
EXAMPLE = re.compile(r"^<!-- test -->\n```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def examples(page):
    return EXAMPLE.findall(page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    for folder in ("run", "analysis"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def run(*command):
        result = subprocess.run(
            command,
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == 0, f"{command[-1]}\n{result.stdout}\n{result.stderr}"

    script = ""
    for language, code in examples(page):
        if name := re.match(r"# (\S+\.(toml|py))\n", code):
            (tmp_path / name[1]).write_text(code, encoding="utf-8")
            if language == "toml":
                Study.from_file(tmp_path / name[1])
        elif language == "python":
            script += code
        else:
            assert language in ("sh", "bash"), "a TOML example starts with '# NAME.toml'"
            run("bash", "-ec", code.replace("run/with-env ", ""))
    if script:
        run(sys.executable, "-c", script)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("run/*.toml")), ids=lambda path: path.name)
def test_shipped_studies_are_valid(path):
    study = Study.from_file(path)
    assert study.samplings or study.searches
