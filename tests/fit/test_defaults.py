"""Default fits on the kinds of data that trip other estimators, against the true densities."""

import numpy as np
import pytest
from scipy import signal, stats

from mpimap import ConvergenceError, InputError, MAPDensity
from mpimap.fit import problem


def fit(rows, weights=None, **options):
    return MAPDensity(**options).fit(np.reshape(rows, (len(rows), -1)), None, weights).density_


def normal(count, dimension=2, seed=0):
    return np.random.default_rng(seed).normal(size=(count, dimension))


def banana(count, seed=0):
    x, y = normal(count, 2, seed).T
    return np.c_[x, x**2 + 0.4 * y]


def normal_error(density, dimension=2):
    """The Kullback–Leibler error against the standard normal."""
    test = normal(20_000, dimension, seed=99)
    return np.mean(stats.norm.logpdf(test).sum(1) - density.logpdf(test))


def banana_error(density):
    x, y = banana(20_000, seed=99).T
    truth = stats.norm.logpdf(x) + stats.norm.logpdf(y, x**2, 0.4)
    return np.mean(truth - density.logpdf(np.c_[x, y]))


def integral(density, axes):
    """By the trapezoid rule on a mesh."""
    mesh = np.stack(np.meshgrid(*axes, indexing="ij"), -1)
    values = density.pdf(mesh.reshape(-1, len(axes))).reshape(mesh.shape[:-1])
    for axis in reversed(axes):
        values = np.trapezoid(values, axis)
    return values


LINE = np.sinh(np.linspace(-6, 6, 1201)) / 2
TEST = banana(200, seed=5)


@pytest.fixture(scope="module")
def plain():
    return fit(banana(2000))


def test_a_curved_ridge_is_found(plain):
    assert 0 < banana_error(plain) < 0.04


def test_a_far_point_has_a_finite_log_density(plain):
    far = plain.logpdf([[50, -50], [1e9, 0], [-1e300, 1e300], [0, 1e30]])
    assert np.isfinite(far).all() and (far < -20).all()


@pytest.mark.parametrize(("scale", "offset"), [(1e-22, 0), (1e9, 0), ([1e-22, 1e9], 0), (1, 1e7)])
def test_units_do_not_matter(plain, scale, offset):
    scaled = fit(banana(2000) * scale + offset)
    logs = scaled.logpdf(TEST * scale + offset) + np.log(np.ones(2) * scale).sum()
    np.testing.assert_allclose(logs, plain.logpdf(TEST), atol=2e-3)


@pytest.mark.parametrize("wild", [[1e3, 0], [1e12, -1e12], [0, 1e100]])
def test_a_wild_outlier_does_no_harm(wild):
    """Any change of the rows moves one fit's error by about 0.005, so three are averaged."""
    samples = [banana(2000, seed) for seed in range(3)]
    harm = [banana_error(fit(np.vstack([own, wild]))) - banana_error(fit(own)) for own in samples]
    assert np.mean(harm) < 0.01


def test_a_narrow_ridge():
    law = stats.multivariate_normal(cov=[[1, 0.999], [0.999, 1]], seed=0)
    test = law.rvs(20_000)
    assert np.mean(law.logpdf(test) - fit(law.rvs(10_000)).logpdf(test)) < 0.005


@pytest.mark.parametrize("dimension", [1, 2, 5])
def test_repeated_rows_make_no_spikes(dimension):
    rows = normal(1000, dimension)
    drawn = rows[np.random.default_rng(1).integers(1000, size=10_000)]
    assert normal_error(fit(drawn), dimension) < 0.012 * dimension


@pytest.mark.parametrize("dimension", [1, 2, 4])
@pytest.mark.parametrize("step", [0.01, 0.1, 0.5])
def test_rounded_values_make_no_spikes(dimension, step):
    density = fit(np.round(normal(5000, dimension) / step) * step)
    assert normal_error(density, dimension) < 0.008 * dimension
    on_lattice = np.zeros((2, dimension)) + [[0], [step / 2]]
    assert abs(np.diff(density.logpdf(on_lattice))[0] + dimension * step**2 / 8) < 0.15


