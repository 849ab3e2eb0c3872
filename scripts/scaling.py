"""The scaling study: time by phase and rank, speed-up, and predictions for more ranks.

    python scripts/scaling.py --most-ranks 2

It writes tables.md, speed_up.png, timeline.png and the raw study.json into --out.
"""

import argparse
import json
import os
import platform
import re
import shlex
import shutil
import statistics
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from scaling_study.cases import CASES, QUICK_CASES
from scaling_study.plots import draw_speed_ups, draw_timelines

SCRIPTS = Path(__file__).resolve().parent
DOCS = SCRIPTS.parent / "docs"
Run = dict[str, Any]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--cases", nargs="*", choices=CASES, help="default: the first four")
    add("--most-ranks", type=int, default=2, help="runs on 1, 2, 4, ... ranks up to this")
    add("--launcher", default=f"{Path(sys.executable).with_name('mpiexec')} -n")
    add("--predict", nargs="*", type=int, default=[2, 256], metavar="RANKS")
    add(
        "--network",
        nargs=2,
        type=float,
        default=[20.0, 1000.0],
        metavar=("MICROSECONDS", "MB_PER_SECOND"),
        help="the latency and bandwidth for numbers of ranks that are not measured",
    )
    add("--weak", action="store_true", help="give each rank the case's rows, and predict nothing")
    add("--rows", type=float, default=1.0, metavar="FACTOR", help="scales every case's rows")
    add("--stream", action="store_true", help="also fit stream3 with ten times its rows")
    add("--out", type=Path, default=Path("results/scaling"))
    add("--docs", action="store_true", help="put the results into docs/clusters.md")
    options = parser.parse_args()
    options.cases = options.cases or QUICK_CASES + ["stream3"] * options.stream
    if options.most_ranks < 2 or (options.stream and "stream3" not in options.cases):
        parser.error("it takes at least 2 ranks, and --stream takes the case stream3")
    return options


