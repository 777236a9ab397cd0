"""The results as text, as CSV and as a chart. A ratio above 1 means that Tegula is faster."""

import csv
import math
import os
import statistics
import subprocess
from collections.abc import Iterator, Mapping
from html import escape
from importlib import metadata
from pathlib import Path

import torch
from contest import FIRST, OURS, Row

LABELS, PIXELS_FOR_ONE, LINE, LONGEST_BAR = 420, 240, 16, 2


def _version(package: str) -> str:
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return f"no {package}"


def print_machine() -> None:
    fields = "name,driver_version,clocks.max.sm,clocks.max.mem,power.limit"
    query = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv"]
    try:
        print(subprocess.run(query, capture_output=True, text=True, check=True).stdout, end="")
    except (OSError, subprocess.CalledProcessError):
        print(torch.cuda.get_device_name())
    packages = ", ".join(_version(name) for name in ("torch", "triton", "cuda-tile"))
    print(f"{packages}, CUDA {torch.version.cuda}, cuDNN {torch.backends.cudnn.version()}")
    print(f"Tegula's back end: {os.environ.get('TEGULA_BACKEND') or 'the default'}")
    print("In brackets: Tegula's speed as a multiple of that peer's; then its best setting.\n")


def print_row(row: Row) -> None:
    cells = [f"{name} FAILED" for name in (OURS, row.peer) if name and name not in row.figures]
    for name, figure in row.figures.items():
        ratio = "" if name in (OURS, FIRST) else f" ({figure.ratio:.3f})"
        if figure.first_ratio is not None:
            ratio += f" ({FIRST} {figure.first_ratio:.3f})"
        cells.append(f"{name} {figure.value:.4g}{ratio} {figure.setting}".strip())
    print(f"{row.work:<35} {row.unit:<8}", " | ".join(cells), flush=True)


def _print_mean(title: str, ratios: Mapping[str, float]) -> None:
    least = min(ratios, key=ratios.__getitem__)
    mean = statistics.geometric_mean(ratios.values())
    print(
        f"{title}: a geometric mean of {mean:.3f} over {len(ratios)} rows; "
        f"the least is {ratios[least]:.3f} ({least})"
    )


def _print_family(family: str, rows: list[Row]) -> None:
    """Against each row's own peer, if it names one; else against each that ran in all of them."""
    if all(row.peer for row in rows):
        figures = {row.work: row.figures[row.peer] for row in rows}
        _print_mean(f"{family}, beside each row's peer", {k: it.ratio for k, it in figures.items()})
        if first := {k: it.first_ratio for k, it in figures.items() if it.first_ratio}:
            _print_mean(f"{family}, {FIRST}", first)
        return
    for peer in rows[0].figures:
        if peer != OURS and all(peer in row.figures for row in rows):
            ratios = {row.work: row.figures[peer].ratio for row in rows}
            _print_mean(f"{family}, beside {peer}", ratios)


def print_summary(rows: list[Row]) -> None:
    print()
    for family in dict.fromkeys(row.family for row in rows if row.family):
        members = [row for row in rows if row.family == family]
        if failed := [row.work for row in members if not row.is_complete]:
            print(f"{family}: FAILED, and left out of its means: {'; '.join(failed)}")
        if complete := [row for row in members if row.is_complete]:
            _print_family(family, complete)


def _chart(rows: list[Row]) -> Iterator[str]:
    bars = [
        (f"{row.work}: {name}", figure.ratio)
        for row in rows
        for name, figure in row.figures.items()
        if name not in (OURS, FIRST) and math.isfinite(figure.ratio)
    ]
    width, height = LABELS + LONGEST_BAR * PIXELS_FOR_ONE + 50, LINE * (len(bars) + 3)
    yield f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
    yield 'font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>'
    yield f'<text x="{LABELS}" y="{LINE}">Tegula\'s speed as a multiple of each peer\'s</text>'
    for index, (label, ratio) in enumerate(bars):
        y, length = LINE * (index + 3), min(ratio, LONGEST_BAR) * PIXELS_FOR_ONE
        colour = "#3b75af" if ratio >= 1 else "#d9822b"
        yield f'<text x="{LABELS - 6}" y="{y - 4}" text-anchor="end">{escape(label)}</text>'
        yield f'<rect x="{LABELS}" y="{y - 14}" width="{length:.0f}" height="12" fill="{colour}"/>'
        yield f'<text x="{LABELS + length + 4:.0f}" y="{y - 4}">{ratio:.2f}</text>'
    yield f'<path d="M{LABELS + PIXELS_FOR_ONE} {2 * LINE}V{height}" stroke="black"/></svg>'


def write_files(rows: list[Row], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "results.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["work", "contender", "value", "unit", "ratio", "setting"])
        for row in rows:
            for name, figure in row.figures.items():
                value, ratio = f"{figure.value:.5g}", f"{figure.ratio:.4f}"
                writer.writerow([row.work, name, value, row.unit, ratio, figure.setting])
    (folder / "results.svg").write_text("\n".join(_chart(rows)))
    print(f"\nWrote results.csv and results.svg in {folder}")
