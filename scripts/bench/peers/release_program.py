"""Fits with whichever mpimap is on the path, so that a release can be a peer.

The argument is a folder with train.npy, test.npy and task.json. It gains answers.npz.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

import mpimap


def main() -> None:
    folder = Path(sys.argv[1])
    task, rows = json.loads((folder / "task.json").read_text()), np.load(folder / "train.npy")
    estimator = mpimap.MAPDensity(random_state=0, **task["options"])
    estimator.fit(rows[:500])  # loads the compiled kernels
    start = time.process_time()
    density = estimator.fit(rows).density_
    answers = {"seconds": time.process_time() - start}
    answers["test_logs"] = density.logpdf(np.load(folder / "test.npy"))
    if task["draws"]:
        draws = density.sample(task["draws"], seed=0)
        answers |= {"draws": draws, "draw_logs": density.logpdf(draws)}
    np.savez(folder / "answers.npz", **answers)


if __name__ == "__main__":
    main()
