"""From a model of the latent columns to one of the columns as they were recorded."""

from dataclasses import replace

import numpy as np

from mpimap.backends.pool import Pool
from mpimap.data.mixed.completion import Completion
from mpimap.measures.codings import Atoms
from mpimap.measures.columns import Column
from mpimap.model.model import Model
from mpimap.queries.distribution.steps import Steps
from mpimap.queries.integration.integrals import Integrals
from mpimap.queries.view import View


def with_codings(model: Model, completion: Completion, pool: Pool) -> Model:
    """Each edge goes to the model's own quantile, so that each cell holds its share. Collective."""
    columns = list(model.base.columns)
    steps = Steps(Integrals(View(model, tuple(range(len(columns))))))

    def coded(axis: int, team: Pool) -> Column:
        law, coding = steps.of(axis).lone, completion.codings[axis]
        aims, edges = completion.aims[axis], coding.edges[1:-1]
        present = law.cdf(edges[None])
        wanted = present.clip(aims.shares[1:-1] - aims.slack, aims.shares[1:-1] + aims.slack)
        moved = np.where(wanted == present, edges, law.quantile(wanted))[0]
        moved = moved.clip(edges - aims.reach, edges + aims.reach)
        if aims.slack:
            widest = (aims.shares[1:-1] + aims.slack * np.c_[[-2, 2]]).clip(0, 1)
            moved = moved.clip(*law.quantile(widest.reshape(1, -1)).reshape(2, -1))
        moved = np.maximum.accumulate(moved)
        # Far out in a tail, neighbouring quantiles may agree to the last digit.
        moved += 1e-12 * np.abs(moved).max() * np.arange(len(moved))
        coding = coding.with_edges(moved)
        if isinstance(coding, Atoms):
            latent, masses = law.lumps()
            coding = coding.stretched(latent[0], masses[0], aims.excess)
        return replace(columns[axis], coding=coding)

    for axis, column in zip(
        completion.codings, pool.map(coded, list(completion.codings)), strict=True
    ):
        columns[axis] = column
    guide = model.guide and model.guide.with_columns(tuple(columns))
    return replace(model, base=model.base.with_columns(tuple(columns)), guide=guide)
