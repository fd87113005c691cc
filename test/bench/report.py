"""Prints results as Markdown tables."""

from collections.abc import Sequence

from tabulate import tabulate

from . import plans
from .measure import Result
from .meters import Usage
from .systems import DUCKDB, JOIN_OPT, ONE_NODE, STOCK

# By workload, then by system.
Results = dict[str, dict[str, Result]]


def print_table(
    title: str, header: Sequence[str], rows: Sequence[Sequence[str]]
) -> None:
    table = tabulate(rows, header, tablefmt="github", disable_numparse=True)
    print(f"\n## {title}\n\n{table}")


def figure(value: float) -> str:
    """Three significant digits, without an exponent."""
    return f"{float(f'{value:.3g}'):f}".rstrip("0").rstrip(".")


def megabytes(count: float) -> str:
    return figure(count / 1e6)


def usage_of(results: dict[str, Result], system: str) -> Usage | None:
    return results[system].usage if system in results else None


def _usage_cells(system: str, results: dict[str, Result]) -> list[str]:
    usage = results[system].usage
    if usage is None:
        return [results[system].unfinished.split(":")[0]]
    baselines = [usage_of(results, name) for name in (ONE_NODE, STOCK)]
    early = results[system].first, results[system].second
    cells = [
        *(figure(run.seconds) if run else "" for run in (*early, usage)),
        *(f"{figure(b.seconds / usage.seconds)}x" if b else "" for b in baselines),
        figure(usage.coordinator_cpu),
    ]
    if system in (ONE_NODE, DUCKDB):
        return cells
    return [
        *cells,
        figure(usage.worker_cpu),
        megabytes(usage.network_bytes),
        f"{usage.coordinator_bytes / usage.network_bytes:.1%}",
    ]


def print_usage(title: str, results: Results) -> None:
    header = ["Workload", "System", "Seconds: first", "second", "warm"]
    header += ["Speed vs one node", "vs stock", "CPU s: coordinator", "workers"]
    header += ["MB moved", "Via coordinator"]
    rows = [
        [workload, system, *_usage_cells(system, by_system)]
        for workload, by_system in results.items()
        for system in by_system
    ]
    print_table(title, header, [row + [""] * (len(header) - len(row)) for row in rows])


def print_totals(results: Results) -> None:
    systems = list(next(iter(results.values())))
    times = [
        {system: r.usage.seconds for system, r in by_system.items() if r.usage}
        for by_system in results.values()
    ]
    common = [seconds for seconds in times if len(seconds) == len(systems)]
    rows = [
        [
            system,
            f"{sum(system in seconds for seconds in times)} of {len(times)}",
            figure(sum(seconds[system] for seconds in common)),
        ]
        for system in systems
    ]
    header = ["System", "Finished", f"Seconds for the {len(common)} that all finish"]
    print_table("Totals", header, rows)


def _planning_ms(result: Result | None) -> str:
    return figure(result.planning_ms) if result and result.planning_ms else ""


def print_plans(results: Results) -> None:
    rows = [
        [
            workload,
            _planning_ms(ours),
            _planning_ms(by_system.get(STOCK)),
            str(len(plans.movement(ours.plan).strategies)),
            str(plans.coordinator_joins(ours.plan)),
            str(plans.movement(ours.plan)),
        ]
        for workload, by_system in results.items()
        if (ours := by_system.get(JOIN_OPT)) and ours.plan
    ]
    header = ["Workload", "Planning ms", "stock's", "Joins on workers"]
    header += ["on coordinator", "Strategies"]
    if rows:
        print_table("join_opt's plans", header, rows)
