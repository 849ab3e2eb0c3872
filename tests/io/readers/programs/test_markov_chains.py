"""Cobaya, GetDist, Stan and CosmoSIS."""

import os
from pathlib import Path

import numpy as np
import pytest
from reading import COUNTS, VALUES, lines_of, moments_of, read, values_of, weights_of, write

from mpimap.errors import InputError
from mpimap.io.readers import open_files

pytestmark = pytest.mark.usefixtures("small_pieces")


def test_cobaya():
    header = "weight minuslogpost a b minuslogprior minuslogprior__0 chi2 chi2__like"
    np.savetxt(
        "run.1.txt", np.c_[COUNTS, VALUES[:, [2, 0, 1, 0, 0, 2, 2]]], "%15.8g", header=header
    )
    source = open_files(["run.1.txt"])
    assert (source.names, source.weight_name) == (("a", "b"), "weight")
    np.testing.assert_array_equal(values_of(source), VALUES[:, :2])
    np.testing.assert_array_equal(weights_of(source), COUNTS)

    plain = open_files(["run.1.txt"], weights="none")
    assert plain.names == ("a", "b") and next(plain.chunks()).weights is None
    reweighted = open_files(["run.1.txt"], log_weights="chi2")
    np.testing.assert_allclose(np.exp(weights_of(reweighted)), COUNTS * np.exp(VALUES[:, 2]))


def test_getdist():
    rows = np.c_[COUNTS, -COUNTS, VALUES, np.ones(600)]
    np.savetxt("run_1.txt", rows[:200])
    np.savetxt("run_2.txt", rows[200:])
    write("run.paramnames", "a\t\\alpha_1 # note\nb  b\nc*\tc\nd\n")
    write("run.ranges", "a -9 N\nb -5.0E+00 5 periodic\nd 1 1\nother 0 1\n")
    source = open_files(["run_1.txt", "run_2.txt"], burn_in=0.25)
    assert (source.names, source.periodic) == (("a", "b"), (False, True))
    assert source.bounds == ((-9, None), (-5, 5))
    assert source.labels == ("\\alpha_1", "b")
    assert "c (derived), d (fixed)" in source.summary
    kept = np.r_[50:200, 300:600]
    np.testing.assert_array_equal(values_of(source), VALUES[kept, :2])
    np.testing.assert_array_equal(weights_of(source), COUNTS[kept])

    write("run.paramnames", "a\nb\n")
    with pytest.raises(InputError, match="6 columns, but run.paramnames calls for 4"):
        open_files(["run_1.txt"])


YAML = """
likelihood:
  mine: {external: !!python/object/apply:os.mkdir [ran]}
params:
  a: {prior: {min: -1e1, max: 10}, latex: '\\alpha'}
  b: {prior: %s, periodic: %s}
  c: {derived: 'lambda a: __import__("os").mkdir("ran")', min: -20, max: .inf}
  fixed: {value: 3}
sampler:
  mcmc: {temperature: %s}
"""


def write_cobaya(path, rows, temperature=1):
    chi2 = (rows[:, :2] ** 2).sum(1)
    prior = np.full(len(rows), 6.0)
    table = np.c_[np.ones(len(rows)), (prior + chi2 / 2) / temperature, rows, prior, chi2]
    np.savetxt(path, table, "%15.8g", header="weight minuslogpost a b c minuslogprior chi2")


@pytest.mark.parametrize(
    ("prior", "periodic", "bounds"),
    [
        ("[-5, 5]", "true", (-5, 5)),
        ("{loc: -5, scale: 11}", "false", (-5, 6)),
        ("{dist: norm, loc: 0, scale: 1}", "false", (None, None)),
        ("{dist: gamma, a: 2, loc: -7}", "false", (-7, None)),
        ("{dist: beta, a: 2, b: 3, min: -6, max: 8}", "false", (-6, 8)),
        ("{dist: truncnorm, scale: 2, min: -6, max: .inf}", "false", (-6, None)),
    ],
)
def test_cobaya_describes_its_parameters(prior, periodic, bounds):
    write_cobaya("run.1.txt", VALUES)
    write("run.updated.yaml", YAML % (prior, periodic, 1))
    source = open_files(["run.1.txt"])
    assert (source.names, source.labels) == (("a", "b"), ("\\alpha", None))
    assert (source.bounds, source.periodic) == (((-10, 10), bounds), (False, periodic == "true"))
    assert "c (derived)" in source.summary
    assert open_files(["run.1.txt"], columns=["c"]).bounds == ((-20, None),)
    assert not Path("ran").exists()


@pytest.mark.parametrize("prior", ["{dist: describe}", "{min: 2, max: 1}", "{min: x}", "[1, 2"])
def test_a_bad_description_is_named(prior):
    write_cobaya("run.1.txt", VALUES)
    write("run.updated.yaml", YAML % (prior, "false", 1))
    with pytest.raises(InputError, match="^run.updated.yaml: "):
        open_files(["run.1.txt"])


@pytest.mark.parametrize("told_by", ["yaml", "rows", "properties"])
def test_a_hot_chain_is_cooled(told_by):
    rows = 2 * np.random.default_rng(0).normal(size=(4000, 3))
    write_cobaya("run.1.txt", rows, temperature=4)
    if told_by == "yaml":
        write("run.updated.yaml", YAML % ("[-9, 9]", "false", 4))
    elif told_by == "properties":
        write("run.1.txt", Path("run.1.txt").read_text().partition("\n")[2])
        write("run.paramnames", "a\nb\nc*\nprior*\nchi2*\n")
        write("run.properties.ini", "temperature = 4.0\n")
    for weights in (None, "weight"):
        source = open_files(["run.1.txt"], columns=["a", "b"], weights=weights)
        np.testing.assert_allclose(moments_of(source)[1], 1, atol=0.04)
        assert "temperature 4" in source.summary


