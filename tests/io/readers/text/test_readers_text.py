"""Text tables as people and programs write them."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest

from mpimap.errors import InputError
from mpimap.io.readers import open_files
from mpimap.io.readers.text import cells
from mpimap.io.readers.text import file as text

VALUES = np.random.default_rng(0).normal(size=(400, 3)).round(5)
XYZ, UNNAMED = ("x", "y", "z"), ("x0", "x1", "x2")


@pytest.fixture(params=["cell by cell", "polars, in pieces"])
def read(request, tmp_path, monkeypatch):
    """Both parsers must give the same rows and the same errors."""
    if request.param != "cell by cell":
        monkeypatch.setattr(cells, "SMALL_BYTES", 0)
        monkeypatch.setattr(text, "PIECE_BYTES", 1500)

    def read(content, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        source = open_files([str(path)], **options)
        return source, np.concatenate([chunk.values for chunk in source.chunks()])

    return read


def table(row="{},{},{}", header="x,y,z\n", end="\n"):
    return header + "".join(row.format(*v, i=i + 1) + end for i, v in enumerate(VALUES))


def savetxt(**options):
    np.savetxt(stream := io.StringIO(), VALUES, **options)
    return stream.getvalue()


def with_line(content, number, line):
    lines = content.splitlines()
    return "\n".join([*lines[: number - 1], line, *lines[number - 1 :], ""])


NAMED = {
    "plain": table(),
    "no last line end": table().rstrip(),
    "crlf and mark": "\ufeff" + table(header="x,y,z\r\n", end="\r\n"),
    "cr": table().replace("\n", "\r"),
    "gzip": gzip.compress(table().encode(), mtime=0),
    "utf-16": table().replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "tabs": table().replace(",", "\t"),
    "bars": table().replace(",", "|"),
    "padded": table().replace(",", " , "),
    "decimal commas": table().replace(",", ";").replace(".", ","),
    "decimal commas and blanks": table().replace(",", " ").replace(".", ","),
    "quoted decimal commas": table('"{}","{}","{}"').replace(".", ","),
    "quoted": table('"{}","{}","{}"', '"x","y","z"\n'),
    "trailing separators": table("{},{},{},", "x,y,z,\n"),
    "trailing separators in rows only": table("{},{},{},"),
    "titles": "Results of run 7\nExported,2024\n\n" + table(),
    "padded title": "Results,,\n,,\n" + table() + ",,\n,,\n",
    "empty rows": with_line(with_line(table(), 200, ""), 300, "  ") + "\n\n",
    "comments": "# a note\n" + with_line(table(), 200, "# 1,2,3"),
    "joined files": with_line(table(), 250, "x,y,z"),
    "text columns": table('a b,{},"c, ""d""",{},{},2024-01-02', "s,x,t,y,z,day\n"),
    "hash labels": table("#a{i},{},{},{}", "label,x,y,z\n"),
    "inch marks": table('{},{},{},5" disk', "x,y,z,size\n"),
    "line ends in quotes": table('{},{},"one\n\n# two",{}', "x,y,note,z\n"),
    "empty last column": table("{},{},{},", "x,y,z,note\n"),
    "latin-1 in text": table("{},{},{},é", "x,y,z,s\n").encode("latin-1"),
    "ragged blanks": table("  {:12}\t {}   {:<9} ", " x  y z\n"),
    "blanks and crlf": table(" {} {:12} {} ", "x y z\r\n", "\r\n"),
    "typographic minus": table().replace("-", "\N{MINUS SIGN}"),
    "savetxt": savetxt(header="x y z"),
    "savetxt with commas": savetxt(header="made today\nx,y,z", delimiter=","),
    "pandas": pd.DataFrame(VALUES, columns=XYZ).to_csv(),
    "pandas with blanks": pd.DataFrame(VALUES, columns=XYZ).to_csv(sep=" "),
    "pandas, saved twice": table("{i},7{i},{},{},{}", ",Unnamed: 0,x,y,z\n"),
    "named row numbers": table("{i},{},{},{}", "X,x,y,z\n"),
    "identifiers and day numbers": table("9{i},45{i},{},{},{}", "ID,Date,x,y,z\n"),
    "write.csv": table('"{i}",{},{},{}', '"","x","y","z"\n'),
    "write.table": table('"{i}" {} {} {}', '"x" "y" "z"\n'),
}
HEADERLESS = {
    "commas": table(header=""),
    "mark": "\ufeff" + table(header=""),
    "savetxt": savetxt(),
    "separator hint": table(header="sep=,\n"),
    "plot settings": table("{} {} {}", "@TYPE xy\n@ legend on\n"),
    "fortran": savetxt(fmt="%16.8E").replace("E", "D"),
    "prose": savetxt(header="some draws from a normal"),
    "decimal commas": table("{};{};{}", "").replace(".", ","),
    "decimal commas and blanks": table("{} {} {}", "").replace(".", ","),
}


