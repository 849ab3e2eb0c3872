"""openPMD, NetCDF and ArviZ."""

import h5py
import numpy as np
import pytest
from reading import COUNTS, VALUES, read, values_of, weights_of

from mpimap.io.readers import open_files

pytestmark = pytest.mark.usefixtures("small_pieces")


def test_openpmd():
    with h5py.File("p.h5", "w") as file:
        species = file.create_group("data/100/particles/e")
        stored = {
            "position/x": (VALUES[:, 0], 1e-6),
            "position/y": (VALUES[:, 1], 1e-6),
            "positionOffset/x": (COUNTS, 1e-5),
            "momentum/x": (VALUES[:, 2] * COUNTS, 2.7e-22),
            "weighting": (COUNTS, 1.0),
            "id": (np.arange(600), 1.0),
            "particlePatches/numParticles": ([600], 1.0),
        }
        for name, (data, unit) in stored.items():
            species.create_dataset(name, data=data).attrs["unitSI"] = unit
        species["momentum"].attrs.update(macroWeighted=1, weightingPower=1.0)
        for name in ("charge", "positionOffset/y"):
            species.create_group(name).attrs.update(value=2.0, shape=[600], unitSI=1e-3)
    source = open_files(["p.h5"])
    assert source.names == ("momentum/x", "position/x", "position/y")
    x, y, p = VALUES.T
    expected = np.c_[2.7e-22 * p, 1e-6 * x + 1e-5 * COUNTS, 1e-6 * y + 2e-3]
    np.testing.assert_allclose(values_of(source), expected, rtol=1e-12)
    np.testing.assert_array_equal(weights_of(source), COUNTS)
    np.testing.assert_allclose(read("p.h5:/data/100/particles/e/position"), 1e-6 * VALUES[:, :2])


def write_species(path, records):
    with h5py.File(path, "w") as file:
        for name, data in records.items():
            if np.ndim(data):
                node = file.create_dataset(f"particles/{name}", data=data)
            else:
                node = file.create_group(f"particles/{name}")
                node.attrs.update(value=data, shape=[600])
            node.attrs["unitSI"] = 1.0


@pytest.mark.parametrize("weights", [None, "none"])
def test_beam_physics(weights):
    x, p, t = VALUES.T
    alive = COUNTS > 2
    records = {"position/x": x, "position/z": np.where(alive, 5, x), "momentum/z": p}
    records |= {"momentumOffset/z": 100.0, "time": 0.0, "timeOffset": t}
    write_species("a.h5", records | {"weight": COUNTS, "particleStatus": np.where(alive, 1, -3)})
    source = open_files(["a.h5"], weights=weights)
    assert source.names == ("momentum/z", "position/x", "time")
    np.testing.assert_array_equal(values_of(source), np.c_[p + 100, x, t])
    np.testing.assert_array_equal(weights_of(source), alive * (1 if weights else COUNTS))


def test_constant_weightings_count_between_files():
    for path, weighting in (("a.h5", 1.0), ("b.h5", 99.0), ("c.h5", COUNTS)):
        write_species(path, {"position/x": VALUES[:, 0], "weighting": weighting})
    weights = weights_of(open_files(["a.h5", "b.h5", "c.h5"]))
    np.testing.assert_array_equal(weights, [*[1] * 600, *[99] * 600, *COUNTS])


def test_packed_netcdf_variables():
    packed = np.round(100 * (280 + VALUES[:, 0] - 273.15)).astype("i2")
    packed[17] = -32767
    with h5py.File("a.nc", "w") as file:
        file.create_dataset("time", data=np.arange(600.0)).make_scale("time")
        bare = "This is a netCDF dimension but not a netCDF variable.  900"
        file.create_dataset("other", (900,), "f4").make_scale(bare)
        attributes = {"scale_factor": [0.01], "add_offset": [273.15], "_FillValue": packed[17:18]}
        file.create_dataset("T", data=packed).attrs.update(attributes)
        wind = file.create_dataset("u", data=np.r_[1e20, VALUES[1:, 1]], dtype="f4")
        wind.attrs["missing_value"] = 1e20
        file.create_dataset("v", data=(COUNTS * 30).astype("i1")).attrs["_Unsigned"] = "true"
    expected = np.c_[280 + VALUES[:, 0], VALUES[:, 1], COUNTS * 30]
    expected[17, 0] = expected[0, 1] = np.nan
    np.testing.assert_allclose(read("a.nc"), expected, atol=0.005)


def write_arviz(path):
    with h5py.File(path, "w") as file:
        for name, shift in (("posterior", 0), ("prior", 9)):
            group = file.create_group(name)
            draws = VALUES.reshape(3, 200, 3) + shift
            group.update(chain=np.arange(3), draw=np.arange(200), school=["Choate", "Zürich"])
            group.update(mu=draws[..., 0], theta=draws[..., 1:], row=[0], B=draws[..., None, 1:])
            axes = {"mu": [], "theta": ["school"], "B": ["row", "school"]}
            for variable, more in axes.items():
                for dimension, axis in zip(
                    group[variable].dims, ["chain", "draw", *more], strict=True
                ):
                    group[axis].make_scale(axis)
                    dimension.attach_scale(group[axis])
        file["observed_data/y"] = np.arange(8.0)


def test_arviz():
    write_arviz("a.nc")
    source = open_files(["a.nc"])
    assert source.names == ("B[0,Choate]", "B[0,Zürich]", "mu", "theta[Choate]", "theta[Zürich]")
    np.testing.assert_array_equal(values_of(source), VALUES[:, [1, 2, 0, 1, 2]])
    assert "chain 2, draw " in source.locate(max(c.first for c in source.chunks()))
    kept = VALUES.reshape(3, 200, 3)[:, 50:].reshape(-1, 3)
    np.testing.assert_array_equal(read("a.nc", burn_in=0.25)[:, 2:], kept)
    np.testing.assert_array_equal(read("a.nc:/prior")[:, 2:], VALUES + 9)


def test_a_comma_in_brackets_belongs_to_the_name(cli):
    write_arviz("a.nc")
    done = cli("fit", "a.nc", "--columns", "B[0,Choate],mu,nope", "-o", "m.h5")
    assert "no column 'nope'" in done.refusal