def test_values_kept_to_two_significant_digits_make_no_spikes():
    law = stats.lognorm(1.5)
    rounded = [float(f"{x:.2g}") for x in law.rvs(20_000, random_state=0)]
    test = law.rvs(20_000, random_state=1)
    assert np.mean(law.logpdf(test) - fit(rounded).logpdf(test[:, None])) < 0.01


def test_the_rows_of_a_coarse_lattice_all_count():
    rows = np.random.default_rng(0).choice(4, 20_000, p=[0.1, 0.4, 0.2, 0.3])
    density = fit(rows, kinds={0: "continuous"})
    masses = [integral(density, [np.linspace(k - 0.5, k + 0.5, 400)]) for k in range(4)]
    np.testing.assert_allclose(masses, [0.1, 0.4, 0.2, 0.3], atol=0.01)


@pytest.mark.parametrize("walkers", [1, 16])
def test_a_chain_makes_no_spikes(walkers):
    steps = normal(20_000, 3).reshape(-1, walkers, 3)
    chain = signal.lfilter([np.sqrt(1 - 0.98**2)], [1, -0.98], steps, axis=0)
    # It is worth about 400 independent rows.
    assert normal_error(fit(chain[100:].reshape(-1, 3)), 3) < 0.05


def test_one_slow_column_makes_a_chain():
    rows = normal(20_000, 4)
    rows[:, 2] = signal.lfilter([np.sqrt(1 - 0.98**2)], [1, -0.98], rows[:, 2])
    density = fit(rows[200:])
    assert density.report["effective_rows"] == pytest.approx(19_800 * 0.02 / 1.98, rel=0.4)
    assert normal_error(density, 4) < 0.03


@pytest.mark.parametrize("method", ["linear", "combination"])
def test_the_held_out_score_is_that_of_the_chosen_method(method):
    density = fit(banana(3000), method=method, base="uniform")
    score = density.logpdf(banana(20_000, seed=1)).mean()
    assert density.report["held_out"]["final"] == pytest.approx(score, abs=0.1)
    assert score > density.report["held_out"]["base"] + 0.5


def test_normal_data_get_normal_tails():
    assert fit(normal(20_000)).levels([0.95])[0] == pytest.approx(0.00796, rel=0.025)


@pytest.mark.parametrize("key", [lambda x: x[:, 0], lambda x: -x[:, 1], lambda x: (x**2).sum(1)])
def test_sorting_changes_nothing(plain, key):
    rows = banana(2000)
    np.testing.assert_allclose(fit(rows[np.argsort(key(rows))]).logpdf(TEST), plain.logpdf(TEST))


@pytest.mark.parametrize("base", ["auto", "marginals", "mixture"])
@pytest.mark.parametrize("dimension", [1, 2])
def test_no_dip_at_a_bound_and_no_mass_beyond(base, dimension):
    rng = np.random.default_rng(0)
    rows = np.c_[rng.exponential(size=10_000), rng.random(10_000)][:, :dimension]
    density = fit(rows, bounds=[(0, None), (0, 1)][:dimension], base=base)
    edge = np.array([[0, 0.5], [1e-3, 0.5], [0.05, 0.5], [0.5, 0], [0.5, 1]])[:, :dimension]
    np.testing.assert_allclose(density.pdf(edge), np.exp(-edge[:, 0]), rtol=0.25)  # not half
    assert density.logpdf(np.full((1, dimension), -1e-9))[0] == -np.inf
    axes = [np.abs(LINE[600:]), np.linspace(0, 1, 801)][:dimension]
    assert integral(density, axes) == pytest.approx(1, abs=1.5e-4)


