"""Checks the rows of `spellings` and `breadth` at small sizes, on a GPU or else the CPU."""

import sys

try:
    import torch
except ImportError:
    print("skipped: the benchmark's references need PyTorch")
    sys.exit(77)

import breadth
import spellings

torch.manual_seed(0)
for work, make in (spellings.ROWS | breadth.ROWS).items():
    print(work, flush=True)
    make(True).check()
