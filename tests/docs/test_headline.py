"""bench/headline.py, on reports that the benchmark's own code prints from made-up ratios."""

import contextlib
import io
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[2]
RATIOS = {
    **{(f"GEMM f16 {1024 << n}", "cuBLAS"): 0.9 + n / 10 for n in range(5)},
    **{(f"causal attention bf16 {1024 << n}", "cuDNN"): 1.1 + n / 10 for n in range(5)},
    **{
        (f"{kind} bf16 {width}", "copy"): 0.97
        for kind in ("softmax", "rms_norm", "layer_norm")
        for width in (4096, 32768)
    },
}

sys.path.insert(0, str(ROOT / "bench"))
from headline import FIRST, PANELS  # noqa: E402

RATIOS |= {(work, panel.peer): 0.8 for panel in PANELS[3:] for work in panel.bars.values()}

sys.modules["torch"] = mock.MagicMock()
sys.path.insert(0, str(ROOT / "bench/compare"))
import report  # noqa: E402
from contest import OURS, Figure, Row  # noqa: E402


def printed(ratios, back_end=""):
    with (
        contextlib.redirect_stdout(io.StringIO()) as text,
        mock.patch.dict(os.environ, TEGULA_BACKEND=back_end),
    ):
        report.print_machine()
        for (work, peer), ratio in ratios.items():
            figures = {
                OURS: Figure(700, 1, ""),
                "Triton": Figure(12345.6, 2, "(128, 256)"),
            }
            if peer == FIRST:
                figures |= {FIRST: Figure(500, 1.4, ""), "cuDNN": Figure(625, 1.12, "", ratio)}
            else:
                figures[peer] = Figure(700 / ratio, ratio, "")
            report.print_row(Row("GB/s" if peer == "copy" else "TFLOP/s", figures, work))
    return text.getvalue()


class Headline(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)
        for name in ("README.md", "bench/headline.py", "docs/speed.svg"):
            (self.folder / name).parent.mkdir(exist_ok=True)
            shutil.copy(ROOT / name, self.folder / name)

    def rewrite(self, text):
        command = [sys.executable, self.folder / "bench/headline.py", "-"]
        run = subprocess.run(command, input=text, capture_output=True, text=True)
        return run, (self.folder / "README.md").read_text()

    def test_the_readme_gets_the_ranges_and_their_back_end(self):
        for back_end, name in (("", "the default"), ("tileir", "the `tileir`")):
            _, readme = self.rewrite(printed(RATIOS, back_end))
            self.assertIn(f"With {name} back end", readme)
            self.assertEqual(readme.count("as multiples of"), 1)
            self.assertIn("cuBLAS: **0.90 to 1.30**", readme)
            self.assertIn("cuDNN: **1.10 to 1.50**", readme)
            self.assertIn("a copy: **0.97 to 0.97**", readme)
            self.assertIn("peers: **0.80 to 0.80**, with a geometric mean of 0.80", readme)

    def test_bars_are_to_scale(self):
        self.rewrite(printed(RATIOS))
        shapes = list(ElementTree.parse(self.folder / "docs/speed.svg").getroot())
        scales = [
            float(bar.get("width")) / float(shapes[index + 1].text)
            for index, bar in enumerate(shapes)
            if bar.get("height") == "14"
        ]
        self.assertEqual(len(scales), 51)
        self.assertLess(max(scales) - min(scales), 1)

    def test_a_partial_report_changes_nothing(self):
        no_rows = {key: ratio for key, ratio in RATIOS.items() if key[1] != "copy"}
        for text, cause in ((printed(no_rows), "no ratio to copy"), ("skipped\n", "on a GPU")):
            run, readme = self.rewrite(text)
            self.assertEqual(run.returncode, 1)
            self.assertIn(cause, run.stderr)
            self.assertEqual(readme, (ROOT / "README.md").read_text())


if __name__ == "__main__":
    unittest.main()