@pytest.mark.parametrize("form", NAMED)
def test_named_forms(read, form):
    source, values = read(NAMED[form])
    assert (source.names, source.named) == (XYZ, True)
    np.testing.assert_array_equal(values, VALUES)


@pytest.mark.parametrize("form", HEADERLESS)
def test_headerless_forms(read, form):
    source, values = read(HEADERLESS[form])
    assert (source.names, source.named) == (UNNAMED, False)
    np.testing.assert_array_equal(values, VALUES)


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("x\n1,5\n2,25\n", ("x",), [[1.5], [2.25]]),
        ("1,5\n2,20\n", ("x0", "x1"), [[1, 5], [2, 20]]),
        ("# a,b\n1,5\n2,25\n", ("a", "b"), [[1, 5], [2, 25]]),
        ('"1,5"\n"2,25"\n', ("x0",), [[1.5], [2.25]]),
        ("3.5\n", ("x0",), [[3.5]]),
        ("a,b\n0,1\n2.5,3.5\n", ("a", "b"), [[0, 1], [2.5, 3.5]]),
        ("0\n2\n0\n", ("x0",), [[0], [2], [0]]),
        ("sep=,\n1.5,2\n", ("x0", "x1"), [[1.5, 2]]),
        ("0,1\n2.5,3.0\n", ("0", "1"), [[2.5, 3]]),
        (",0,1\n0,7,8\n", ("0", "1"), [[7, 8]]),
        ("a,a,\n1,2,3\n", ("a", "a.1", "x2"), [[1, 2, 3]]),
        ("t (s)   x (m)\n1.5     2.5\n", ("t (s)", "x (m)"), [[1.5, 2.5]]),
        ("name\tv\nrun 1\t2.5\nrun 2\t3.5\n", ("v",), [[2.5], [3.5]]),
        ("a,1.5\nb,2.5\n", ("x1",), [[1.5], [2.5]]),
    ],
)
def test_small_tables(read, content, names, rows):
    source, values = read(content)
    assert (source.names, values.tolist()) == (names, rows)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("header", "encoding"),
    [
        ("Größe,µ,T (°C)", "latin-1"),
        ("€,naïve,“q”", "cp1252"),
        ("Ω_m,σ8,Ã", "utf-8"),
        ("Ω_m,温度,é", "utf-16"),
        ("\ufeffΩ_m,温度,é", "utf-16-be"),
    ],
)
def test_names_in_any_usual_encoding(read, header, encoding, pack):
    source, values = read(pack(table(header=header + "\n").encode(encoding)))
    assert ",".join(source.names) == header.lstrip("\ufeff")
    np.testing.assert_array_equal(values, VALUES)


