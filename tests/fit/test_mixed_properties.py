"""Any small mixed table gets a fit that follows its rows, or one clear refusal."""

import warnings

import numpy as np
import pytest

from mpimap import InputError, MAPDensity


def table(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.choice([12, 60, 400]))
    common, columns, options = rng.normal(size=count), [], {"kinds": {}, "bounds": {}}
    for axis in range(rng.integers(1, 5)):
        z = rng.uniform(-2, 2) * common + rng.normal(size=count)
        shapes = [
            z,
            rng.poisson(np.exp(z / 2)),
            1.0 * (z > rng.uniform(0, 2)),
            np.maximum(z, 0) * 10.0 ** rng.integers(-6, 7),
            np.where(rng.random(count) < 0.3, 0.25, z),
            z.clip(-1, 1),
            np.minimum(np.abs(z), 2),
            np.floor(3 * z) % 7,
            -5 * np.floor(z),
            z % 3,
        ]
        columns.append(shapes[shape := rng.integers(len(shapes))])
        options["kinds"] |= {axis: "category"} if shape == 7 else {}
        options["bounds"] |= {axis: (0, 3)} if shape in (6, 9) else {}
        if shape == 9:
            options["periodic"] = [*options.get("periodic", []), axis]
    rows = np.array(columns, float).T
    rows[rng.random(rows.shape) < rng.choice([0, 0.2])] = np.nan
    return rows, rng.exponential(size=count) if rng.random() < 0.3 else None, options


def check(seed):
    rows, weights, options = table(seed)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            f = MAPDensity(**options).fit(rows, sample_weight=weights).density_
    except InputError as refusal:
        assert len(rows) == 12, refusal
        return
    draws = f.sample(4000, 0)
    assert np.isfinite(f.logpdf(rows)).all() and np.isfinite(f.logpdf(draws[:50])).all()
    assert repr(f.summary()) and np.isfinite(f.gradient(draws[:3])).all()
    for axis, name in enumerate(f.columns):
        seen = ~np.isnan(rows[:, axis])
        exact = f.atoms.get(name, ()) if f.kinds[name] == "continuous" else set(rows[seen, axis])
        for value in exact:
            own = np.ones(seen.sum()) if weights is None else weights[seen]
            share = np.average(rows[seen, axis] == value, weights=own)
            error = np.sqrt(max(share * (1 - share), 1 / len(own)) * (own @ own)) / own.sum()
            assert abs(np.mean(draws[:, axis] == value) - share) < 2.5 * error


@pytest.mark.parametrize("seed", [*range(15), 92, 140])
def test_a_mixed_table(seed):
    check(seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(15, 150))
def test_many_more_mixed_tables(seed):
    check(seed)
