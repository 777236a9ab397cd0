"""Checks the rows of the plainly written kernels and the library at small sizes, on any device."""

import sys

try:
    import torch
except ImportError:
    print("skipped: the benchmark's references need PyTorch")
    sys.exit(77)

import assorted
import breadth
import library
import scans
import spellings
import unaligned

torch.manual_seed(0)
for section in (spellings, breadth, assorted, unaligned, scans, library):
    for work, make in section.ROWS.items():
        print(work, flush=True)
        make(True).check()
