"""PLUMED, Colvars and GROMACS."""

import math
from pathlib import Path

import numpy as np
import pytest
from reading import VALUES, lines_of, read, values_of, weights_of, write

from mpimap.errors import InputError
from mpimap.io.readers import open_files

pytestmark = pytest.mark.usefixtures("small_pieces")


PLUMED = "#! FIELDS time phi d m.bias m.neff\n#! SET min_phi -pi\n#! SET max_phi pi\n"


def colvar(rows):
    return "".join(f" {t}.0 {x} {y} {z} -nan\n" for t, (x, y, z) in enumerate(rows))


def test_plumed_with_restarts_and_half_written_lines():
    first, second, third = (PLUMED + colvar(rows) for rows in np.split(VALUES, [20, 400]))
    write("COLVAR", first + second + " 9.0 0.1" + third + " 7.0 0.1 0.2 0.3 1")
    source = open_files(["COLVAR"], log_weights="m.bias", kt=2.5)
    assert (source.names, source.periodic) == (("phi", "d"), (True, False))
    assert source.bounds == ((-math.pi, math.pi), (None, None))
    assert source.weights_are_logs and "unfinished last line" in source.summary
    np.testing.assert_array_equal(values_of(source), VALUES[:, :2])
    np.testing.assert_array_equal(weights_of(source), VALUES[:, 2] / 2.5)


@pytest.mark.parametrize("rows", [5, 500])
def test_plumed_fields_may_not_change(rows):
    write(
        "COLVAR", PLUMED + colvar(VALUES[:rows]) + PLUMED.replace("phi d", "d phi") + colvar(VALUES)
    )
    with pytest.raises(InputError, match=f"line {rows + 4}: the FIELDS change"):
        read("COLVAR")


def test_plumed_pasted_from_a_web_page():
    write("COLVAR", (PLUMED + colvar(VALUES)).replace(" ", "\N{NO-BREAK SPACE}"))
    assert open_files(["COLVAR"]).periodic == (True, False)


def test_plumed_files_must_agree_on_periods():
    write("a", PLUMED + colvar(VALUES))
    write("b", PLUMED.replace("-pi", "0").replace(" pi", " 2*pi") + colvar(VALUES))
    assert open_files(["b"]).bounds[0] == (0, 2 * math.pi)
    with pytest.raises(InputError, match="a and b declare different bounds"):
        open_files(["a", "b"])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("pi*2", 2 * math.pi),
        ("2pi", 2 * math.pi),
        ("+0.5*PI", math.pi / 2),
        ("-pi*0.5", -math.pi / 2),
        ("(1+2)*pi/4", 0.75 * math.pi),
        ("sqrt(2)^3", 2**1.5),
        ("1e1", 10),
        ("-4", None),
        ("1/0", None),
        ("9^9^9^9", None),
        ("open('ran','w')", None),
    ],
)
def test_plumed_periods_are_arithmetic(text, value):
    write("COLVAR", PLUMED.replace(" pi", " " + text) + colvar(VALUES))
    if value is None:
        with pytest.raises(InputError, match="'phi' no period"):
            open_files(["COLVAR"])
        assert not Path("ran").exists()
    else:
        assert open_files(["COLVAR"]).bounds[0] == pytest.approx((-math.pi, value))


@pytest.mark.parametrize(
    ("fields", "used"),
    [
        ("d.x metad.acc d.y", ("d.x", "d.y")),
        ("opes.neff opes.zeta acc", ("acc",)),
        ("ex.d_fict ex.bias r.d_cntr", ("ex.d_fict",)),
    ],
)
def test_plumed_leaves_out_a_bias_whichever_part_is_printed(fields, used):
    write("COLVAR", f"#! FIELDS time {fields}\n" + lines_of(np.c_[np.arange(600), VALUES]))
    assert open_files(["COLVAR"]).names == used


def colvars_rows(rows):
    line = "{:12}  {x:21.14e} {v:21.14e}  ( {y:21.14e} , {z:21.14e} , {v:21.14e} )  {v:21.14e}\n"
    return "".join(line.format(k, x=x, y=y, z=z, v=x * y) for k, (x, y, z) in enumerate(rows))


@pytest.mark.parametrize("path", ["run.colvars.traj", "renamed.dat"])
def test_colvars(path):
    labels = "# step         phi      fa_phi      v_a       E_harmonic1\n"
    content = labels + colvars_rows(VALUES[:400]) + labels + colvars_rows(VALUES[400:])
    write(path, content + "  601  1.5")
    source = open_files([path])
    assert source.names == ("phi", "v_a[0]", "v_a[1]", "v_a[2]")
    np.testing.assert_allclose(values_of(source)[:, :3], VALUES)
    write(path, content + labels.replace("phi", "psi") + colvars_rows(VALUES))
    with pytest.raises(InputError, match="line 603: the labels change"):
        read(path)


def test_another_table_with_steps_keeps_its_columns():
    np.savetxt("a.dat", np.c_[np.arange(600), VALUES], "%.9g", header="step x v_x E_kin")
    np.testing.assert_array_equal(read("a.dat"), VALUES)


def xvg(across, settings="", width=2):
    head = f'# gmx\n@    title "T"\n@    xaxis  label "{across}"\n@    yaxis  label "Angle"\n'
    return head + "@TYPE xy\n" + settings + lines_of(np.c_[np.arange(600) / 5, VALUES[:, :width]])


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (xvg("Time (ps)", width=1), ("Angle",)),
        (xvg("Time (ps)", '@ s0 legend "Coul. (SR)"\n@ s1 legend "U"\n'), ("Coul. (SR)", "U")),
        (xvg("Time (ns)", '@ legend string 0 "a"\n@ legend string 1 "b"\n') + "&\n", ("a", "b")),
        (xvg("Time (ps)", "@ world 0, 0, 1, 1\n" * 200), ("x1", "x2")),
        (xvg("").partition("xy\n")[2], ("x1", "x2")),
    ],
    ids=range(5),
)
def test_xvg(content, names):
    write("a.xvg", content)
    source = open_files(["a.xvg"])
    assert source.names == names and "(time)" in source.summary
    np.testing.assert_array_equal(values_of(source), VALUES[:, : len(names)])


def test_xvg_without_time():
    rows = "".join(f"{phi} {psi} ALA-2\n" for phi, psi, _ in VALUES)
    write("a.xvg", '@ xaxis label "Phi"\n@ yaxis label "Psi"\n' + rows)
    assert open_files(["a.xvg"]).names == ("Phi", "Psi")
    write("a.xvg", xvg("r (nm)"))
    with pytest.raises(InputError, match=r"a curve over 'r \(nm\)'"):
        open_files(["a.xvg"])
    np.testing.assert_array_equal(read("a.xvg", columns=["1"]), VALUES[:, :1])


def test_xvg_with_several_sets_is_refused():
    write("a.xvg", xvg("Time (ps)") + "&\n" + xvg("Time (ps)"))
    with pytest.raises(InputError, match="line 606"):
        read("a.xvg")
