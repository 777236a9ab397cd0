"""Times Tegula beside its peers on one GPU, and writes a table, a CSV file and a chart."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

SECTIONS = ("compile", "launch", "add", "rows", "gemm", "attention", "plain")
SKIPPED = 77


def main() -> int:
    parser = argparse.ArgumentParser(prog="compare", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--out", type=Path, default=Path("build/bench"), help="for the two files")
    arguments = parser.parse_args()
    for name in set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section {name}")
    try:
        import torch
    except ImportError:
        print("skipped: the comparison with peers needs PyTorch")
        return SKIPPED
    if not torch.cuda.is_available():
        print("skipped: the comparison with peers needs a GPU")
        return SKIPPED

    # The caches start empty, so that a cold compile is cold. They are read on import.
    with tempfile.TemporaryDirectory() as caches:
        for owner in ("TEGULA", "TRITON", "CUDA_TILE"):
            os.environ[f"{owner}_CACHE_DIR"] = f"{caches}/{owner}"
        import report
        import sections

        torch.manual_seed(0)
        report.print_machine()
        rows = []
        for name in SECTIONS:
            if name in arguments.sections or not arguments.sections:
                for row in getattr(sections, f"{name}_rows")():
                    report.print_row(row)
                    rows.append(row)
    report.write_files(rows, arguments.out)
    return 0 if all(row.is_complete for row in rows) else 1


sys.exit(main())
