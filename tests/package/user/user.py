"""Prints 42, by a kernel of its own and one of the library's."""

import numpy as np

import tegula

half, whole = np.zeros(1, np.int32), np.zeros(1, np.int32)
tegula.load("answer.tile", include=["library"], defines={"HALF": 20}).answer(half)
tegula.kernels.add(whole, half, half)
print(whole[0])
