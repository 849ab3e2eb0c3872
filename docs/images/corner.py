"""Draws corner.png, beside this file, from a default fit to 20,000 synthetic rows."""

from pathlib import Path

import numpy as np
import polars

import mpimap
from mpimap.frontends.plots.rows import Rows

rng = np.random.default_rng(0)
count = 20_000
x = rng.normal(size=count)
y = 0.6 * x**2 + 0.5 * rng.normal(size=count)
z = np.where(rng.random(count) < 0.35, 1.8, -1.2) + 0.5 * x + 0.5 * rng.normal(size=count)

density = mpimap.MAPDensity().fit(polars.DataFrame({"x": x, "y": y, "z": z})).density_
rows = Rows(np.array([x, y, z]), np.ones(count))
figure = mpimap.corner(density, rows=rows, titles=True, ranges={"y": (-2, 6)})
figure.savefig(Path(__file__).with_suffix(".png"), dpi=110, bbox_inches="tight")
