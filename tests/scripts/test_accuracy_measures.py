"""The accuracy benchmark's own measures, against closed forms."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from bench import known, public_tables
from bench.accuracy import stored
from bench.accuracy.cases import Case, known_case
from bench.accuracy.fits import moment_errors
from bench.accuracy.marginals import count_peaks, errors
from bench.accuracy.peer_runs import FLOW, HISTOGRAM
from bench.accuracy.scores import Result, answers_of, assess
from bench.known.posteriors import posterior
from bench.peers.fitted import Fitted
from bench.peers.histogram import smoothed_histogram


def kl_of(true_law, fitted_law):
    truth, other = (known.sequential(lambda x, law=law: law) for law in (true_law, fitted_law))
    case = Case("law", *known.draw(truth, 1, 200_000), truth)
    fitted = Fitted(other.logpdf, lambda n: other.sample(n, np.random.default_rng(1)))
    return assess(case, answers_of(fitted, 0, case))


@pytest.mark.parametrize(
    ("true_law", "fitted_law", "divergence"),
    [
        (stats.norm(), stats.norm(0.01), 0.01**2 / 2),
        (stats.norm(), stats.norm(0, 3), np.log(3) + 1 / 18 - 1 / 2),  # r has no variance under p
        (stats.uniform(), stats.uniform(0, 1.1), np.log(1.1)),  # all of it is mass outside p
    ],
)
def test_kl_errors_are_right_to_one_percent(true_law, fitted_law, divergence):
    result = kl_of(true_law, fitted_law)
    assert abs(-result.score - divergence) < 4 * result.error < 0.04 * divergence


def test_a_wrong_sampler_is_marked_and_does_not_move_the_error():
    case = known_case("banana_2d", 10)
    shifted = Fitted(lambda x: case.truth.logpdf(x + [0, 0.04]), lambda n: case.test[:n] + [0, 2])
    result = assess(case, answers_of(shifted, 0, case))
    assert result.fault
    assert -result.score == pytest.approx((0.04 / 0.4) ** 2 / 2, abs=4 * result.error)


def test_the_histogram_is_normalised_and_draws_from_itself():
    case = known_case("torus_2d", 5000)
    fitted = smoothed_histogram(case.train, periodic=[0, 1])
    balanced = assess(case, answers_of(fitted, 0, case))
    assert -0.05 < balanced.score < 0
    assert not balanced.fault


def test_a_comb_loses_on_a_table_as_it_is_stored():
    recorded = np.sort(np.random.default_rng(0).normal(0, 3, (5000, 1)).round(), 0)
    split = public_tables.split(recorded, [1])
    assert (np.diff(split.as_stored, axis=0) >= 0).all()
    assert (np.sort(split.shuffled.round(), 0) == split.as_stored).all()
    values, counts = np.unique(split.as_stored, return_counts=True)
    comb = stats.norm(values, 0.1).pdf(split.test) @ counts / counts.sum()
    assert np.log(comb).mean() < stats.norm(0, 3).logpdf(split.test).mean() - 1


def test_moment_errors_are_the_worst_and_angles_go_the_short_way():
    rows = np.array([[-2, np.pi - 0.1], [2, 0.1 - np.pi]])
    density = SimpleNamespace(
        mean=lambda: [0.2, 0.03 - np.pi],
        covariance=lambda: np.diag([1.0, 0.11**2]),
        periodic=(False, True),
    )
    assert moment_errors(density, rows) == pytest.approx((0.3, 0.5))


def test_stale_results_are_named_and_not_used(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(stored, "FILE", tmp_path / "results.csv")
    monkeypatch.setitem(stored.SOURCES, FLOW, source := tmp_path / "peer.py")
    stored.FILE.touch()
    source.write_text("WIDTH = 1")
    case, result = Case("eye", np.eye(3), np.eye(3)), Result(-1.5, 0.25, 60)
    stored.store(FLOW, case, result, budget=60)
    source.write_text("WIDTH = 1  # a comment")
    assert stored.stored(FLOW, case) == result
    assert stored.stored(HISTOGRAM, case) is None
    assert not capsys.readouterr().err
    assert stored.stored(FLOW, replace(case, train=2 * case.train)) is None
    source.write_text("WIDTH = 2")
    assert stored.stored(FLOW, case) is None
    assert capsys.readouterr().err.count("stale") == 2


@pytest.mark.parametrize("shape", ["normal", "curved", "bimodal"])
def test_chains_follow_their_stated_marginals(shape):
    rng = np.random.default_rng(0)
    truth = posterior(shape, 5, rng)
    chain = truth.chain(400_000, rng)
    extent = np.quantile(chain, [0.001, 0.999], axis=0)

    def binned(columns, points):
        cells = len(np.unique(points[:, 0]))
        counts, _ = np.histogramdd(chain[:, columns], cells, extent[:, columns].T)
        return counts.ravel() / len(chain) / np.prod(np.ptp(extent[:, columns], axis=0) / cells)

    for columns in ([0], [2], [4], [1, 0], [2, 4]):
        assert errors(binned, truth, columns, extent)[0] < (0.03, 0.08)[len(columns) - 1]


def test_peaks_count_only_when_they_stand_out():
    assert count_peaks(np.array([0, 1, 0.5, 0.51, 0.2, 0.4, 0, 0.01, 0])) == 2
    assert count_peaks(np.diag([0.2, 0.6, 1, 1, 0.6, 0.3, 0.5])) == 2