@pytest.mark.parametrize("base", ["auto", "uniform", "marginals", "mixture"])
def test_an_angle_is_continuous_across_its_seam(base):
    law = stats.vonmises(4, np.pi)
    angles = (law.rvs(5000, random_state=0) + np.pi) % (2 * np.pi) - np.pi
    density = fit(angles, periodic=[0], base=base)
    circle = np.linspace(-np.pi, np.pi, 2001)
    values = density.pdf(circle[:, None])
    assert values[0] == pytest.approx(values[-1], rel=1e-5)
    assert values[0] == pytest.approx(law.pdf(np.pi), rel=0.2)
    assert np.trapezoid(law.pdf(circle) * (law.logpdf(circle) - np.log(values)), circle) < 0.012
    assert np.trapezoid(values, circle) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    "rows", [banana(500), np.round(banana(500) * 2), np.round(normal(500, 1) * 4)]
)
def test_integer_weights_repeat_rows_and_their_scale_does_not_matter(rows):
    counts = np.random.default_rng(1).integers(0, 5, len(rows))
    expected = fit(rows.repeat(counts, 0)).logpdf(rows)
    for scale in (1, 1e-30, 7.3):
        np.testing.assert_allclose(fit(rows, scale * counts).logpdf(rows), expected, atol=1e-3)


def test_importance_weights_give_the_target():
    rows = 2 * normal(10_000)
    assert normal_error(fit(rows, np.exp(-3 / 8 * (rows**2).sum(1)))) < 0.004


def test_a_zero_weight_has_no_effect(plain):
    rows = np.vstack([[[1e9, -4], [np.nan, 0]], banana(2000)])
    weighted = fit(rows, np.r_[0, 0, np.ones(2000)])
    np.testing.assert_allclose(weighted.logpdf(TEST), plain.logpdf(TEST))


@pytest.mark.parametrize("count", [8, 20, 40])
@pytest.mark.parametrize("dimension", [1, 3])
def test_a_few_rows_give_a_smooth_answer(count, dimension):
    errors = [normal_error(fit(normal(count, dimension, seed)), dimension) for seed in range(4)]
    parameters = dimension * (dimension + 3) / 2
    assert np.median(errors) < 2.5 * parameters / count


@pytest.mark.parametrize("base", ["uniform", "marginals", "mixture"])
@pytest.mark.parametrize("method", ["auto", "full", "combination", "opticom"])
def test_every_base_and_method_integrates_to_one(base, method):
    density = fit(banana(1500), base=base, method=method)
    assert integral(density, [LINE, LINE]) == pytest.approx(1, abs=2e-4)
    assert banana_error(density) < (0.07 if base == "mixture" else 0.25)


def test_the_grids_add_what_the_base_misses():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(12_000, 5))
    rows = rows[np.sin(40 * rows[:, 3]) > -0.5]  # stripes, too many for a mixture
    density = fit(rows[:5000])
    held_out = density.report["held_out"]
    assert held_out["final"] - held_out["base"] > 0.2
    assert max(part["levels"][3] for part in density.report["components"]) >= 7
    truth = stats.norm.logpdf(rows[5000:]).sum(1) - np.log(2 / 3)
    assert np.mean(truth - density.logpdf(rows[5000:])) < 0.2
    fresh = rng.normal(size=(400_000, 5)) * 1.2
    ratios = np.exp(density.logpdf(fresh) - stats.norm(0, 1.2).logpdf(fresh).sum(1))
    assert ratios.mean() == pytest.approx(1, abs=3e-3 + 3 * stats.sem(ratios))


def test_uniform_data_in_a_box_choose_the_uniform_base():
    density = fit(np.random.default_rng(0).random((3000, 2)), bounds=[(0, 1)] * 2)
    assert density.report["base"] == "uniform"
    assert abs(density.logpdf([[0, 0], [0.5, 0.5], [1, 0.3]])).max() < 0.05


def test_a_point_mass_leaves_the_rest_well_fitted():
    rows = normal(5000)
    rows[:2000, 0] = 0
    assert normal_error(fit(rows)) == pytest.approx(-np.log(0.6), abs=0.08)


def test_rows_beyond_the_sample_are_used():
    rows = banana(200_000)
    few = fit(rows, effort=0.1)
    assert few.report["rows"] == 200_000
    assert few.report["effective_rows"] == pytest.approx(200_000, rel=0.01)
    assert banana_error(few) < 0.015