@pytest.mark.parametrize("line", [2, 3, 333, 402])
@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        ("1,NAA,3", "column 'y': 'NAA' is not"),
        ("#DIV/0!,2,3", "column 'x': '#DIV/0!' is not"),
        ("1,,3x", "column 'z': '3x' is not"),
        ("1,", "column 'z' is missing"),
        ("1,2,3x", "column 'z': '3x' is not"),
        ("1,2,1_0", "column 'z': '1_0' is not"),
        ("cm,kg,s", "('cm' is not|line 1 could be the header)"),
        ("1,2", "column 'z' is missing"),
        ("1,2,3,4", "4 of 3 cells"),
        ('1,2,"3', "not closed"),
    ],
)
def test_a_bad_row_is_named(read, line, row, complaint):
    with pytest.raises(InputError, match=f"data.csv, line {line}\\b.*{complaint}"):
        read(with_line(table(), line, row))


@pytest.mark.parametrize("line", [2, 333, 402])
@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("cell", ["", " ", '""', "NA", "NaN", "null", "None", "#N/A", "<NA>", "?"])
def test_an_empty_cell_is_nan(read, line, separator, cell):
    content = with_line(table(), line, f"{cell},2.5,{cell}").replace(",", separator)
    _, values = read(content.replace(".", ",") if separator == ";" else content)
    np.testing.assert_array_equal(values, np.insert(VALUES, line - 2, [np.nan, 2.5, np.nan], 0))


@pytest.mark.parametrize("end", ["1,2,", "1,2,-", "1,2", "1,2,1e", "1,2,N"])
def test_a_cut_last_line_is_no_empty_cell(read, end):
    with pytest.raises(InputError, match="line 402"):
        read(table() + end)


LABELS = np.random.default_rng(1).choice(["b, c.d", "a", "-", "é 1", ""], len(VALUES))
LABELLED = pd.DataFrame({"s": LABELS, "x": VALUES[:, 0]})
LABELLED_FORMS = {
    "plain": LABELLED.to_csv(index=False),
    "quoted": LABELLED.to_csv(index=False, quoting=1),
    "NA": LABELLED.replace("", "NA").to_csv(index=False, sep="\t"),
    "decimal commas": LABELLED.to_csv(index=False, sep=";", decimal=","),
    "blanks": LABELLED.replace("", "NA").to_csv(index=False, sep=" "),
    "padded": LABELLED.to_csv(index=False, sep=";").replace(";", " ; "),
    "joined files": with_line(LABELLED.to_csv(index=False), 250, "s,x"),
    "empty rows": with_line(with_line(LABELLED.to_csv(index=False), 200, ""), 300, ","),
    "latin-1": LABELLED.to_csv(index=False).encode("latin-1"),
    "no numbers": LABELLED.assign(x="k").to_csv(index=False),
}


@pytest.mark.parametrize("form", LABELLED_FORMS)
def test_labels_as_people_save_them(read, form):
    source, values = read(LABELLED_FORMS[form], columns=["s"])
    assert source.categories == (("-", "a", "b, c.d", "é 1"),)
    found = ["" if np.isnan(k) else source.categories[0][int(k)] for k in values[:, 0]]
    assert found == LABELS.tolist()


@pytest.mark.parametrize("row", ["1,2", "1,2,3,4"])
def test_a_ragged_row_is_refused_even_outside_the_used_columns(read, row):
    with pytest.raises(InputError, match="line 300"):
        read(with_line(table(), 300, row), columns=["x"])


@pytest.mark.parametrize("row", ["1,oops,3", "#REF!,#REF!,#REF!", "1,2"])
def test_a_damaged_first_row_is_no_header(read, row):
    with pytest.raises(InputError, match="line 1\\b"):
        read(with_line(table(header=""), 1, row))


def test_a_whole_starting_point_is_a_row(read):
    _, values = read(table(header="1,2,3\n"))
    np.testing.assert_array_equal(values, [[1, 2, 3], *VALUES])


def test_row_numbers_without_a_header_are_used_only_on_request(read):
    content = table("{i},{},{},{}", "")
    assert read(content)[0].summary.endswith("using x1, x2, x3; left out x0 (row index)")
    assert read(content, columns=["0"])[1][:, 0].tolist() == list(range(1, 401))