def launch(
    launcher: list[str], module: str, name: str, factor: float, folder: Path, *more: object
) -> Any:
    print(*launcher, module, name, file=sys.stderr)
    result = folder / "result.json"
    # Set on each rank, since some launchers keep the environment from other nodes.
    path = os.pathsep.join(filter(None, [str(SCRIPTS), os.environ.get("PYTHONPATH")]))
    program = ["env", f"PYTHONPATH={path}", sys.executable, "-m", f"scaling_study.{module}"]
    command = [*launcher, *program, name, factor, folder, result, *more]
    # One rank would otherwise parse on all cores, and be no baseline.
    threads = {"POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run(list(map(str, command)), check=True, env=os.environ | threads)
    return json.loads(result.read_text())


def conduct(options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    def measure(name: str, ranks: int, factor: float) -> Run:
        launcher = [*shlex.split(options.launcher), str(ranks)]
        return launch(launcher, "timed_fit", name, options.rows * factor, folder)

    most = options.most_ranks
    assumed = {"latency": options.network[0] * 1e-6, "bandwidth": options.network[1] * 1e6}
    counts = sorted({most, *(2**power for power in range(most.bit_length()))})
    study: dict[str, Any] = {"measured": {}, "predicted": {}, "weak": options.weak}
    for name in options.cases:
        CASES[name].write_files(folder)
        runs = [measure(name, ranks, ranks if options.weak else 1) for ranks in counts]
        study["measured"][name] = runs
        if CASES[name].predicted and options.predict and not options.weak:
            measured = {len(run["ranks"]): run["network"] for run in runs}
            networks = json.dumps({size: measured.get(size, assumed) for size in options.predict})
            study["predicted"][name] = launch(
                [], "prediction", name, options.rows, folder, networks
            )
    if options.stream:
        study["stream"] = [study["measured"]["stream3"][-1]]
        study["stream"].append(measure("stream3", most, 10 * (most if options.weak else 1)))
    return study


def seconds(run: Run) -> float:
    return max(rank["seconds"] for rank in run["ranks"])


def speed_ups(runs: list[Run], weak: bool) -> dict[int, float]:
    gains = {len(run["ranks"]): seconds(runs[0]) / seconds(run) for run in runs}
    return {ranks: gain * (ranks if weak else 1) for ranks, gain in gains.items()}


def predicted_speed_ups(predictions: dict[str, Any]) -> dict[int, float]:
    totals = {int(ranks): sum(p["phases"].values()) for ranks, p in predictions.items()}
    return {ranks: totals[1] / total for ranks, total in totals.items()}


def title(name: str, rows: float) -> str:
    return f"{CASES[name].title}, {rows:.2g} rows".replace("e+0", "e")


def longest(phases: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {time:.2f}" for name, time in Counter(phases).most_common(3))


def measured_rows(study: dict[str, Any]) -> Iterator[list[object]]:
    yield ["fit", "ranks", "s", "speed-up", "busy s", "waiting", "MB", "longest phases, s"]
    for name, runs in study["measured"].items():
        for run, (ranks, gain) in zip(runs, speed_ups(runs, study["weak"]).items(), strict=True):
            phases: Counter[str] = Counter()
            for phase in run["ranks"][0]["phases"]:
                phases[phase["name"]] += phase["seconds"]
            waiting = sum(rank["waited"] for rank in run["ranks"]) / ranks / seconds(run)
            memory = max(rank["megabytes"] for rank in run["ranks"])
            busy = max(rank["busy"] for rank in run["ranks"])
            cells = [f"{value:.2f}" for value in (seconds(run), gain, busy)]
            cells += f"{waiting:.0%}", f"{memory:.0f}"
            yield [title(name, run["rows"]), ranks, *cells, longest(phases)]


def stream_rows(study: dict[str, Any]) -> Iterator[list[object]]:
    yield ["fit", "ranks", "s", "relative cost", "MB per rank"]
    for run in study.get("stream", ()):
        cost = seconds(run) / seconds(study["stream"][0])
        memory = max(rank["megabytes"] for rank in run["ranks"])
        cells = f"{seconds(run):.1f}", f"{cost:.1f}", f"{memory:.0f}"
        yield [title(run["case"], run["rows"]), len(run["ranks"]), *cells]


def predicted_title(study: dict[str, Any], name: str) -> str:
    return title(name, CASES[name].predicted_rows or study["measured"][name][0]["rows"])


def predicted_rows(study: dict[str, Any]) -> Iterator[list[object]]:
    yield ["fit", "ranks", "predicted s", "of which messages", "efficiency", "limited by, s lost"]
    for name, predictions in study["predicted"].items():
        alone = predictions["1"]["phases"]
        for ranks, gain in predicted_speed_ups(predictions).items():
            phases, messages = (predictions[str(ranks)][key] for key in ("phases", "messages"))
            lost = {phase: time - alone[phase] / ranks for phase, time in phases.items()}
            cells = f"{sum(phases.values()):.2f}", f"{sum(messages.values()):.2f}"
            limit = longest(lost) if ranks > 1 else ""
            yield [predicted_title(study, name), ranks, *cells, f"{gain / ranks:.0%}", limit]


def check_rows(study: dict[str, Any]) -> Iterator[list[object]]:
    yield [
        "fit",
        "ranks",
        "latency, µs",
        "predicted s",
        "of which messages",
        "measured s",
        "difference",
    ]
    for name, predictions in study["predicted"].items():
        for run in study["measured"][name][1:]:
            if prediction := predictions.get(str(ranks := len(run["ranks"]))):
                work, messages = (sum(prediction[key].values()) for key in ("work", "messages"))
                guess, truth = work + messages, seconds(run)
                cells = [f"{value:.2f}" for value in (guess, messages, truth)]
                latency = f"{1e6 * run['network']['latency']:.0f}"
                yield [
                    title(name, run["rows"]),
                    ranks,
                    latency,
                    *cells,
                    f"{guess / truth - 1:+.0%}",
                ]


def serial_rows(study: dict[str, Any]) -> Iterator[list[object]]:
    """By Amdahl's law, from CPU time on one rank and on the slower of two."""
    yield ["fit", "CPU s", "serial share", "most speed-up on 2", "serial s of each phase's s"]
    for name, predictions in study["predicted"].items():
        if "2" in predictions:
            one, two = (predictions[size]["work"] for size in "12")
            serial = Counter({phase: max(2 * two[phase] - one[phase], 0) for phase in one})
            whole, gain = sum(one.values()), sum(one.values()) / sum(two.values())
            phases = (
                f"{phase} {own:.1f} of {one[phase]:.1f}" for phase, own in serial.most_common(3)
            )
            cells = f"{whole:.1f}", f"{2 / gain - 1:.0%}", f"{gain:.2f}", ", ".join(phases)
            yield [title(name, study["measured"][name][0]["rows"]), *cells]


def table(rows: Iterable[list[Any]]) -> str:
    head, *body = rows
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (head, ["---"] * len(head), *body)]
    return "\n".join(lines) if body else ""


def draw(study: dict[str, Any], out: Path) -> None:
    curves: dict[str, Any] = {}
    for name, runs in study["measured"].items():
        curves[title(name, runs[0]["rows"])] = speed_ups(runs, study["weak"]), {}
    for name, predictions in study["predicted"].items():
        measured = curves.get(label := predicted_title(study, name), [{}])[0]
        curves[label] = measured, predicted_speed_ups(predictions)
    draw_speed_ups(curves, study["weak"], out / "speed_up.png")
    widest = {
        title(n, runs[-1]["rows"]): runs[-1]["ranks"] for n, runs in study["measured"].items()
    }
    draw_timelines(widest, out / "timeline.png")


def publish(tables: dict[str, str], out: Path) -> None:
    """Each table goes between the comments of its name."""
    page = (DOCS / "clusters.md").read_text()
    for name, text in tables.items():
        start, end = f"<!-- {name} -->", "<!-- end -->"
        page = re.sub(f"(?s){start}.*?{end}", f"{start}\n\n{text}\n\n{end}", page)
    (DOCS / "clusters.md").write_text(page)
    (DOCS / "images").mkdir(exist_ok=True)
    for picture in ("speed_up.png", "timeline.png"):
        shutil.copy(out / picture, DOCS / "images" / f"scaling_{picture}")


def main() -> None:
    options = parse()
    options.out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=options.out) as folder:  # every node must see it
        study = conduct(options, Path(folder).resolve())
    (options.out / "study.json").write_text(json.dumps(study))
    makers = measured_rows, stream_rows, serial_rows, predicted_rows, check_rows
    tables = {make.__name__.removesuffix("_rows"): table(make(study)) for make in makers}
    start_up = statistics.median(
        runs[0]["ranks"][0]["start_up"] for runs in study["measured"].values()
    )
    tables["machine"] = (
        f"Run on {os.cpu_count()} {platform.machine()} cores. Start-up and the warm-up fit, which "
        f"the times leave out, take about {start_up:.0f} s on each rank."
    )
    text = "\n\n".join(f"## {name}\n\n{body}" for name, body in tables.items() if body)
    (options.out / "tables.md").write_text(text + "\n")
    print(text)
    draw(study, options.out)
    if options.docs:
        publish(tables, options.out)


if __name__ == "__main__":
    main()
