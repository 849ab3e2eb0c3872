"""`mpimap probability`."""

from argparse import Namespace

import numpy as np
from scipy.special import logit

from mpimap.frontends.cli.inputs import kt_of
from mpimap.frontends.cli.parts import conditioned, named_intervals
from mpimap.frontends.outputs import text_output, write_csv
from mpimap.queries.density import load


def run(options: Namespace) -> None:
    kt, model = kt_of(options), load(options.model)
    density = conditioned(model, options)
    sides = named_intervals(options.box, model, density, "--box")
    lower, upper = zip(*(sides.get(name, (None, None)) for name in density.columns), strict=True)
    with text_output(options.output, [options.model]) as stream:
        mass, error = density.probability(lower, upper, return_error=True)
        least, most = density.probability_interval(lower, upper, options.confidence)
        row = {"probability": mass, "lower": least, "upper": most, "integration_error": error}
        if options.free_energy:
            names = ("free_energy", "free_energy_lower", "free_energy_upper")
            row |= zip(names, -kt * logit(np.clip([mass, most, least], 0, 1)), strict=True)
        write_csv(stream, list(row), [np.array([list(row.values())])])
