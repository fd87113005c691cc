"""Draws the chart of docs/performance.md, and prints its tables, from a saved run."""

import argparse
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harness.installation import REPOSITORY

from . import saved
from .report import figure, print_table
from .saved import SuiteTimes, Times
from .systems import CACHE_OFF, CITUS_TUNED, DUCKDB, JOIN_OPT, ONE_NODE, STOCK

# Shapes differ as well as colours, for readers who cannot tell the colours apart.
_MARKS = {
    STOCK: {"marker": "x", "color": "#999999"},
    ONE_NODE: {"marker": "s", "color": "#666666"},
    CITUS_TUNED: {"marker": "^", "color": "#009e73"},
    DUCKDB: {"marker": "D", "color": "#e69f00"},
    CACHE_OFF: {"marker": "o", "color": "#0072b2", "markerfacecolor": "none"},
    JOIN_OPT: {"marker": "o", "color": "#0072b2"},
}
_CHARTED = ("tpch", "reports")
_INCHES_A_ROW = 0.2


def _cell(system: str, runs: list[Times]) -> str:
    """The warm runs' total, then the first runs'; the second's if they fill a cache."""
    if notes := [times.note for times in runs if times.note]:
        done = len(runs) - len(notes)
        return notes[0] if len(runs) == 1 else f"finishes {done}"
    early = [[t.first for t in runs], [t.second for t in runs if system == JOIN_OPT]]
    shown = [figure(sum(filter(None, run))) for run in early if run and all(run)]
    warm = figure(sum(times.warm or 0 for times in runs))
    return f"{warm} ({', '.join(shown)})" if shown else warm


def print_times(title: str, suite: SuiteTimes) -> None:
    systems = list(next(iter(suite.values())))
    rows = [
        [f"`{workload}`", *(_cell(s, [by_system[s]]) for s in systems)]
        for workload, by_system in suite.items()
    ]
    totals = [_cell(s, [by_system[s] for by_system in suite.values()]) for s in systems]
    print_table(title, ["Query", *systems], [*rows, ["total", *totals]])


def _draw_suite(axes: Axes, title: str, suite: SuiteTimes) -> None:
    for system, mark in _MARKS.items():
        points = [
            (seconds, row)
            for row, by_system in enumerate(suite.values())
            if (seconds := by_system.get(system, Times()).warm)
        ]
        if points:
            axes.plot(*zip(*points), label=system, linestyle="", markersize=5, **mark)
    axes.set_title(title, loc="left")
    axes.set_yticks(range(len(suite)), list(suite))
    axes.set_ylim(len(suite) - 0.3, -0.7)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(color="#e5e5e5")


def draw(suites: dict[str, SuiteTimes], path: Path) -> None:
    rows = [len(suite) + 2 for suite in suites.values()]
    chart = Figure((8, 1 + _INCHES_A_ROW * sum(rows)), layout="constrained")
    grid = chart.subplots(len(rows), sharex=True, squeeze=False, height_ratios=rows)
    for [axes], (title, suite) in zip(grid, suites.items()):
        _draw_suite(axes, title, suite)
    axes.set_xlabel("seconds for a warm run, on a logarithmic scale; left is faster")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    # Text stays text, and the same times give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        chart.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(prog="test/run chart", description=__doc__)
    parser.add_argument("file", type=Path, help="from make bench's --save")
    default = REPOSITORY / "docs" / "performance.svg"
    parser.add_argument("--output", type=Path, default=default, help="an SVG file")
    arguments = parser.parse_args()

    suites = saved.load(arguments.file)
    for title, suite in suites.items():
        print_times(title, suite)
    charted = {t: suite for t, suite in suites.items() if t.startswith(_CHARTED)}
    if not charted:
        parser.error(f"the chart needs a run of {' or '.join(_CHARTED)}")
    draw(charted, arguments.output)
    print(f"\nWrote {arguments.output}")


if __name__ == "__main__":
    main()
