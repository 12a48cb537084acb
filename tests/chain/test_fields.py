"""Disorder and defects."""

import numpy as np
import pytest
from scipy import stats

from gmm_mpi.model.action import Term
from gmm_mpi.sampling.disorder import diagonal, linear_field, quadratic_field
from tests.chain.cases import spec

SHAPE = (200, 300)
WHOLE = (slice(0, 200), slice(0, 300))


def h(*terms, **options):
    return linear_field(spec(SHAPE, h=terms, **options), WHOLE).ravel()


@pytest.mark.parametrize(
    ("kind", "law"), [("gaussian", stats.norm(0, 2)), ("box", stats.uniform(-2, 4))]
)
def test_distributions(kind, law):
    assert stats.kstest(h(Term(kind, 2.0)), law.cdf).pvalue > 1e-3
    assert stats.kstest(h(Term(kind, 2.1)), law.cdf).pvalue < 1e-3


def test_bimodal():
    values, counts = np.unique(h(Term("bimodal", 0.3)), return_counts=True)
    assert list(values) == [-0.3, 0.3]
    assert stats.binomtest(counts[0], counts.sum()).pvalue > 1e-3


def test_disorder_ignores_v_strength_and_other_terms():
    unit = h(Term("gaussian", 1.0))
    other = h(Term("constant", 1.0), Term("gaussian", 2.0), v=0.5, sigma2=1.0, start="plus")
    np.testing.assert_allclose(other, 1 + 2 * unit)


def test_terms_realizations_and_seeds_share_no_numbers():
    box, silent = Term("box", 1.0), Term("box", 0.0)
    fields = [
        h(box),
        h(silent, box),
        h(Term("gaussian", 1.0)),
        h(box, realization=1),
        h(box, seed=2),
    ]
    fields.append(quadratic_field(spec(SHAPE, r=(box,)), WHOLE).ravel())
    assert abs(np.corrcoef(fields) - np.eye(len(fields))).max() < 4.5 / len(fields[0]) ** 0.5


def test_gaussian_r_is_cut_off_short_of_an_unbounded_action():
    r = quadratic_field(spec(SHAPE, r=(Term("constant", -1.0), Term("gaussian", 3.0))), WHOLE)
    assert r.min() > -5
    assert stats.kstest(r.ravel(), stats.truncnorm(-4 / 3, 4 / 3, -1, 3).cdf).pvalue > 1e-3


def test_a_file_gives_each_box_its_part(tmp_path):
    values = np.random.default_rng(1).normal(size=SHAPE)
    np.save(tmp_path / "h.npy", values)
    case, box = spec(SHAPE, h=(Term("file", 2.0, path=str(tmp_path / "h.npy")),)), np.s_[3:9, 10:40]
    np.testing.assert_array_equal(linear_field(case, box), 2 * values[box])


def test_diagonal_counts_links_and_defects():
    case = spec((4, 2), boundary=("open", "periodic"), r=(Term("defect", 0.5, ("1/2", None)),))
    assert diagonal(case, np.s_[0:4, 0:2]).tolist() == [[3, 3], [4, 4], [4.5, 4.5], [3, 3]]
