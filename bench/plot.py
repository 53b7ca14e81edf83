#!/usr/bin/env python3
"""Draws a vigil-bench result file: each method's tail, latency by size and callers, and drift."""

import argparse
import json
import math
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

try:
    from matplotlib import rcParams
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter
except ImportError as absence:
    print(f"plot.py needs matplotlib; install it for {sys.executable} ({absence})", file=sys.stderr)
    sys.exit(2)

Document = dict[str, Any]

SCHEMA = 1
VARIANTS = {"vigil-warp": "dotted", "vigil-block": "dashed", "vigil-c": "dashdot"}
VARIANTS |= {"vigil-7-replicas": "dashed"}
METHODS = ["vigil", "vigil-ordered", "floor", "ping", "textbook"]
METHODS += ["launch", "launch-flag", "stream", "graph", "cpu"]


def printable(text: str) -> str:
    """Escapes control codes, which spoil an SVG and reach the terminal in matplotlib's warnings."""
    return text if text.isprintable() else repr(text)[1:-1]


def number(value: object, name: str) -> float:
    """Matplotlib would draw text as a category, and leave out what is not finite."""
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, not {value!r:.40}")
    return value


def results_of(document: Document, scenario: str) -> list[dict[str, Any]]:
    return [result for result in document["results"] if result["scenario"] == scenario]


def draw_method(
    axes: Axes, method: str, points: list[tuple[float, float]], marker: str = ""
) -> None:
    colour = f"C{METHODS.index(method)}" if method in METHODS else "black"
    ours = method.startswith("vigil") and method not in VARIANTS
    if not points:
        raise ValueError(f"{method!r} has no points to draw")
    x = [number(place, f"a size or time of {method!r}") for place, _ in points]
    y = [number(latency, f"a latency of {method!r}") for _, latency in points]
    axes.plot(
        x,
        y,
        label=printable(method),
        color=colour,
        linewidth=2.5 if ours else 1.2,
        linestyle=VARIANTS.get(method, "solid"),
        marker=marker,
    )


def draw_medians(axes: Axes, results: list[dict[str, Any]], key: str, marker: str = "") -> None:
    for method in dict.fromkeys(result["method"] for result in results):
        points = [(r[key], r["p50_us"]) for r in results if r["method"] == method]
        draw_method(axes, method, points, marker)


def label_latency(axes: Axes, label: str) -> None:
    axes.set(yscale="log", ylabel=label)
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def draw_tail(axes: Axes, document: Document) -> None:
    results = results_of(document, "latency")
    for result in results:
        for share, _ in result["tail"]:
            if not 0 <= number(share, "a quantile") <= 1:
                raise ValueError(f"a quantile must be from 0 to 1, not {share}")
        # On this axis, a quantile of 1 is infinitely far to the right.
        points = [(1 / (1 - share), latency) for share, latency in result["tail"] if share < 1]
        draw_method(axes, result["method"], points)
    title = (
        f"Round trip of {number(results[0]['payload_bytes'], 'payload_bytes'):.0f} bytes each way"
    )
    axes.set(xscale="log", xlabel="percentile", title=title)
    axes.set_xticks([1, 2, 10, 100, 1000, 10000], ["best", "50", "90", "99", "99.9", "99.99"])
    axes.set_xlim(1, 10000)
    axes.tick_params(axis="x", which="minor", bottom=False)
    label_latency(axes, "µs")


def draw_sizes(axes: Axes, document: Document) -> None:
    results = results_of(document, "sizes")
    draw_medians(axes, results, "payload_bytes")
    sizes = sorted({result["payload_bytes"] for result in results})
    axes.set(xscale="log", xlabel="bytes each way", title="Median by size")
    names = [f"{size // 1024:.0f} Ki" if size >= 1024 else f"{size:.0f}" for size in sizes]
    axes.set_xticks(sizes, names)
    axes.tick_params(axis="x", which="minor", bottom=False)
    label_latency(axes, "p50, µs")


def single_calls(document: Document) -> list[dict[str, Any]]:
    """Those of the first workload. Its other conditions add a remark after a comma."""
    plain = [result for result in results_of(document, "many") if "," not in result["condition"]]
    return [result for result in plain if result["condition"] == plain[0]["condition"]]


def random_ticks(document: Document) -> list[dict[str, Any]]:
    return [result for result in results_of(document, "many") if "offered_per_s" in result]


def draw_callers(axes: Axes, document: Document) -> None:
    results = single_calls(document)
    draw_medians(axes, results, "clients", "o")
    title = f"Median by number of callers: {printable(results[0]['condition'])}"
    axes.set(xlabel="threads that call", title=title)
    axes.set_xticks(sorted({result["clients"] for result in results}))
    label_latency(axes, "p50, µs")


