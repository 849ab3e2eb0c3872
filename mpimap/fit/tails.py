"""A corrected mixture's tails, held to the rows once more.

Grids that gain on a few far rows go on rising past them, and can multiply the mass there tenfold.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from mpimap.arrays import Floats
from mpimap.backends.pool import Pool
from mpimap.data.sample import Sample
from mpimap.measures.student.blend import Blend
from mpimap.model.model import Model
from mpimap.queries.integration.importance import Importance
from mpimap.queries.view import View
from mpimap.selection.bases import margins_of

_PLACES = 12 * np.sinh(np.linspace(-2, 2, 25)) / np.sinh(2)  # logits of the unit interval
_DRAWS = 2**8
_SLIGHT = 0.3  # a log factor that the rows' moments would hardly show


def with_tails_held(model: Model, sample: Sample, pool: Pool) -> Model:
    """Its normaliser is then slightly out of date. Collective."""
    if not isinstance(model.base, Blend):
        return model
    base = model.base.with_floor_kept(lambda unit: np.exp(model.exponent(unit).clip(max=300)))
    floored = replace(model, base=base)

    def log_factors(axis: int, team: Pool) -> Floats:
        """The model's marginal over the base's."""
        points = base.columns[axis].from_unit(expit(_PLACES))[None]
        shifts = np.random.default_rng(0).random((len(base.columns), 1)).repeat(len(_PLACES), 1)
        logs = Importance(View(floored, (axis,)), base).integrate_hidden(points, _DRAWS, shifts)
        return (logs - base.select([axis]).logpdf(points)).clip(-20, 20)

    def factor(axis: int, logs: Floats) -> Callable[[Floats], Floats]:
        def at(values: Floats) -> Floats:
            unit = base.columns[axis].to_unit(values.ravel())[0].clip(0, 1)
            return np.exp(np.interp(logit(unit), _PLACES, logs)).reshape(values.shape)

        return at

    tables = enumerate(pool.map(log_factors, range(len(base.columns))))
    factors = {axis: factor(axis, logs) for axis, logs in tables if np.abs(logs).max() > _SLIGHT}
    return replace(model, base=base.with_tails_held(margins_of(sample, sample.domain), factors))