def test_post_processing_has_cooled_a_chain_and_may_add_parameters():
    write_cobaya("run.post.x.1.txt", VALUES)
    added = "post: {add: {params: {a: {prior: [-4, 4]}}}}"
    write("run.post.x.updated.yaml", YAML % ("[-9, 9]", "false", 4) + added)
    source = open_files(["run.post.x"])
    assert not source.weights_are_logs and source.bounds == ((-4, 4), (-9, 9))


@pytest.mark.parametrize(("root", "prefix"), [("out/run", "out/run."), ("out", "out/")])
def test_a_root_stands_for_its_chains(root, prefix, cli):
    os.mkdir("out")
    for number, rows in zip((1, 2, 10), np.split(VALUES, 3), strict=True):
        write_cobaya(f"{prefix}{number}.txt", rows)
    write_cobaya(f"{prefix}post.x.1.txt", VALUES)
    write_cobaya(f"{prefix}minimum.txt", VALUES[:1])
    write(f"{prefix}updated.yaml", YAML % ("[-9, 9]", "false", 1))
    np.testing.assert_array_equal(read(root), VALUES[:, :2])
    assert "one of the inputs" in cli("compare", root, "-o", f"{prefix}2.txt").refusal


def test_a_description_is_no_table():
    write("run.ranges", "a 0 1\nb 2 3\n")
    with pytest.raises(InputError, match="root name run$"):
        open_files(["run.ranges"])


def write_stan(path, settings, warm_up):
    steps = np.r_[np.linspace(2, 1, warm_up), np.ones(600 - warm_up)]
    rows = np.c_[-COUNTS, steps, VALUES]
    write(
        path,
        "".join(f"# {line}\n" for line in settings.split(";") if line)
        + "lp__,stepsize__,mu,theta.1,theta.2\n"
        + lines_of(rows[:warm_up], ",")
        + "# Adaptation terminated\n# 0.9, 0.06, 1.1\n"
        + lines_of(rows[warm_up:], ",")
        + "# \n#  Elapsed Time: 0.1 seconds (Warm-up)\n#    0.3 seconds (Total)\n",
    )


@pytest.mark.parametrize(
    ("settings", "dropped"),
    [
        ("method = sample (Default);  num_warmup = 200;  save_warmup = true", 200),
        ("  num_warmup = 200 (Default);  save_warmup = 1;  thin = 3", 67),
        ("num_warmup = 200;save_warmup = false (Default)", 0),
        ("num_warmup = 200;save_warmup = 1;algorithm = fixed_param", 0),
        ("iter=600;warmup=300;save_warmup=1;thin=1;sampler_t=NUTS(diag_e)", 300),
        ("method = variational", 1),
    ],
)
def test_stan(settings, dropped):
    write_stan("a.csv", settings, dropped)
    assert open_files(["a.csv"]).names == ("mu", "theta.1", "theta.2")
    np.testing.assert_array_equal(read("a.csv"), VALUES[dropped:])
    np.testing.assert_array_equal(read("a.csv", burn_in=10), VALUES[dropped + 10 :])
    np.testing.assert_array_equal(read("a.csv", burn_in=0.5), VALUES[(600 + dropped) // 2 :])


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ("method = optimize", "optimiser"),
        ("", "step size varies"),
        ("num_warmup = 1000;save_warmup = 1", "no rows after the first 1000"),
    ],
)
def test_stan_files_without_plain_draws(settings, complaint):
    write_stan("a.csv", settings, 200)
    with pytest.raises(InputError, match=complaint):
        read("a.csv")


def cosmosis(sampler, last_names):
    ini = "START_OF_VALUES_INI|[cosmo]|A = -9 0 9 ; note|b = -8 8|z = 1|END_OF_VALUES_INI"
    ini += "|START_OF_PRIORS_INI|[cosmo]|a = gaussian 0 1|b = uniform -5 20|END_OF_PRIORS_INI"
    names = "\t".join(["#cosmo--a", "cosmo--b", "COSMO--S8", *last_names.split()])
    comments = "".join(f"## {line}\n" for line in ini.split("|"))
    return f"{names}\n#sampler={sampler}\n#n_varied=2\n{comments}"


def test_cosmosis_keeps_its_last_sample():
    rows = lines_of(np.c_[VALUES, VALUES[:, :2], COUNTS], "\t").splitlines(keepends=True)
    body = [*rows[:99], "#nsample=99\n", *rows, "#nsample=600\n#log_z=-2.5\n"]
    write("a.txt", cosmosis("multinest", "prior post weight") + "".join(body))
    source = open_files(["a.txt"])
    assert (source.names, source.bounds) == (("cosmo--a", "cosmo--b"), ((-9, 9), (-5, 8)))
    np.testing.assert_array_equal(values_of(source), VALUES[:, :2])
    np.testing.assert_array_equal(weights_of(source), COUNTS)


def test_cosmosis_multiplies_importance_weights_and_has_samplers_without_samples():
    body = lines_of(np.c_[VALUES, COUNTS, COUNTS, VALUES], "\t")
    write("a.txt", cosmosis("importance", "prior old_weight log_weight prior post") + body)
    np.testing.assert_allclose(weights_of(open_files(["a.txt"])), np.log(COUNTS) + VALUES[:, 0])
    write("a.txt", cosmosis("grid", "prior post") + body)
    with pytest.raises(InputError, match="grid sampler"):
        open_files(["a.txt"])
