"""Corner plots of densities whose contours are known."""

import io
from dataclasses import replace
from pathlib import Path

import models
import numpy as np
import pytest
from scipy import stats

import mpimap

pytest.importorskip("matplotlib")
from matplotlib.path import Path as Outline  # noqa: E402

from mpimap.frontends.plots.titles import limits_text  # noqa: E402


def normal(mean=(0, 0), correlation=0.0):
    return models.mixed([1], [mean], [[[1, correlation], [correlation, 1]]])


def enclosed(contours, rows):
    """The share of the rows within each level's outlines."""
    loops = [path.to_polygons(closed_only=False) for path in contours.get_paths()]
    return [np.mean(sum(Outline(loop).contains_points(rows) for loop in own) % 2) for own in loops]


def legend_of(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def labelled(density, labels):
    base = density.model.base
    columns = tuple(replace(c, label=text) for c, text in zip(base.columns, labels, strict=True))
    return mpimap.Density(replace(density.model, base=replace(base, columns=columns)), {})


@pytest.mark.parametrize(
    "density", [models.far_modes(), models.far_modes(1e6, (0.9, 0.1)), normal(correlation=0.9995)]
)
def test_contours_of_far_modes_and_thin_ridges_hold_their_mass(density):
    pair = mpimap.corner(density, levels=[0.5, 0.99, 0.9]).axes[1]
    shares = enclosed(pair.collections[-1], density.sample(5000, 0))
    assert shares == pytest.approx([0.99, 0.9, 0.5], abs=0.025)


@pytest.mark.parametrize("kt", [None, 1])
def test_only_regions_too_small_to_see_get_a_dot(kt):
    (dots,) = mpimap.corner(models.far_modes(), kt=kt).axes[1].lines
    assert dots.get_xydata() == pytest.approx(np.array([[-500, -500], [500, 500]]), abs=0.2)
    assert not mpimap.corner(normal(), kt=kt).axes[1].lines


def test_a_range_does_not_move_the_contours():
    pair = mpimap.corner(normal(), ranges={"a": (0.5, None)}).axes[1]
    radii = [np.hypot(*path.vertices.T).mean() for path in pair.collections[-1].get_paths()]
    assert radii == pytest.approx(stats.chi(2).ppf([0.95, 0.68]), rel=0.01)


def test_densities_are_overlaid_by_their_columns_names():
    one, other = normal(), normal((6, -3)).marginal(["b", "a"])
    figure = mpimap.corner([one, other, other.marginal("b")], labels=["_one", "$2$", "b alone"])
    first, pair, last = figure.axes
    assert legend_of(figure)[:3] == ["_one", r"\$2\$", "b alone"]
    assert (len(first.lines), len(last.lines)) == (2, 3)
    for contours, density in zip(pair.collections[1::2], (one, other), strict=True):
        rows = density.marginal(["a", "b"]).sample(5000, 0)
        assert enclosed(contours, rows) == pytest.approx([0.95, 0.68], abs=0.02)
    assert pair.get_xlim()[0] < -3 and pair.get_xlim()[1] > 9


def test_a_density_stops_at_its_own_bounds():
    wide, cut = models.mixed([1], [[0]], [[[1]]]), models.peaked().marginal("a")
    assert mpimap.corner([wide, cut]).axes[0].lines[1].get_xdata()[[0, -1]].tolist() == [0, 1]
    assert len(mpimap.corner([wide, cut], ranges={"a": (-3, -1)}).axes[0].lines) == 1


def test_a_log_axis_shows_the_density_of_the_logarithm():
    density = models.exponentials([8, 3])
    first, pair, _ = mpimap.corner(density, log="x0", levels=0.68).axes
    assert (first.get_xscale(), pair.get_xscale(), pair.get_yscale()) == ("log", "log", "linear")
    x, y = first.lines[0].get_data()
    assert y == pytest.approx(x * models.exponential(8).pdf(x), rel=1e-3)
    x, y = pair.collections[-1].get_paths()[0].vertices.T
    heights = x * density.pdf(np.c_[x, y])
    rows = density.sample(20_000, 0)
    assert np.ptp(heights) < 0.02 * heights.mean()
    assert np.mean(rows[:, 0] * density.pdf(rows) > heights.mean()) == pytest.approx(0.68, abs=0.01)


@pytest.mark.parametrize("bad", [r"\nope{x}", "{", "a$b", "x^2^3", "{" * 500 + "}" * 500])
def test_a_label_that_cannot_be_drawn_gives_way_to_the_name(bad):
    figure = mpimap.corner(labelled(normal(), [r"\Omega_{\rm m}", bad]), points=10)
    assert (figure.axes[1].get_xlabel(), figure.axes[1].get_ylabel()) == (r"$\Omega_{\rm m}$", "b")
    figure.savefig(io.BytesIO(), format="raw", dpi=20)


def test_titles_give_limits():
    narrow = models.mixed([1], [[3, 2e-9]], [np.diag([0.0141, 3.2e-10]) ** 2])
    first, _, last = mpimap.corner([normal(), narrow], titles=True, points=10).axes
    assert first.texts[0].get_text() in (r"a$= 0.00 \pm 0.99$", r"a$= 0.00 \pm 1.00$")
    assert first.get_title() == r"a$= 3.000 \pm 0.014$"
    assert last.get_title() == r"b$= 2.00 \times 10^{-9} \pm 3.2 \times 10^{-10}$"
    piled, _, level = mpimap.corner(models.exponentials([8, 0.01]), titles=True, points=10).axes
    assert (piled.get_title(), level.get_title()) == ("x0$< 0.37$ (95%)", "x1 has no limit")


def test_limits_across_a_seam():
    facts = {"median": 355.0, "lower_68": 340.0, "upper_68": 15.0}
    assert limits_text(facts, 360) == "$= {355}^{+20}_{-15}$"


def test_a_flat_surface_looks_flat():
    density = models.exponentials([0.02, 0.01])
    first, pair, _ = mpimap.corner(density, kt=2.5).axes
    assert 12.5 == first.get_ylim()[1] <= pair.collections[-1].levels[-1]
    assert [len(path) > 0 for path in pair.collections[-1].get_paths()].count(True) == 1
    filled = mpimap.corner(density).axes[1].collections[0]
    assert enclosed(filled, density.sample(1000, 0)) == [0, 1]


def test_the_legend_covers_no_title():
    figure = mpimap.corner([normal()] * 5, titles=True, points=5)
    assert not figure.legends[0].get_window_extent().overlaps(figure.axes[2].get_tightbbox())


def test_all_that_is_written_lies_within_the_figure():
    figure = mpimap.corner([normal(), normal()], labels=["a long name " * 5, "b"], points=10)
    whole = figure.get_tightbbox()
    assert (whole.p0 > 0).all() and (whole.p1 < figure.get_size_inches()).all()


@pytest.mark.parametrize(
    ("densities", "options", "cause"),
    [
        ([], {}, "1 to 8"),
        ("model.h5", {}, "needs a Density"),
        ([normal(), normal()], {"labels": ["one"]}, "one label for each"),
        ([normal(), models.exponentials([1])], {}, "density 2 has none of the columns a, b"),
        (models.exponentials([1] * 33), {}, "limit is 32"),
        (normal(), {"levels": [68, 95]}, "between 0 and 1"),
        (normal(), {"log": "a"}, "not positive"),
        (normal(), {"log": "z"}, "no column 'z'"),
        (normal((9, 9)), {"log": "a", "ranges": {"a": (0, 20)}}, "must be positive"),
    ],
)
def test_refusals(densities, options, cause):
    with pytest.raises(mpimap.InputError, match=cause):
        mpimap.corner(densities, **options)


def test_several_models_on_the_command_line(cli):
    models.student().save("first.h5")
    normal((9, 9)).save("second.h5")
    options = ["--columns", "b,a", "--levels", "0.5,0.9", "--latex", r"a=\alpha", "--points", 10]
    assert cli("plot", "first.h5", "second.h5", "-o", "c.svg", *options).status == 0
    drawn = Path("c.svg").read_text()
    assert all(f"<!-- {text}" in drawn for text in ("first", "second", "50% of", r"$\alpha$"))
    refused = cli("plot", "first.h5", "second.h5", "-o", "c.png", "--given", "c=0").refusal
    assert "second.h5" in refused and "'c'" in refused
    assert "left out" in cli("plot", "first.h5", "-o", "c.png", *options, "--log", "c").refusal
