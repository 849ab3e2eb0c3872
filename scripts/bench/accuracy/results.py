"""The peers' scores and times on a case, kept in results/peers/ because they take long."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from bench.peers import classical
from bench.tools import best_seconds, timed
from mpimap.arrays import Floats

CACHE = Path(__file__).resolve().parents[3] / "results" / "peers"
MIXTURE = "gaussian_mixture"
RATE_POINTS = 100_000
# The other peers evaluate in a time that grows with the training rows.
SLOW_PEER_TEST_ROWS = 5000


@dataclass(frozen=True)
class Case:
    name: str
    train: Floats
    test: Floats
    truth: Floats | None = None  # the true log density of each test row, where it is known


@dataclass(frozen=True)
class Result:
    score: float  # the mean test log density; less the truth, where known, so minus the KL error
    error: float  # the standard error of the score
    seconds: float  # CPU time of the fit
    rate: float | None  # evaluations per CPU second


def assess(
    case: Case, logpdf: classical.LogDensity, seconds: float, *, slow: bool = False
) -> Result:
    """Score a fitted density. A slow one gets few test rows, and no rate."""
    test = case.test[:SLOW_PEER_TEST_ROWS] if slow else case.test
    scores, _ = timed(logpdf, test)
    if case.truth is not None:
        scores = scores - case.truth[: len(test)]
    points = np.resize(test, (RATE_POINTS, test.shape[1]))
    rate = None if slow else RATE_POINTS / best_seconds(logpdf, points)
    return Result(float(scores.mean()), float(scores.std() / len(test) ** 0.5), seconds, rate)


def peer_result(case: Case, peer: str, *, afresh: bool = False) -> Result:
    """A peer's result, from the cache unless the rows or the peers' code have changed."""
    inputs = case.train.tobytes() + case.test.tobytes() + Path(classical.__file__).read_bytes()
    path = CACHE / f"{case.name}-{peer}-{hashlib.sha256(inputs).hexdigest()[:12]}.json"
    if path.exists() and not afresh:
        return Result(**json.loads(path.read_text()))
    result = assess(case, *timed(classical.PEERS[peer], case.train), slow=peer != MIXTURE)
    CACHE.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(asdict(result)))
    return result
