"""Times Tegula beside its peers on one GPU, and writes a table, a CSV file and a chart."""

import argparse
import os
import re
import sys
import tempfile
from pathlib import Path

SECTIONS = (
    "compile",
    "launch",
    "elementwise",
    "rows",
    "gemm",
    "fp8",
    "attention",
    "plain",
    "spellings",
    "breadth",
    "assorted",
    "unaligned",
    "scans",
    "library",
    "tuner",
    "training",
)
SKIPPED = 77


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="compare", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--quick", action="store_true", help="times only each row's main peer")
    parser.add_argument("--only", default="", metavar="PATTERN", help="of the rows' names")
    parser.add_argument("--out", type=Path, default=Path("build/bench"), help="for the two files")
    arguments = parser.parse_args()
    for name in set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section {name}")
    try:
        arguments.only = re.compile(arguments.only)
    except re.error as error:
        parser.error(f"--only takes a regular expression: {error}")
    return arguments


def compare(arguments: argparse.Namespace) -> int:
    try:
        import torch
    except ImportError:
        print("skipped: the comparison with peers needs PyTorch")
        return SKIPPED
    if not torch.cuda.is_available():
        print("skipped: the comparison with peers needs a GPU")
        return SKIPPED
    import report
    import sections
    from contest import Row

    torch.manual_seed(0)
    report.print_machine()
    names = [name for name in SECTIONS if name in arguments.sections or not arguments.sections]
    tasks = [task for name in names for task in getattr(sections, f"{name}_tasks")()]
    rows = []
    for task in tasks:
        if not arguments.only.search(task.work):
            continue
        try:
            row = task.measure(not arguments.quick)
        except Exception as error:
            print(f"{task.work}: {error!r:.600}")
            row = Row("", {})
        row.work, row.family = task.work, task.family
        report.print_row(row)
        rows.append(row)
    report.print_summary(rows)
    report.write_files(rows, arguments.out)
    return 0 if all(row.is_complete for row in rows) else 1


def main() -> int:
    arguments = parse_arguments()
    # The caches start empty, so that a cold compile is cold. The driver reads its own as it starts.
    with tempfile.TemporaryDirectory() as caches:
        for owner in ("TEGULA", "TRITON", "CUDA_TILE"):
            os.environ[f"{owner}_CACHE_DIR"] = f"{caches}/{owner}"
        os.environ["CUDA_CACHE_PATH"] = f"{caches}/driver"
        return compare(arguments)


sys.exit(main())
