"""Writes the README's ratios, and their chart, from the report that `make bench` printed."""

import argparse
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

ROOT = Path(__file__).resolve().parent.parent
CHART = "docs/speed.svg"
START, END = "<!-- bench/headline.py writes from here -->", "<!-- to here -->"
PANEL, LABEL, BAR_ROOM, LINE, TOP, COLUMNS = 324, 156, 126, 19, 46, 3
FIRST = "as first written"  # in the place of a peer: beside the row's own, with no tuning
LEAST_SPAN = 1.2  # the ratio that fills a bar's room, unless a greater one is drawn

Ratios = dict[tuple[str, str], float]  # by work and peer


@dataclass
class Panel:
    title: str
    peer: str  # as the report names it
    bars: dict[str, str]  # the work of each label


PANELS = (
    Panel(
        "f16 GEMM beside cuBLAS",
        "cuBLAS",
        {f"size {k}k": f"GEMM f16 {k * 1024}" for k in (1, 2, 4, 8, 16)},
    ),
    Panel(
        "Causal attention beside cuDNN",
        "cuDNN",
        {f"length {k}k": f"causal attention bf16 {k * 1024}" for k in (1, 4, 16)},
    ),
    Panel(
        "Row kernels beside a copy",
        "copy",
        {
            "softmax 4k": "softmax bf16 4096",
            "softmax 32k": "softmax bf16 32768",
            "RMS norm 4k": "rms_norm bf16 4096",
            "layer norm 4k": "layer_norm bf16 4096",
            "layer norm 32k": "layer_norm bf16 32768",
        },
    ),
    Panel(
        "Your own GEMM beside cuBLAS",
        "cuBLAS",
        {
            label: f"spelled {label}"
            for label in (
                "plainly",
                "acc += mma(a, b)",
                "with while",
                "counting down",
                "with break",
                "with if",
                "with a reduced bound",
                "with a scaled operand",
                "with gathered rows",
                "in tiles of 128x128",
                "in tiles of 128x192",
                "in tiles of 192x128",
                "with a depth of 96",
                "with a depth of 256",
            )
        },
    ),
    Panel(
        "Untuned kernels beside their peers",
        FIRST,
        {
            "attention backward": "attention backward, two passes",
            "the same in one pass": "attention backward, one pass",
            "4 bits, 1 row": "4-bit weights, 1 row",
            "4 bits, 16 rows": "4-bit weights, 16 rows",
            "4 bits, 512 rows": "4-bit weights, 512 rows",
            "block-scaled FP8": "fp8 with block scales",
            "experts": "experts on gathered rows",
            "convolution 56": "convolution 56x56x128",
            "convolution 28": "convolution 28x28x256",
            "tf32, NN": "tf32 product, K contiguous in one",
            "tf32, NT": "tf32 product, K contiguous in both",
            "f32": "f32 product",
            "f64": "f64 product",
            "atomic bf16": "atomic rows bf16",
            "atomic f32": "atomic rows f32",
        },
    ),
    Panel(
        "Untuned fusions beside their peers",
        FIRST,
        {
            "gated MLP": "gated MLP",
            "biased attention": "attention with a bias, d = 96",
            "attention, d = 192": "causal attention, d = 192",
            "attention, d = 256": "causal attention, d = 256",
            "nearest centre": "nearest centre",
            "weight gradient": "weight gradient, split",
            "low-rank adapter": "low-rank adapter",
            "residual": "product with a residual",
            "stencil": "diffusion stencil",
        },
    ),
)


def read_ratios(report: str) -> Ratios:
    """A row is `WORK  UNIT  Tegula VALUE | PEER VALUE (RATIO) SETTING | ...`."""
    ratios = {}
    for row in re.finditer(r"^(.+?) +(?:TFLOP|GB)/s +(.*)$", report, re.MULTILINE):
        for cell in re.finditer(r"(?:^|\| )([^|]+?) [\d.e+]+ \(([\d.]+)\)", row[2]):
            ratios[row[1], cell[1]] = float(cell[2])
        if first := re.search(rf"\({FIRST} ([\d.]+)\)", row[2]):
            ratios[row[1], FIRST] = float(first[1])
    return ratios


def ratios_of(panel: Panel, ratios: Ratios) -> list[float]:
    return [ratios[work, panel.peer] for work in panel.bars.values()]


def draw_panel(
    panel: Panel, ratios: Ratios, left: int, top: int, pixels_for_one: int
) -> Iterator[str]:
    zero, first = left + LABEL, top + TOP
    one, bottom = zero + pixels_for_one, first + LINE * len(panel.bars)
    yield f'<text x="{left + 16}" y="{top + 22}" font-weight="bold">{panel.title}</text>'
    for index, (label, work) in enumerate(panel.bars.items()):
        ratio, y = ratios[work, panel.peer], first + LINE * index
        length = ratio * pixels_for_one
        yield f'<text x="{zero - 6}" y="{y + 12}" text-anchor="end">{label}</text>'
        yield f'<rect x="{zero}" y="{y + 1}" width="{length:.1f}" height="14" fill="#3b75af"/>'
        yield f'<text x="{zero + BAR_ROOM + 4}" y="{y + 12}">{ratio:.2f}</text>'
    yield f'<path d="M{one} {first - 3}V{bottom}" stroke="black"/>'
    yield f'<text x="{one}" y="{first - 6}" text-anchor="middle" font-size="10">1</text>'


def draw(ratios: Ratios) -> Iterator[str]:
    rows = [PANELS[index : index + COLUMNS] for index in range(0, len(PANELS), COLUMNS)]
    heights = [TOP + LINE * max(len(panel.bars) for panel in row) + 8 for row in rows]
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{PANEL * COLUMNS + 8}" '
        f'height="{sum(heights)}" font-family="sans-serif" font-size="12">'
    )
    yield '<rect width="100%" height="100%" fill="white"/>'
    span = max(LEAST_SPAN, *(max(ratios_of(panel, ratios)) for panel in PANELS))
    for index, panel in enumerate(PANELS):
        left, top = PANEL * (index % COLUMNS), sum(heights[: index // COLUMNS])
        yield from draw_panel(panel, ratios, left, top, round(BAR_ROOM / span))
    yield "</svg>\n"


def describe(ratios: Ratios, back_end: str) -> Iterator[str]:
    name = back_end if back_end == "the default" else f"the `{back_end}`"
    yield f"With {name} back end, as multiples of each peer's speed in the same run:\n"
    for panel in PANELS:
        values = ratios_of(panel, ratios)
        mean = f", with a geometric mean of {geometric_mean(values):.2f}" * (len(values) > 5)
        yield f"- {panel.title}: **{min(values):.2f} to {max(values):.2f}**{mean}"
    yield f"\n![Tegula's speed as a multiple of each peer's]({CHART})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=argparse.FileType(), help="a file, or - for standard input")
    report = parser.parse_args().report.read()
    back_end = re.search(r"^Tegula's back end: (.+)$", report, re.MULTILINE)
    if not back_end:
        sys.exit("the report names no back end: it needs `make bench` on a GPU, with PyTorch")
    ratios = read_ratios(report)
    for panel in PANELS:
        for work in panel.bars.values():
            if (work, panel.peer) not in ratios:
                sys.exit(f"the report has no ratio to {panel.peer} for {work}")
    readme = ROOT / "README.md"
    before, rest = readme.read_text().split(START)
    (ROOT / CHART).write_text("\n".join(draw(ratios)))
    lines = describe(ratios, back_end[1])
    readme.write_text("\n".join([before + START, *lines, END + rest.split(END)[1]]))


if __name__ == "__main__":
    main()
