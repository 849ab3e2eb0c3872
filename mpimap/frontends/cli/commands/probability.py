"""`mpimap probability`."""

from argparse import Namespace

import numpy as np
from scipy.special import logit

from mpimap.frontends.cli.inputs import kt_of
from mpimap.frontends.cli.parts import box_of, conditioned
from mpimap.frontends.outputs import text_output, write_csv
from mpimap.queries.density import load

_ENERGIES = ("free_energy", "free_energy_lower", "free_energy_upper")


def run(options: Namespace) -> None:
    options.free_energy |= bool(options.against)
    kt, model = kt_of(options), load(options.model)
    density = conditioned(model, options)
    box = box_of(options.box, model, density, "--box")
    other = box_of(options.against, model, density, "--against")
    with text_output(options.output, [options.model]) as stream:
        mass, error = density.probability(*box, return_error=True)
        least, most = density.probability_interval(box[0], box[1], options.confidence)
        row = {"probability": mass, "lower": least, "upper": most, "integration_error": error}
        if options.against:
            row["against"] = density.probability(*other)
            ratio, low, high = density.log_ratio(box, other, options.confidence)
            row |= zip(_ENERGIES, -kt * np.array([ratio, high, low]), strict=True)
        elif options.free_energy:
            row |= zip(_ENERGIES, -kt * logit(np.clip([mass, most, least], 0, 1)), strict=True)
        write_csv(stream, list(row), [np.array([list(row.values())])])
