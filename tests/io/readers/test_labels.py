"""Labels and empty cells, in files and in memory."""

from decimal import Decimal

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pytest
from reading import small_pieces, values_of, weights_of, write  # noqa: F401

from mpimap.backends.pool import Pool
from mpimap.errors import InputError
from mpimap.frontends.arguments import shared_source
from mpimap.io.readers import open_files

pytestmark = pytest.mark.usefixtures("small_pieces")

RNG = np.random.default_rng(5)
FRAME = pd.DataFrame(
    {
        "x": RNG.normal(size=500).round(4),
        "s": [*RNG.choice(["m", "é", "z"], 499), "a"],  # a level that only the last piece has
        "t": RNG.random(500) < 0.3,
    }
)
RECORDS = FRAME.to_records(index=False, column_dtypes={"s": "U1"})
CATEGORY = [("s", "category"), ("t", "category")]


def cells_of(source):
    """The rows with their labels, and None for an empty cell."""
    values = np.concatenate([chunk.values for chunk in source.chunks()])
    return [
        [
            None if np.isnan(value) else levels[int(value)] if levels else value
            for value, levels in zip(row, source.categories, strict=True)
        ]
        for row in values.tolist()
    ]


def in_memory(X, kinds=None, weights=None):
    return shared_source(
        X, weights, None, kinds, lambda head: getattr(head, "columns", None), Pool()
    )


def write_hdf5(path, text_type):
    with h5py.File(path, "w", track_order=True) as file:
        file["x"], file["s"] = FRAME.x, np.array([s.encode() for s in FRAME.s], text_type)
        file["t"] = FRAME.t


WRITERS = {
    "a.csv": lambda path: FRAME.to_csv(path, index=False),
    "a.parquet": FRAME.to_parquet,
    "b.parquet": FRAME.astype({"s": "category"}).to_parquet,
    "a.npy": lambda path: np.save(path, RECORDS),
    "a.npz": lambda path: np.savez(path, **{name: RECORDS[name] for name in FRAME}),
    "a.h5": lambda path: write_hdf5(path, "S2"),
    "b.h5": lambda path: write_hdf5(path, h5py.string_dtype()),
}


@pytest.mark.parametrize("name", WRITERS)
def test_files_give_labels_only_on_request(name):
    WRITERS[name](name)
    plain = open_files([name])
    assert plain.names == ("x",) and "--kind s=category" in plain.summary
    for source in (open_files([name], kinds=CATEGORY), open_files([name], columns=list(FRAME))):
        assert repr(source.categories) == "(None, ('a', 'm', 'z', 'é'), (False, True))"
        assert cells_of(source) == FRAME.values.tolist()


def test_levels_span_files_and_formats_in_any_order():
    FRAME[:300].to_csv("a.csv", index=False)
    FRAME[300:][["t", "s", "x"]].to_parquet("b.parquet")
    source = open_files(["a.csv", "b.parquet"], columns=list(FRAME))
    assert cells_of(source) == FRAME.values.tolist()
    assert open_files(["b.parquet", "a.csv"], columns=list(FRAME)).categories == source.categories


@pytest.mark.parametrize(
    "X",
    [FRAME, pl.from_pandas(FRAME), FRAME.values, FRAME.values.tolist(), RECORDS]
    + [FRAME.convert_dtypes(), FRAME.convert_dtypes(dtype_backend="pyarrow")]
    + [FRAME.astype({"s": "category"}), pl.from_pandas(FRAME).cast({"s": pl.Categorical})],
)
def test_tables_in_memory(X):
    source = in_memory(X)
    assert repr(source.categories) == "(None, ('a', 'm', 'z', 'é'), (False, True))"
    assert cells_of(source) == FRAME.values.tolist()


def test_a_categorical_keeps_its_order_and_types():
    frame = pd.DataFrame({"c": pd.Categorical([1, None, 3], [3, 2, 1])})
    assert repr(in_memory(frame).categories) == "((3, 1),)"
    frame = pl.DataFrame({"c": ["low", None, "high"]}, {"c": pl.Enum(["low", "high"])})
    frame.write_parquet("a.parquet")
    for source in (in_memory(frame), open_files(["a.parquet"], columns=["c"])):
        assert source.categories == (("low", "high"),)
        assert cells_of(source) == [["low"], [None], ["high"]]


