"""The results as text, as CSV and as a chart. A ratio above 1 means that Tegula is faster."""

import csv
import math
import os
import statistics
import subprocess
from collections.abc import Iterator
from html import escape
from importlib import metadata
from pathlib import Path

import torch
from contest import OURS, Row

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
    cells = [] if row.is_complete else [f"{OURS} FAILED"]
    for name, figure in row.figures.items():
        ratio = "" if name == OURS else f" ({figure.ratio:.3f})"
        cells.append(f"{name} {figure.value:.4g}{ratio} {figure.setting}".strip())
    print(f"{row.work:<36}{row.unit:<8}", " | ".join(cells), flush=True)


def print_summary(rows: list[Row]) -> None:
    """For each family, against each peer that ran in all of its rows."""
    print()
    for family in dict.fromkeys(row.family for row in rows if row.family):
        members = [row for row in rows if row.family == family]
        if not all(row.is_complete for row in members):
            print(f"{family}: {OURS} FAILED")
            continue
        for peer in members[0].figures:
            if peer == OURS or not all(peer in row.figures for row in members):
                continue
            ratios = {row.work: row.figures[peer].ratio for row in members}
            least = min(ratios, key=ratios.__getitem__)
            mean = statistics.geometric_mean(ratios.values())
            print(
                f"{family}, beside {peer}: a geometric mean of {mean:.3f} over {len(ratios)} rows; "
                f"the least is {ratios[least]:.3f} ({least})"
            )


def _chart(rows: list[Row]) -> Iterator[str]:
    bars = [
        (f"{row.work}: {name}", figure.ratio)
        for row in rows
        for name, figure in row.figures.items()
        if name != OURS and math.isfinite(figure.ratio)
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
