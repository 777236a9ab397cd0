"""A library function refuses a wrong type or shape in its own name, and by the argument's."""

import re
import unittest
from typing import Any

from libraries import np

import tegula
from tegula import kernels

# Each argument is NAME:EXTENTS, of f32; or of i32, after an i.
CALLS = """
add z:4,8 x:4,8 y:4,8
gated z:4,8 gate:4,8 x:4,8
gated_backward dgate:4,8 dx:4,8 dz:4,8 gate:4,8 x:4,8
softmax y:4,8 x:4,8
layer_norm y:4,8 x:4,8 weight:8 bias:8
layer_norm_backward dx:4,8 dweight:8 dbias:8 dy:4,8 x:4,8 weight:8
cross_entropy_backward dlogits:4,8 losses:4 dlosses:4 logits:4,8 labels:i4
transpose y:8,4 x:4,8
embedding y:4,8 table:9,8 ids:i4
embedding_backward dtable:9,8 dy:4,8 ids:i4
rotary_backward dx:2,2,4,8 dy:2,2,4,8 starts:i2
attention_append_paged pages:2,2,4,8 x:2,2,4,8 starts:i2 table:i2,2
top_k values:4,2 indices:i4,2 x:4,8
sample indices:i4 x:4,8 uniform:4 temperature:4 top_k:i4
penalize x:4,8 counts:i4,8 presence:4
gemm c:4,6 a:4,8 b:8,6 bias:6
attention o:2,2,4,8 q:2,2,4,8 k:2,1,4,8 v:2,1,4,8 lse:2,2,4
attention_decode o:2,2,8 q:2,2,8 k:2,1,4,8 v:2,1,4,8 lengths:i2
attention_paged o:2,2,8 q:2,2,8 k:2,1,4,8 v:2,1,4,8 table:i2,2 lengths:i2
attention_paged_prefill o:4,2,8 q:4,2,8 k:2,1,4,8 v:2,1,4,8 table:i2,2 lengths:i2 ends:i2
"""


def array(spec: str) -> Any:
    return np.zeros([int(n) for n in spec.lstrip("i").split(",")], "i" if "i" in spec else "f")


class Refusals(unittest.TestCase):
    def test_each_argument_of_another_type_or_shape(self) -> None:
        for name, *specs in map(str.split, CALLS.strip().splitlines()):
            arguments = {key: array(spec) for key, spec in (each.split(":") for each in specs)}
            getattr(kernels, name)(**arguments)
            for key, good in arguments.items():
                wrong = [np.zeros((*good.shape, 3, 3), good.dtype)]
                if key != "o" or "prefill" in name or name == "attention":  # decoding converts
                    wrong.append(good.astype(bool))
                for bad in wrong:
                    with self.subTest(f"{name}: {key} is {bad.dtype}{bad.shape}"):
                        with self.assertRaisesRegex(tegula.InvalidError, f"^tg_{name}") as caught:
                            getattr(kernels, name)(**arguments | {key: bad})
                        named = re.findall(r"'(\w+)'", str(caught.exception))
                        self.assertLessEqual(set(named), set(arguments))

    def test_the_wording(self) -> None:
        q, k, lengths = array("2,4,8"), array("2,3,5,8"), array("i2")
        for arguments, message in [
            ((q, q, k, k, lengths.astype("q")), "'lengths' is i64, and must be i32"),
            ((q, q, k, k, array("i3")), "'lengths' is [3], and must be [2], to agree with 'q'"),
            ((q, q, k[0], k, lengths), "'k' is [3][5][8], and must be [2][G][L][8]"),
            ((q, q, k, k, lengths), "it needs H % G == 0, and 'q' has 4 heads to the 3 of 'k'"),
            ((*[array("2,3,0")] * 2, *[array("2,3,5,0")] * 2, lengths), "the heads are empty"),
        ]:
            with self.assertRaises(tegula.InvalidError) as caught:
                kernels.attention_decode(*arguments)
            self.assertEqual(str(caught.exception), f"tg_attention_decode: {message}")