@pytest.mark.parametrize(
    "X",
    [np.array([[1.5, "a"], [gap, gap]], object) for gap in (None, np.nan, pd.NA, "")]
    + [
        np.ma.array([(1.5, "a"), (9, "b")], dtype="f8,U1", mask=[(0, 0), (1, 1)]),
        pd.DataFrame({"x": [1.5, None], "s": ["a", None]}).convert_dtypes(),
        pl.DataFrame({"x": [Decimal("1.5"), None], "s": ["a", None]}),
        [["1.5", "a"], ["NA", None]],
    ],
)
def test_empty_cells_in_memory(X):
    assert cells_of(in_memory(X)) == [[1.5, "a"], [None, None]]


def test_a_masked_value_is_empty():
    X = np.ma.masked_equal([[1, 2], [-99, 4]], -99)
    assert cells_of(in_memory(X)) == [[1, 2], [None, 4]]


@pytest.mark.parametrize("values", [FRAME.x, FRAME.t.astype(int)])
def test_a_typo_makes_no_category(values):
    frame = pd.DataFrame({"v": values.astype(str), "x": FRAME.x})
    frame.loc[400, "v"] = "1.o"
    frame.to_csv("a.csv", index=False)
    frame.to_parquet("a.parquet")
    for place, source in {
        "line 402": lambda: open_files(["a.csv"]),
        "a.parquet, row 400": lambda: open_files(["a.parquet"], columns=["v"]),
        "X, row 400": lambda: in_memory(frame),
    }.items():
        with pytest.raises(InputError, match=f"{place}.*column 'v': '1.o' is not a number"):
            values_of(source())


@pytest.mark.parametrize(
    ("cells", "levels"),
    [("1 2 3+", ("1", "2", "3+")), ("007 12", ("007", "12")), ("4 6.0 8", None)],
)
def test_a_declared_category_in_text(cells, levels):
    write("a.csv", "c,x\n" + "".join(f"{cell},1.5\n" for cell in cells.split() * 200))
    assert open_files(["a.csv"], kinds=[("c", "category")]).categories[0] == levels


@pytest.mark.parametrize(("cell", "levels"), [("a", ("a",)), ("2.5", None)])
def test_a_column_that_is_empty_at_the_top_is_judged_by_the_rest(cell, levels):
    write("a.csv", "x,c\n" + "1.5,NA\n" * 300 + f"1.5,{cell}\n")
    assert open_files(["a.csv"], columns=["c"]).categories == (levels,)


def test_too_many_labels_are_refused_before_the_end_is_read():
    rows = "".join(f"n{k},1.5\n" for k in range(3000))
    write("a.csv", f"name,x\n{rows}a ragged row\n")
    with pytest.raises(InputError, match="'name' has more labels than the limit of 1,000"):
        open_files(["a.csv"], columns=["name"])
    assert len(in_memory([[f"n{k}"] for k in range(1000)]).categories[0]) == 1000
    with pytest.raises(InputError, match="more labels"):
        in_memory([[f"n{k}"] for k in range(1001)])


def test_rows_without_weight_add_no_level():
    write("a.csv", "s,w\na,1\nb,0\nNA,NA\nc,2\n")
    source = open_files(["a.csv"], columns=["s"], weights="w")
    assert (source.categories, weights_of(source).tolist()) == ((("a", "c"),), [1, 0, 0, 2])
    assert in_memory([["a"], ["b"], ["c"]], weights=[1, 0, 2]).categories == (("a", "c"),)


def test_a_file_is_matched_to_known_levels_by_label():
    write("a.csv", "s,t,n\nz,TRUE,4.0\nNone,false,8\nnew,NA,5\n'=1,1,\n")
    known = {0: ("=1", "None", "z"), 1: (False, True), 2: (8, 4)}
    found = values_of(open_files(["a.csv"], columns=["s", "t", "n"], categories=known))
    np.testing.assert_array_equal(found, [[2, 1, 1], [1, 0, 0], [3, np.nan, 2], [0, 1, np.nan]])


def test_a_column_with_one_value_or_none_is_left_out():
    FRAME.assign(one=[1, None] * 250, none=np.nan).to_parquet("a.parquet")
    assert "one (constant), none (empty)" in open_files(["a.parquet"]).summary
