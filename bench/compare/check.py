"""Checks the rows of the plainly written kernels at small sizes, on a GPU or else the CPU."""

import sys

try:
    import torch
except ImportError:
    print("skipped: the benchmark's references need PyTorch")
    sys.exit(77)

import breadth
import scans
import spellings

torch.manual_seed(0)
for work, make in (spellings.ROWS | breadth.ROWS | scans.ROWS).items():
    print(work, flush=True)
    make(True).check()