def test_bad_cells_in_unused_columns_do_no_harm(read):
    _, values = read(with_line(table(), 402, "7,oops,"), columns=["x"])
    np.testing.assert_array_equal(values[:, 0], [*VALUES[:, 0], 7])


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "is empty"),
        ("x,y\n", "no rows of numbers"),
        ("x,y\n1,2\n".encode("utf-16-le"), "NUL bytes"),
        ("1,5\n-0,25\n3\n", "line 1: '1,5' could be two columns or one with decimal commas"),
        ("1,50\n2,25\n", "could be two columns"),
        ("0,1\n7,3\n-2,5\n", "line 1: .*names or a sample"),
        ("x\ty\n1,234\t5\n12,500\t6\n", "decimals or thousands"),
        ("x;y\n1,5;2,5\n1.234;3,5\n", "line 3.*decimal commas"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "line 1: has 2 cells, but the rows below have 4"),
        ("x,y\n$1,2\n$3,4\n", "line 2, column 'x'"),
        ("k,x\na,1\nb,2\nTotal,3\n", "line 4.*summary row"),
        ("x,y\n1.5,2\n2.5,", "line 3: may be cut short"),
        (gzip.compress(table().encode(), mtime=0)[:-30], "cannot be read"),
        ("Results\nx\n1.5\n", "line 2: either this or line 1 could be the header"),
        (table(header="2020,2021,2022\n"), "line 1: .*names or a sample"),
        (table("[{}, {}, {}]", ""), "line 1, column 'x0'"),
        ("(1.5),2.5,(3.5)\n1.5,2.5,3.5\n", "line 1, column 'x0'"),
        ("1 402,5\t3,5\n2 100,5\t4,5\n", "'1 402,5' is not a number"),
        ("1," * 100_001, "over 100000 columns"),
        ("x,y\n1,2\n" + "1" * 60_000 + "x,2\n", "line 3, column 'x'"),
        ("x,y\n1,2\n1,2" + " " * 200_000 + "x\n\n", "line 3, column 'y'"),
    ],
    ids=range(21),
)
def test_unclear_files_name_the_cause(read, content, complaint):
    with pytest.raises(InputError, match=complaint):
        read(content)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_nan_passes_and_is_located(read, pack):
    content = with_line(with_line("Title\n\n" + table(), 340, ""), 345, "1,nan,3")
    source, _ = read(pack(content.encode()))
    (position,) = (c.first + i for c in source.chunks() for i in np.where(np.isnan(c.values))[0])
    assert source.locate(position).endswith("data.csv, line 345")


@pytest.mark.parametrize(("burn_in", "dropped"), [(0.29, 116), (1, 1), (399, 399)])
def test_burn_in_counts_rows_not_lines(read, burn_in, dropped):
    _, values = read(with_line(NAMED["empty rows"], 30, "# note"), burn_in=burn_in)
    np.testing.assert_array_equal(values, VALUES[dropped:])


def test_the_summary_tells_what_was_left_out(read):
    source, _ = read(table("{i},a,{},{},{}", ",kind,x,y,z\n"), columns=["Y", "2"])
    assert source.available == ("index", "kind", "x", "y", "z")
    assert source.summary.endswith(
        "using y, x; left out index (row index), kind (text), z (not chosen)"
    )


def test_a_quotation_cut_by_a_piece_is_never_misread(read):
    content = table("{},{},{},a", "x,y,z,s\n") + '1,2,3,"b\n4,5,6,c"\n' * 200
    try:
        _, values = read(content)
    except InputError as error:
        assert "not closed" in str(error)
    else:
        assert len(values) == 600


@pytest.mark.parametrize("row", ["1     3 ", "1     3    ", "1\x1c5 2 3"])
def test_a_gap_among_blanks_shifts_no_column(read, row):
    with pytest.raises(InputError, match="line 300"):
        read(with_line(table("{} {} {}", "x y z\n"), 300, row), columns=["y"])