def draw_offered_load(axes: Axes, document: Document) -> None:
    results = random_ticks(document)
    draw_medians(axes, results, "offered_per_s", "o")
    loads = sorted({result["offered_per_s"] for result in results})
    title = f"Median by offered load: {printable(results[0]['condition'].rpartition(',')[0])}"
    axes.set(xscale="log", xlabel="million ticks a second, at random times", title=title)
    axes.set_xticks(loads, [f"{load / 1e6:g}" for load in loads])
    axes.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
    label_latency(axes, "p50, µs")


def draw_drift(axes: Axes, document: Document) -> None:
    windows = document["drift"]["windows"]
    # The order of keys does not survive every JSON tool.
    for method in sorted(
        windows[0]["p50_us"], key=lambda name: (not name.startswith("vigil"), name)
    ):
        draw_method(axes, method, [(w["seconds"], w["p50_us"][method]) for w in windows])
    axes.set_xlabel("seconds")
    axes.set_title(textwrap.fill(printable(document["drift"]["verdict"]), 100), fontsize="medium")
    label_latency(axes, "p50, µs")


def draw_clock_and_power(axes: Axes, document: Document) -> None:
    windows = document["drift"]["windows"]
    seconds = [window["seconds"] for window in windows]
    for side, key, label, colour in [
        (axes, "sm_mhz", "SM clock, MHz", "black"),
        (axes.twinx(), "power_w", "power, W", "C3"),
    ]:
        readings = [None if w[key] is None else number(w[key], key) for w in windows]
        side.plot(seconds, [math.nan if r is None else r for r in readings], color=colour)
        side.set_ylabel(label, color=colour)
        side.set_ylim(0, 1.1 * max(1, *(reading or 0 for reading in readings)))
    axes.set_xlabel("seconds")


def choose_panels(document: Document, only: str | None) -> list[Callable[[Axes, Document], None]]:
    windows = document.get("drift", {}).get("windows", [])
    candidates = [
        ("latency", draw_tail, results_of(document, "latency")),
        ("sizes", draw_sizes, results_of(document, "sizes")),
        ("many", draw_callers, single_calls(document)),
        ("many", draw_offered_load, random_ticks(document)),
        ("drift", draw_drift, windows),
        ("drift", draw_clock_and_power, [window for window in windows if window["sm_mhz"]]),
    ]
    return [panel for name, panel, data in candidates if data and only in (None, name)]


def draw(document: Document, only: str | None) -> Figure:
    if number(document["schema"], "schema") > SCHEMA:
        raise ValueError(f"schema {document['schema']} is newer than this script; upgrade it")
    panels = choose_panels(document, only)
    if not panels:
        raise ValueError(f"it has no results of {only or 'latency, sizes, many or drift'}")
    # Names from the file are text, not formulas.
    rcParams["text.parse_math"] = False
    figure = Figure(figsize=(9, 0.5 + 3.6 * len(panels)), layout="constrained")
    figure.suptitle(printable(document["environment"]["gpu"] or "Host back end (no GPU)"))
    for row, panel in enumerate(panels):
        axes = figure.add_subplot(len(panels), 1, row + 1)
        axes.grid(alpha=0.3)
        panel(axes, document)
    return figure


def refuse(path: Path, defect: object) -> NoReturn:
    print(f"{printable(str(path))}: {printable(str(defect))}", file=sys.stderr)
    sys.exit(2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="a file from vigil-bench --json")
    parser.add_argument("picture", type=Path, help="a .png, .svg or .pdf file to write")
    parser.add_argument(
        "--only", choices=["latency", "sizes", "many", "drift"], help="draw one scenario"
    )
    arguments = parser.parse_args()
    try:
        figure = draw(json.loads(arguments.results.read_bytes()), arguments.only)
    except (json.JSONDecodeError, UnicodeDecodeError) as defect:
        refuse(arguments.results, f"truncated, or not JSON in UTF-8 ({defect})")
    except RecursionError:
        refuse(arguments.results, "nested too deeply to be a result file")
    except KeyError as key:
        refuse(arguments.results, f"not a vigil-bench result file: {key} is missing")
    except (AttributeError, TypeError) as defect:
        refuse(arguments.results, f"not a vigil-bench result file ({defect})")
    except (OSError, OverflowError, ValueError) as defect:
        refuse(arguments.results, defect)
    try:
        figure.savefig(arguments.picture, dpi=110)
    except (OSError, OverflowError, ValueError) as defect:
        refuse(arguments.picture, defect)


if __name__ == "__main__":
    main()
