import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gmm_mpi import BadInput, Study

CLEAN = """\
L = [8, 16]
sigma2 = 0.2  # σ²
v = [0.8, 0.9]
steps = 1000000
seed = 3
update = ["heatbath", "cluster"]

[[linear]]
kind = "defect"
strength = 0.5
at = {x = "L/2"}

[[scan]]
chains = 2

[[scan]]
L = [
  32,
]
chains = 3
"""


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("mes études") / "étude 1.toml"

    def read(text, *overrides):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return Study.from_file(path, overrides)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        CLEAN.upper(),
        CLEAN.lower(),
        CLEAN.replace("1000000", "1e6"),
        CLEAN.replace("1000000", "1_000_000.0"),
        CLEAN.replace("0.2", '"0.2"'),
        CLEAN.replace(", ", ","),
        CLEAN.replace("[[linear]]", "[linear]"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_chains(read, text):
    assert read(text).tasks() == read(CLEAN).tasks()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.2", "0,2", "line 2.*0.25"),
        ("0.2", '"0,2"', "line 2: sigma2"),
        ("[0.8, 0.9]", "[0,8, 0,9]", "line 3: 0,8 is ambiguous"),
        ("[0.8, 0.9]", "[\n0.7,\n0,8]", "line 5: 0,8 is ambiguous"),
        ("1000000", "1,000,000", "line 4"),
        ("1000000", "100.000", "line 4: steps: 100.000 is ambiguous"),
        ("seed", "STEPS", "line 5.*twice"),
        ("seed", "sede", "line 5.*did you mean 'seed'"),
        ("strength", "strenght", "line 10.*did you mean 'strength'"),
        ("L/2", "middle", "line 11"),
        ("[8, 16]", "[8, 17]", "line 1: L"),
        ("32", "33", "line 17: scan.1.L"),
        ("chains = 2", "chains = 0", "line 14"),
        ("chains = 3", "chains = 0", "line 20"),
        ('"heatbath", ', "", "line 6.*ergodic"),
    ],
)
def test_a_mistake_is_reported_with_its_line(read, old, new, message):
    with pytest.raises(BadInput, match=message):
        read(CLEAN.replace(old, new))


def test_what_is_no_study_file_is_refused(read, tmp_path):
    for text, message in [(CLEAN.encode("utf-16"), "UTF-8"), ("#" * 2**21, "1 MB"), ("", "size")]:
        with pytest.raises(BadInput, match=message):
            read(text)
    with pytest.raises(BadInput, match="cannot read"):
        Study.from_file(tmp_path)


def test_overrides(read):
    changed = read(
        CLEAN,
        "CHAINS=1",
        "steps=1e3",
        "seed=1_000",
        "linear.0.strength=-2",
        "scan.1.L=[64]",
        "v=.5",
    )
    found = {
        (s.chains, s.steps, s.point.v, s.point.model.linear[0].strength) for s in changed.samplings
    }
    assert found == {(1, 1000, 0.5, -2.0)}
    assert [s.point.shape[0] for s in changed.samplings] == [8, 16, 64]
    assert read(CLEAN, "v=critical").is_critical
    assert {s.point.shape for s in read(CLEAN, "shape=[4, 6]").samplings} == {(4, 6)}


@pytest.mark.parametrize(
    "setting", ["steps", "stps=1", "v=0,8", "v=[0,8]", "L=[8", "linear.3.kind=box", "seed.a.b=1"]
)
def test_a_bad_override_is_named(read, setting):
    with pytest.raises(BadInput, match="^--set"):
        read(CLEAN, setting)


def test_an_array_lies_relative_to_the_study_file(tmp_path):
    np.save(tmp_path / "champ é.npy", np.ones((4, 4)))
    text = 'L = 4\nsigma2 = 1\nv = 1\n[[linear]]\nkind = "File"\npath = "champ é.npy"'
    (tmp_path / "s.toml").write_text(text, encoding="utf-8")
    (term,) = Study.from_file(tmp_path / "s.toml").chain().point.model.linear
    assert term.path == str(tmp_path / "champ é.npy")


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.integers(0, len(CLEAN)), st.integers(0, 6), st.text('[]{}=,."\n-_0129eLvnaif ', max_size=5)
)
def test_any_edit_gives_a_study_that_round_trips_or_a_clear_error(read, start, cut, inserted):
    try:
        study = read(CLEAN[:start] + inserted + CLEAN[start + cut :])
    except BadInput as error:
        assert "étude 1.toml" in str(error)
    else:
        assert Study.from_dict(study.to_dict()).samplings == study.samplings


def test_analysis_settings_are_checked_before_anything_runs(read):
    text = CLEAN + "[Analysis]\nMIN_L = 16.0\nslope_window = [0.82, 0.842]\n"
    assert read(text).to_dict()["analysis"] == {"min_L": 16, "slope_window": [0.82, 0.842]}
    with pytest.raises(BadInput, match="line 22.*did you mean 'min_L'"):
        read(text.replace("MIN_L", "minL"))
    with pytest.raises(BadInput, match="low < high"):
        read(text.replace("0.82", "0.9"))


def test_the_line_is_found_inside_a_long_list(read):
    with pytest.raises(BadInput, match="line 2004: scan.2000.L"):
        read("sigma2 = 1\nv = 1\nscan = [\n" + "{L = 8},\n" * 2000 + "{L = 7}]")
