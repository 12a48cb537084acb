import json


def test_bench_records_speed_and_scaling(mpirun, tmp_path):
    result = mpirun(3, "-m", "gmm_mpi", "bench", "-L", 32, "--seconds", 0.01, "-o", tmp_path)
    assert result.returncode == 0, result.stderr
    rows = json.loads((tmp_path / "bench.json").read_text())["rows"]
    assert all(row["ns"] > 0 for row in rows)
    weak = [(row["ranks"], row["shape"]) for row in rows if row.get("scaling") == "weak"]
    assert weak[::2] == [(1, [32, 32]), (2, [46, 46]), (3, [56, 56])]
    assert (tmp_path / "scaling.pdf").read_bytes().startswith(b"%PDF")


def test_an_odd_extent_is_bad_input(gmm, tmp_path):
    result = gmm("bench", "-L", 33, "-o", tmp_path / "out")
    assert result.returncode == 2
    assert "even" in result.stderr
    assert not (tmp_path / "out").exists()
