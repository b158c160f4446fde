"""Takes the runs in turn, for several rounds, and prints their medians and ratios."""

import argparse
import json
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from . import baselines, runs
from .chart import chart
from .rig import AbsentError, Figures, Rig, rig

RUNS: dict[str, Callable[[Rig], Figures]] = {
    "standard": runs.load,
    "fastapi": baselines.fastapi,
    "node": baselines.node,
    "paced": partial(runs.load, events=100_000, rate=10_000),
    "lone": runs.lone,
    "execute": runs.execute,
    "shared-inbox": runs.shared_inbox,
    "table": runs.table,
    **{name: partial(runs.language, name=name) for name in ("rust", "c", "typescript", "python")},
    **{name: partial(runs.corpus, provider=name) for name in ("github", "shopify")},
    "200kb": partial(runs.large, size=200_000, events=3_000, connections=64),
    "25mb": partial(runs.large, size=25_000_000, events=24, connections=4),
    "batches": runs.batches,
    "beside-25mb": runs.beside_large,
    "reconnect": partial(runs.load, events=50_000, reconnect=True),
    "tls": partial(runs.tls, events=100_000),
    "tls-reconnect": partial(runs.tls, events=10_000, reconnect=True),
    "1000-connections": partial(runs.load, connections=1_000),
    "far": runs.far,
    **{f"far-execute-{count}": partial(runs.far_execute, concurrency=count) for count in (4, 16)},
    "failing": runs.failing,
    "drain": runs.drain,
    "unnest": baselines.unnest,
    "crowd": runs.crowd,
    "idle": runs.idle,
    "stored": runs.stored,
}
USUAL = ["standard", "fastapi", "node"]
# It takes ten minutes and 25 GB, so it runs only when named, and once.
LONG = "stored"

# What each run's rows a second are set against. For the rest it is "standard".
AGAINST = {
    **dict.fromkeys(("standard", "execute", "shared-inbox", "typescript", "python"), "fastapi"),
    "far-execute-16": "far-execute-4",
    "drain": "unnest",
    "crowd": "table",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--chart", type=Path, metavar="FILE.svg")
    parser.add_argument("runs", nargs="*", help=f"all, or some of: {', '.join(RUNS)}")
    args = parser.parse_args()
    names = [name for name in RUNS if name != LONG] if args.runs == ["all"] else args.runs or USUAL
    if unknown := set(names) - set(RUNS):
        parser.error(f"no run is named {unknown.pop()}; see --help")

    results: dict[str, list[Figures]] = defaultdict(list)
    with rig() as it:
        for number in range(args.rounds):
            for name in [name for name in names if name != LONG or number == 0]:
                it.empty_tables()
                try:
                    results[name].append(RUNS[name](it))
                    print(name, json.dumps(results[name][-1]), flush=True)
                except AbsentError as absent:
                    print(f"{name} is skipped: {absent}")
    medians = {
        name: {field: median(it[field] for it in rounds) for field in rounds[0]}
        for name, rounds in results.items()
        if rounds
    }
    report(medians)
    if args.chart:
        rates = {name: it.get("rows_per_second", 0) for name, it in medians.items()}
        args.chart.write_text(chart(rates))


def report(medians: dict[str, Figures]) -> None:
    print("\nMedians:")
    for name, figures in medians.items():
        shown = (it for it in figures.items() if it[0] not in ("events", "connections"))
        line = ", ".join(f"{field} {value:.{0 if value > 99 else 2}f}" for field, value in shown)
        other = AGAINST.get(name, "standard")
        if "rows_per_second" in figures and other in medians:
            ratio = figures["rows_per_second"] / medians[other]["rows_per_second"]
            line += f"; {ratio:.2f} times the rows of {other}"
        print(f"{name:18}{line}")


main()
