"""Write a suite's results as Markdown, as CSV and as a figure."""

import csv
import os
import platform
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

from matplotlib.figure import Figure
from threadpoolctl import threadpool_info

from benchmarks.model import Outcome, Row, Suite
from benchmarks.summary import ours, ratio

MEASURES = {
    "residual": ("Largest violation of the optimality conditions", ".1e"),
    "objective": ("Objective (higher is better)", ".5f"),
    "score": ("Cross-validated log likelihood (higher is better)", ".4f"),
    "degree": ("Mean edges of a variable", ".1f"),
    "memory": ("Peak memory beyond the input, in p × p float64 matrices", ".2f"),
}


def describe_machine() -> list[str]:
    """Record what the times depend on."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    libraries = {
        f"{pool['internal_api']} {pool['version']}, kernel {pool.get('architecture', 'unknown')}, "
        f"threads {pool['num_threads']}"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    names = ["OPENBLAS_CORETYPE", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"]
    settings = [f"{name}={os.environ[name]}" for name in names if name in os.environ]
    packages = [f"{name} {version(name)}" for name in ("numpy", "scipy", "numba", "scikit-learn")]
    return [
        f"CPU: {models[0] if models else platform.machine()}, {os.cpu_count()} logical cores",
        f"{platform.system()}, Python {platform.python_version()}, {', '.join(packages)}",
        f"BLAS: {'; '.join(sorted(libraries)) or 'unknown'}",
        f"Environment: {', '.join(settings) or 'no BLAS settings'}",
    ]


def time_table(suite: Suite, rows: Sequence[Row]) -> str:
    names = [contender.name for contender in suite.contenders]
    header = ["Case", "Kind", "Rounds", *(f"Ratio, {each.name}" for each in ours(suite)), *names]
    body = [
        [row.case.name, row.case.kind, row.rounds]
        + [ratio(suite, row, each) or "" for each in ours(suite)]
        + [_time(row.outcomes[name]) for name in names]
        for row in rows
    ]
    return table(header, body)


def write_markdown(
    path: Path, suite: Suite, rows: Sequence[Row], summary: list[str], setting: list[str]
) -> None:
    sections = [bullets(summary), f"![Seconds on each case]({path.stem}.png)", "## Seconds"]
    sections += ["A case is named by its data and its parameters.", time_table(suite, rows)]
    for measure in _measures(rows):
        title, style = MEASURES.get(measure, (measure.capitalize(), ".4g"))
        sections += [f"## {title}", _measure_table(suite, rows, measure, style)]
    if notes := _notes(rows):
        sections += ["## Skipped and failed", bullets(notes)]
    write_page(path, suite, sections, setting)


def write_page(path: Path, suite: Suite, sections: list[str], setting: list[str]) -> None:
    """Put a report's sections between the suite's description and its setting."""
    page = [f"# Benchmark: {path.stem}", suite.description, *sections, "## Setting"]
    path.write_text("\n\n".join([*page, bullets(setting)]) + "\n", encoding="utf-8")


def write_csv(path: Path, suite: Suite, rows: Sequence[Row]) -> None:
    measures = _measures(rows)
    header = ["case", "kind", "p", "rounds", "contender", "status", "seconds"]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow([*header, "ratio", "ratio_is_bound", *measures, "note"])
        for row in rows:
            for contender in suite.contenders:
                outcome = row.outcomes[contender.name]
                found = ratio(suite, row, contender) if contender.role == "ours" else None
                writer.writerow(
                    [row.case.name, row.case.kind, row.case.p, row.rounds, contender.name]
                    + [outcome.status, outcome.seconds, *(found or ("", ""))]
                    + [outcome.measures.get(measure) for measure in measures]
                    + [outcome.note]
                )


def write_figure(path: Path, suite: Suite, rows: Sequence[Row]) -> None:
    figure = Figure(figsize=(10, 2.5 + 0.27 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for index, contender in enumerate(suite.contenders):
        outcomes = [row.outcomes[contender.name] for row in rows]
        marker = {"ours": "D", "peer": "o", "reference": "|"}[contender.role]
        for status, style in (
            ("ok", {"marker": marker, "label": contender.name}),
            ("stopped", {"marker": ">", "fillstyle": "none"}),
        ):
            places = [place for place, each in enumerate(outcomes) if each.status == status]
            seconds = [outcomes[place].seconds for place in places]
            if places:
                axes.plot(seconds, places, linestyle="", color=f"C{index}", **style)
    axes.set(xscale="log", xlabel="Seconds (▷ stopped at that time)", ylim=(len(rows) - 0.5, -0.5))
    axes.set_yticks(range(len(rows)), [row.case.name for row in rows])
    axes.grid(alpha=0.3)
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=130)


def _time(outcome: Outcome) -> str:
    if outcome.status == "stopped":
        return f"> {outcome.seconds:.3g} s"
    return f"{outcome.seconds:.3g}" if outcome.status == "ok" else outcome.status


def _measures(rows: Sequence[Row]) -> list[str]:
    outcomes = [outcome for row in rows for outcome in row.outcomes.values()]
    return list(dict.fromkeys(measure for outcome in outcomes for measure in outcome.measures))


def _measure_table(suite: Suite, rows: Sequence[Row], measure: str, style: str) -> str:
    columns = {}
    for contender in suite.contenders:
        values = [row.outcomes[contender.name].measures.get(measure) for row in rows]
        if any(value is not None for value in values):
            columns[contender.name] = ["" if v is None else format(v, style) for v in values]
    cases = [row.case.name for row in rows]
    return table(["Case", *columns], zip(cases, *columns.values(), strict=True))


def _notes(rows: Sequence[Row]) -> list[str]:
    contenders: dict[str, dict[str, None]] = {}
    for row in rows:
        for name, outcome in row.outcomes.items():
            if outcome.note:
                contenders.setdefault(f"{outcome.status}: {outcome.note}", {})[name] = None
    return [f"{', '.join(names)} {reason}" for reason, names in contenders.items()]


def table(header: list[str], body: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *body]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def bullets(lines: list[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)
