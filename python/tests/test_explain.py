"""A kernel's account of how it is compiled."""

import subprocess
import unittest
from pathlib import Path

from libraries import np

import tegula

MATMUL = Path(__file__).parents[2] / "examples" / "matmul.tile"
COMMAND = Path(tegula.__file__).parents[2] / "bin" / "tegula"


class Explain(unittest.TestCase):
    def setUp(self) -> None:
        self.kernel = tegula.load(MATMUL).matmul
        self.c = np.zeros((256, 256), np.float16)
        self.a = np.ones((256, 256), np.float16)

    def test_it_says_what_the_command_says_and_runs_nothing(self) -> None:
        text = self.kernel.explain(self.c, self.a, b=self.a, BN=64, hints={"stages": 3})
        settings = ["T=f16", "BN=64", "M=256", "N=256", "K=256", "--hint", "stages=3"]
        said = subprocess.check_output(
            [COMMAND, "emit", MATMUL, "matmul", *settings, "--explain"], text=True
        )
        self.assertEqual(text, said)
        self.assertRegex(text, r"matmul.tile:6:\d+: load: staged by TMA.*, 3 stages")
        self.assertFalse(self.c.any())

    def test_it_follows_the_arrays(self) -> None:
        odd = np.ones((256, 257), np.float16)[:, 1:]
        self.assertIn("slow: this load is not staged", self.kernel.explain(self.c, odd, self.a))

    def test_it_refuses_what_a_launch_would(self) -> None:
        with self.assertRaisesRegex(tegula.InvalidError, "K"):
            self.kernel.explain(self.c, self.a, self.a[:7])
        with self.assertRaisesRegex(tegula.UnavailableError, "sm_75"):
            self.kernel.explain(self.c, self.a, self.a, arch=75)
        with self.assertRaises(TypeError):
            self.kernel.explain(self.c, self.a, self.a, arch="hopper")