def changed(row, column, value):
    rows = normal(50, 3)
    rows[row, column] = value
    return rows


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (changed(7, 1, np.nan), {"missing": "error"}, "row 7, column 'x1'.*NaN"),
        (changed(9, 2, -np.inf), {}, "row 9, column 'x2'.*-inf"),
        (changed(3, 0, 11), {"bounds": [(-9, 9)] * 3}, "row 3, column 'x0'.*outside the bounds"),
        (normal(50), {"weights": np.r_[1, -1, np.ones(48)]}, "row 1.*negative"),
        (normal(50), {"weights": np.zeros(50)}, "no rows whose weight is above zero"),
        (normal(50), {"weights": np.r_[1e9, np.ones(49)]}, "too few rows"),
        (changed(slice(None), 1, 2.5), {}, "'x1' is constant"),
        (normal(50, 3) @ [[1, 0, 0, 2], [0, 1, 0, 0], [0, 0, 1, -1]] + 5, {}, "'x0', 'x2', 'x3'"),
        (normal(3), {}, "too few rows: 3 samples in 2 columns"),
        (normal(3, 20), {}, "transposed"),
        (normal(3, 1000), {}, "1000 columns.*limit"),
        (normal(50, 1) * 90, {"periodic": [0], "bounds": [(-3.2, 3.2)]}, "more than a period"),
        (normal(50), {"periodic": [0]}, "needs bounds"),
        (normal(50, 3), {"method": "full", "level": 9}, "GB"),
        (normal(50, 12), {"base": "uniform", "level": 9}, "too large"),
        (normal(50), {"level": 10**6}, "too large"),
    ],
)
def test_bad_input_is_named(rows, options, message):
    with pytest.raises(InputError, match=message):
        fit(rows, **options)


def test_a_barrier_that_only_light_rows_reach_has_its_height():
    rng = np.random.default_rng(0)
    rows = rng.uniform(-np.pi, np.pi, (8000, 2))

    def energy(x):
        return 8 * (1 - np.cos(2 * x[:, 0])) + 2 * np.cos(x[:, 0]) + np.sin(x[:, 0] + x[:, 1])

    weights = np.exp(-energy(rows) + 0.3 * rng.normal(size=len(rows)))
    test = rng.uniform(-np.pi, np.pi, (2000, 2))
    errors = fit(rows, weights, periodic=[0, 1]).logpdf(test) + energy(test)
    assert np.ptp(energy(test)) > 18
    assert np.abs(errors - np.median(errors)).max() < 0.7


def test_an_edge_that_was_not_declared_is_kept_sharp():
    rng = np.random.default_rng(0)
    density = fit(np.c_[rng.random(3000), rng.normal(size=3000)])
    inside, outside = (density.pdf(np.c_[x, [0, 0]]) for x in ([0.004, 0.996], [-0.02, 1.02]))
    np.testing.assert_allclose(inside, stats.norm.pdf(0), rtol=0.25)
    assert (outside > 0).all() and (outside < 0.01).all()


def test_light_rows_of_a_long_biased_run_still_show_its_barrier():
    rows = np.random.default_rng(0).uniform(-np.pi, np.pi, 100_000)
    density = fit(rows, np.exp(4 * np.cos(2 * rows)), periodic=[0], effort=0.1)
    assert np.diff(density.logpdf(np.c_[[np.pi / 2, 0]]))[0] == pytest.approx(8, abs=0.8)


def test_a_fit_that_exploits_its_quadrature_is_not_returned(monkeypatch):
    monkeypatch.setattr(problem, "power_of_two", lambda *_: 64)
    with pytest.raises(ConvergenceError, match="quadrature is too coarse"):
        fit(normal(300, 1), base="mixture", level=7, alpha=1e-4, beta=100)


def test_an_edge_that_few_rows_suggest_leaves_room_past_it():
    """The next row falls below all n rows with probability 1/(n + 1), and may fall well below."""
    rows = np.random.default_rng(0).exponential(size=(300, 1))
    density = MAPDensity(base="mixture").fit(rows).density_
    assert density.logpdf([[0.02]])[0] > -0.5
    assert 1e-4 < density.probability([-np.inf], [-0.05]) < 1e-2
