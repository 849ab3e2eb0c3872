"""Fits zuko's neural spline flow within a budget of CPU seconds, in a Python that has PyTorch.

The argument is a folder with train.npy, test.npy and task.json. It gains answers.npz.
"""

import copy
import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
import zuko

BATCH = 512
LEARNING_RATE = 4e-3
MOST_VALIDATION_ROWS = 20_000
MOST_STEPS_BETWEEN_CHECKS = 300


@torch.no_grad()
def log_density(flow: zuko.flows.Flow, rows: torch.Tensor) -> np.ndarray:
    return torch.cat([flow().log_prob(block) for block in rows.split(4096)]).double().numpy()


def train(flow: zuko.flows.Flow, rows: torch.Tensor, budget: float) -> float:
    """Adam, at a rate that falls to zero as the budget ends. Returns the seconds that it took.

    The flow is left in its best validated state.
    """
    held = min(len(rows) // 10, MOST_VALIDATION_ROWS)
    validation, fitting = rows[:held], rows[held:]
    optimiser = torch.optim.Adam(flow.parameters())
    best, kept = -np.inf, copy.deepcopy(flow.state_dict())
    start, used = time.process_time(), 0.0
    while used < 1:
        for _ in range(min(len(fitting) // BATCH + 1, MOST_STEPS_BETWEEN_CHECKS)):
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * np.cos(used * np.pi / 2) ** 2
            optimiser.zero_grad()
            (-flow().log_prob(fitting[torch.randint(len(fitting), (BATCH,))]).mean()).backward()
            torch.nn.utils.clip_grad_norm_(flow.parameters(), 5.0)
            optimiser.step()
            if (used := (time.process_time() - start) / budget) >= 1:
                break
        if (score := log_density(flow, validation).mean()) > best:
            best, kept = score, copy.deepcopy(flow.state_dict())
    flow.load_state_dict(kept)
    return time.process_time() - start


def main() -> None:
    folder = Path(sys.argv[1])
    task, rows = json.loads((folder / "task.json").read_text()), np.load(folder / "train.npy")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    dimension = rows.shape[1]
    if len(task["options"].get("periodic", ())) == dimension:
        family, centre, spread = zuko.flows.NCSF, np.zeros(dimension), np.ones(dimension)
    else:
        family, centre, spread = zuko.flows.NSF, rows.mean(0), rows.std(0)

    def standard(x: np.ndarray) -> torch.Tensor:
        return torch.from_numpy((x - centre) / spread).float()

    def logpdf(x: np.ndarray) -> np.ndarray:
        return log_density(flow, standard(x)) - np.log(spread).sum()

    flow = family(dimension, transforms=3, bins=12, hidden_features=(64, 64))
    answers = {"seconds": train(flow, standard(rows), task["budget"])}
    answers["test_logs"] = logpdf(np.load(folder / "test.npy"))
    if task["draws"]:
        blocks = [flow().sample((len(block),)) for block in torch.empty(task["draws"]).split(4096)]
        draws = centre + spread * torch.cat(blocks).numpy()
        answers |= {"draws": draws, "draw_logs": logpdf(draws)}
    np.savez(folder / "answers.npz", **answers)


if __name__ == "__main__":
    main()
